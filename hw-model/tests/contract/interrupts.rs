//! Events, arming and MSI-X.

use crate::rig::*;

const VECTOR: u64 = 1 << 2;

#[apply(each_card)]
fn armed_context_interrupts_once_after_its_write(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    let queue = process.open_queue(0, 8, 1024);
    peer.ask(queue, b"not armed");
    process.write(ARM, Arm { seen: 1 });
    assert_eq!(node.interrupts(), 0);

    let mark = node.mark();
    peer.ask(queue, &pattern(0, 900));
    assert!(matches!(node.dma_since(mark)[..], [.., Event::DmaWrite { bytes: 4, .. }]));
    assert_eq!(node.interrupts(), VECTOR);
    peer.ask(queue, b"no longer armed");
    assert_eq!(node.interrupts(), 0);
    node.assert_counts(&[(Counter::Interrupts, 1)]);
}

#[apply(each_card)]
fn slots_and_completions_are_events_and_refusals_are_not(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    let queue = process.open_queue(0, 2, 256);
    process.send_many(queue, 3, 100);
    node.settle();
    process.write(ARM, Arm { seen: 5 });
    assert_eq!(peer.ask(queue, b""), Refused);
    assert_eq!(node.interrupts(), 0);
    process.post(queue.command(Opcode::Invalid, 0));
    assert_eq!(node.interrupts(), VECTOR);
}

#[apply(each_card)]
fn arming_with_another_count_interrupts_at_once(kind: CardKind) {
    let node = Node::alone(kind);
    for (context, seen) in [(0, 1), (31, 1 << 23), (32, (1 << EVENT_BITS) - 1), (63, 1 << 16)] {
        Process::open(&node, context).write(ARM, Arm { seen });
        assert_eq!(node.interrupts(), 1 << context);
    }
}

#[apply(each_card)]
fn masked_vector_stays_pending(kind: CardKind) {
    let node = Node::alone(kind);
    let pending = || node.cluster().read_bar64(0, CONTROL_BAR, MSIX_PENDING.at(0).offset());
    let (masked, other) = (Process::open(&node, 40), Process::open(&node, 2));
    node.write(MSIX_CONTROL.at(40), VectorControl { masked: true });
    for process in [&masked, &masked, &other] {
        process.write(ARM, Arm { seen: 1 });
    }
    assert_eq!((node.interrupts(), pending()), (VECTOR, Ok(1 << 40)));
    node.write(MSIX_CONTROL.at(40), VectorControl { masked: false });
    assert_eq!((node.interrupts(), pending()), (1 << 40, Ok(0)));
    node.assert_counts(&[(Counter::Interrupts, 2)]);
}

#[apply(each_card)]
fn no_wake_up_is_lost_however_arming_races_an_event(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    let queue = process.open_queue(0, 512, 256);
    for seen in 0..300 {
        process.write(ARM, Arm { seen });
        node.run(seen.into());
        peer.send(queue, &pattern(0, [8, 100][seen as usize % 2]));
        let woken = node.cluster().run_until(10_000, |cluster| cluster.pending_interrupts(0) != 0);
        assert!(woken.is_ok(), "the message came {seen} cycles after arming: {woken:?}");
        assert!(process.poll_slot(0).is_some(), "the interrupt overtook message {seen}");
        assert_eq!(node.interrupts(), VECTOR);
    }
    node.assert_counts(&[(Counter::Interrupts, 300)]);
}
