//! Taking receives back.

use super::*;

#[apply(each_card)]
fn cancel_removes_just_its_receive_and_only_once(kind: CardKind) {
    let (_node, mut matcher, mut peer) = matcher_and_peer(kind);
    for wild in [false, true] {
        let receive =
            |name| if wild { Receive::new(name, 7).any_source() } else { Receive::new(name, 7) };
        matcher.post((0..7).map(receive));
        assert_eq!(
            matcher.cancel([3, 0, 6, 3, 4].map(receive)),
            [Accepted, Accepted, Accepted, NotPosted, Accepted]
        );
        matcher.post([receive(0)]);
        assert_eq!(matcher.places(), 4);
        assert_eq!(matcher.takers(&mut peer, [7; 5]), [Some(1), Some(2), Some(5), Some(0), None]);
        assert_eq!((matcher.cancel([receive(1)]), matcher.places()), (vec![NotPosted], 0));
    }
}

#[apply(each_card)]
fn cancel_finds_no_receive_of_another_name_or_context(kind: CardKind) {
    let (node, mut matcher, _) = matcher_and_peer(kind);
    let receives = [Receive::new(1, 7), Receive::new(2, 7).any_source()];
    matcher.post(receives);
    assert_eq!(Matcher::open(&node, 3).cancel(receives), [NotPosted; 2]);
    for bit in [2, 15] {
        let renamed = receives.map(|receive| Receive { name: receive.name ^ 1 << bit, ..receive });
        assert_eq!(matcher.cancel(renamed), [NotPosted; 2]);
    }
    assert_eq!(matcher.cancel(receives), [Accepted; 2]);
}

#[apply(each_card)]
fn posts_and_cancels_keep_their_order_among_other_commands(kind: CardKind) {
    let (_node, mut matcher, silent) = matcher_and_peer(kind);
    let mut expected = Vec::new();
    for round in 0..50 {
        let receive = Receive::new(1, 7).ignoring(round % 2);
        matcher.process.prepare(silent.target(), &pattern(0, 100));
        for (command, status) in [
            (receive.cancel(), NotPosted),
            (receive.post(0, true), Accepted),
            (receive.cancel(), Accepted),
        ] {
            expected.push((matcher.process.enqueue(command).header.token, status));
        }
    }
    matcher.process.ring_doorbell();
    assert_eq!(matcher.process.completions(), expected);
}

#[apply(each_card)]
fn cancel_that_loses_to_a_message_completes_after_its_slot(kind: CardKind) {
    let (node, mut matcher, mut peer) = matcher_and_peer(kind);
    let queue = matcher.process.open_queue(3, 4, 4096).treated(Treatment::Tagged);
    let mut cancelled = 0;
    for delay in 0..200 {
        let receive = Receive::new(delay, 7).ignoring(u64::from(delay) / 2 % 2);
        matcher.post([receive]);
        let cancel = matcher.process.enqueue(receive.cancel());
        matcher.process.push(&cancel, 0..LINE_BYTES);
        node.run(delay.into());
        peer.send(queue, &tagged(7).repeat([1, 100][usize::from(delay % 2)]));
        let status = matcher.process.await_completion().status;
        let slot_at = matcher.process.next_slot_at(3) + SLOT_MARK_AT;
        let landed = SlotMark::unpack(matcher.process.memory.load(slot_at));
        if status == Accepted {
            assert_eq!(matcher.outcomes(), [(Unexpected, 0)], "{delay} cycles apart");
            cancelled += 1;
        } else {
            assert_eq!((status, landed.kind, landed.receive), (NotPosted, Matched, delay));
            assert_eq!(matcher.outcomes(), [(Matched, delay)]);
        }
    }
    assert!((1..200).contains(&cancelled), "the cancel won {cancelled} times");
}
