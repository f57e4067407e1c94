//! Two cards on one switch, through outages and restarts.

use crate::rig::*;

const RETRY_SOON: Retry = Retry { timeout: 2000, limit: 4 };
/// Longer than a card can take to give up.
const GIVING_UP: u64 = 70_000;

/// A process on each card, and a queue of the second.
fn two_processes(from: CardKind, to: CardKind) -> (Process, Process, Target) {
    let nodes = Node::several(&[from, to], 1);
    nodes[0].write(RETRY, RETRY_SOON);
    let (sender, mut receiver) = (Process::open(&nodes[0], 2), Process::open(&nodes[1], 3));
    let queue = receiver.open_queue(0, 64, 256);
    (sender, receiver, queue)
}

#[apply(each_pair)]
fn message_crosses_the_switch(from: CardKind, to: CardKind) {
    let (mut sender, mut receiver, queue) = two_processes(from, to);
    sender.send(queue, b"hello");
    assert_eq!(sender.completions(), [(0, Accepted)]);
    let mark = SlotMark {
        length: 5,
        kind: SlotKind::Message,
        node: 0,
        context: 2,
        receive: 0,
        index: FIRST_INDEX,
    };
    assert_eq!(receiver.slots(0), [Slot { mark, payload: b"hello".into() }]);
}

#[apply(each_pair)]
fn refusal_is_heard_although_its_ack_is_lost(from: CardKind, to: CardKind) {
    let (mut sender, mut receiver, queue) = two_processes(from, to);
    let mut first = true;
    sender.node.cluster().set_frame_filter(move |_, frame| {
        Packet::parse(frame).unwrap().header.verdict != Refused || !std::mem::take(&mut first)
    });
    for (to, payload) in [(queue, b"a"), (receiver.target(1), b"b"), (queue, b"c")] {
        sender.send(to, payload);
    }
    sender.node.run(GIVING_UP);
    assert_eq!(sender.statuses(), [Accepted, Refused, Accepted]);
    assert_eq!(receiver.payloads(0).concat(), b"ac");
}

#[apply(each_pair)]
fn short_outage_loses_nothing_and_a_long_one_is_survived(from: CardKind, to: CardKind) {
    let (mut sender, mut receiver, queue) = two_processes(from, to);
    let node = sender.node.clone();
    for (outage, status, delivered) in
        [(5000, Accepted, 20), (GIVING_UP, Unreachable, 0), (0, Accepted, 20)]
    {
        node.cluster().set_link(1, false);
        sender.send_many(queue, 20, 100);
        node.run(outage);
        node.cluster().set_link(1, true);
        node.run(GIVING_UP);
        assert_eq!(sender.statuses(), [status; 20], "after an outage of {outage} cycles");
        assert_eq!(receiver.payloads(0), Vec::from_iter((0..delivered).map(|n| pattern(n, 100))));
    }
}

#[apply(each_pair)]
fn restarted_sender_is_heard(from: CardKind, to: CardKind) {
    let (mut sender, mut receiver, queue) = two_processes(from, to);
    sender.send_many(queue, 10, 8);
    assert_eq!(receiver.slots(0).len(), 10);
    sender.node.restart();
    let mut sender = Process::open(&sender.node, 2);
    sender.send(queue, b"again");
    assert_eq!(sender.statuses(), [Accepted]);
    assert_eq!(receiver.payloads(0), [b"again"]);
}

#[apply(each_pair)]
fn restarted_receiver_gets_nothing_meant_for_its_earlier_self(from: CardKind, to: CardKind) {
    let (mut sender, receiver, old_queue) = two_processes(from, to);
    let node = receiver.node;
    sender.node.write(RETRY, Retry { limit: 20, ..RETRY_SOON });
    sender.send_many(old_queue, 10, 8);
    assert_eq!(sender.statuses(), [Accepted; 10]);
    node.cluster().set_link(1, false);
    sender.send_many(old_queue, 3, 100);
    node.restart();
    let mut receiver = Process::open(&node, 3);
    let queue = receiver.open_queue(0, 64, 256);
    node.cluster().set_link(1, true);
    sender.send(queue, b"new");
    node.run(GIVING_UP);
    assert_eq!(sender.statuses(), [NoReceiver, NoReceiver, NoReceiver, Accepted]);
    assert_eq!(receiver.payloads(0), [b"new"]);
}
