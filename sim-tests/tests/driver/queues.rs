use std::time::Duration;

use verve_driver::{Context, Destination, Posted, QueueShape, SendError};
use verve_spec::limits::LANES;

use crate::{Pair, is_interrupted, outcome, until};

const TINY: QueueShape = QueueShape { slots: 2, message_bytes: 200, batched: false };

fn send(from: &mut Context, to: Destination, bytes: &[u8]) -> Posted {
    let flow = from.flow(to).unwrap();
    from.send(flow, &[bytes], 0).unwrap()
}

fn take(context: &mut Context, queue: u8) -> Option<Vec<u8>> {
    let slot = context.peek(queue)?;
    let bytes = slot.to_vec();
    slot.release();
    Some(bytes)
}

#[test]
fn more_full_queues_than_lanes_hold_up_no_other_flow_and_lose_no_order() {
    for mut pair in Pair::of_each_kind() {
        let mut sender = pair.open(0);
        let mut receivers: Vec<_> = (0..=LANES + 1).map(|_| pair.open(1)).collect();
        receivers.iter_mut().for_each(|receiver| receiver.open_queue(0, TINY).unwrap());
        pair.settle();
        let mut awake = receivers.pop().unwrap();
        let message = |number: u8| vec![number; usize::from(number) * 7 % 200];

        let mut posted = Vec::new();
        for sleeper in &receivers {
            let taken = |&number: &u8| {
                send(&mut sender, sleeper.destination(0), &message(number)) == Posted::Yes
            };
            posted.push((0..12).take_while(taken).count() as u8);
        }
        for number in 0..20 {
            until(&mut sender, |sender| {
                while sender.poll_sent().is_some() {}
                (send(sender, awake.destination(0), &message(number)) == Posted::Yes).then_some(())
            });
            assert_eq!(until(&mut awake, |awake| take(awake, 0)), message(number));
        }

        assert!(posted[0] > TINY.slots as u8 && !sender.is_quiet(), "nothing was refused");
        for (sleeper, posted) in receivers.iter_mut().zip(posted) {
            for number in 0..posted {
                let arrived = until(&mut sender, |sender| {
                    sender.poll_sent().inspect(|sent| sent.result.unwrap());
                    take(sleeper, 0)
                });
                assert_eq!(arrived, message(number));
            }
        }
    }
}

#[test]
fn a_send_fails_with_its_cause() {
    for mut pair in Pair::of_each_kind() {
        let [mut sender, mut receiver] = [0, 1].map(|node| pair.open(node));
        receiver.open_queue(0, QueueShape { message_bytes: 8, ..TINY }).unwrap();
        let to = receiver.destination(0);
        let mut attempt = |to, bytes| {
            assert_eq!(send(&mut sender, to, &vec![0; bytes]), Posted::Yes);
            outcome(&mut sender)
        };
        assert_eq!(attempt(Destination { key: !to.key, ..to }, 8), Err(SendError::NoReceiver));
        assert_eq!(attempt(to, 100), Err(SendError::TooLong));
        assert_eq!(attempt(to, 8), Ok(()));
        pair.cards[1].close_context(to.context).unwrap();
        assert_eq!(attempt(to, 8), Err(SendError::NoReceiver));
    }
}

#[test]
fn a_queue_closed_under_traffic_is_unmapped_only_when_the_card_has_finished_with_it() {
    for mut pair in Pair::of_each_kind() {
        let [mut sender, mut receiver] = [0, 1].map(|node| pair.open(node));
        for round in 0..20 {
            receiver
                .open_queue(0, QueueShape { slots: 64, message_bytes: 4000, batched: true })
                .unwrap();
            until(&mut receiver, |receiver| {
                while sender.poll_sent().is_some() {}
                for _ in 0..8 {
                    let _ = send(&mut sender, receiver.destination(0), &[round; 4000]);
                }
                take(receiver, 0)
            });
            receiver.close_queue(0);
            until(&mut receiver, |receiver| {
                (receiver.poll_sent().is_none() && receiver.is_quiet()).then_some(())
            });
        }
        pair.settle();
        pair.assert_no_dma_fault();

        // The slots that nobody read still count as seen, or every sleep would end at once.
        assert_eq!(receiver.arm(), None);
        pair.settle();
        assert!(!is_interrupted(&receiver));
    }
}

#[test]
fn a_message_left_in_its_queue_wakes_its_process_once() {
    for mut pair in Pair::of_each_kind() {
        let [mut sender, mut receiver] = [0, 1].map(|node| pair.open(node));
        receiver.open_queue(0, TINY).unwrap();
        for _ in 0..TINY.slots {
            assert_eq!(receiver.arm(), None);
            pair.settle();
            assert!(!is_interrupted(&receiver));

            assert_eq!(send(&mut sender, receiver.destination(0), b"up"), Posted::Yes);
            pair.settle();
            assert!(is_interrupted(&receiver));
            assert_eq!(receiver.arm(), Some(Duration::ZERO));
        }
    }
}
