//! Receive queues mean the same on every route.

use verve::raw::{Cause, Mode, Offer, Outcome, Peer, QueueId};

use crate::world::{FABRICS, Op, World, bytes};

const QUEUE: QueueId = QueueId(2);
const OTHER_QUEUE: QueueId = QueueId(5);

fn offer(world: &mut World, to: Peer, queue: QueueId, message: &[u8]) -> Option<Op> {
    let (op, token, _) = world.lend(Vec::new());
    (world.at(0).send_to_queue(to, queue, message, token).unwrap() == Offer::Taken).then_some(op)
}

fn send(world: &mut World, to: Peer, queue: QueueId, message: &[u8]) -> Op {
    world.until(|world| offer(world, to, queue, message))
}

fn next(world: &mut World, queue: QueueId) -> Vec<u8> {
    let read = |source, bytes: &[u8]| (source, bytes.to_vec());
    let (source, bytes) = world.until(|world| world.at(1).receive_from_queue(queue, read).unwrap());
    assert_eq!(source, world.peer(1, 0));
    bytes
}

#[test]
fn a_full_queue_pushes_back_and_holds_up_nothing_else() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let peer = world.peer(0, 1);
        world.at(1).open_queue(QUEUE, 4, 100).unwrap();
        world.at(1).open_queue(OTHER_QUEUE, 1, 8).unwrap();
        let mut sends = Vec::new();
        for _ in 0..3000 {
            sends.extend(offer(&mut world, peer, QUEUE, &bytes(sends.len() as u64, 100)));
            world.step();
        }
        assert!((5..1000).contains(&sends.len()), "{} were taken", sends.len());
        assert_eq!(sends.iter().filter(|&&op| world.outcomes(op) == [Outcome::Sent]).count(), 4);

        send(&mut world, peer, OTHER_QUEUE, b"other");
        assert_eq!(next(&mut world, OTHER_QUEUE), b"other");
        world.send(0, peer, 1, b"tagged".to_vec(), Mode::Standard);
        let receive = world.receive(1, None, 1, 6);
        assert_eq!(world.received(receive), b"tagged");

        for (number, op) in sends.into_iter().enumerate() {
            assert_eq!(next(&mut world, QUEUE), bytes(number as u64, 100));
            assert_eq!(world.finish(op), Outcome::Sent);
        }
    }
}

#[test]
fn a_message_waits_for_its_queue_to_open() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let peer = world.peer(0, 1);
        let early = send(&mut world, peer, QUEUE, b"early");
        world.settle();
        assert_eq!(world.outcomes(early), []);
        world.at(1).open_queue(QUEUE, 1, 8).unwrap();
        assert_eq!(world.finish(early), Outcome::Sent);
        assert_eq!(next(&mut world, QUEUE), b"early");
    }
}

#[test]
fn a_message_longer_than_the_slots_fails_alone() {
    let longest_that_fit = FABRICS.map(|fabric| {
        let mut world = World::new(fabric, 2);
        let peer = world.peer(0, 1);
        world.at(1).open_queue(QUEUE, 1, 70).unwrap();
        let too_long = (70..).find(|&length| {
            let op = send(&mut world, peer, QUEUE, &vec![1; length]);
            match world.finish(op) {
                Outcome::Failed(failure) => assert_eq!(failure.cause, Cause::MessageTooLong),
                _ => assert_eq!(next(&mut world, QUEUE).len(), length),
            }
            world.outcomes(op) != [Outcome::Sent]
        });
        send(&mut world, peer, QUEUE, b"after");
        assert_eq!(next(&mut world, QUEUE), b"after");
        too_long.unwrap() - 1
    });
    assert!(longest_that_fit.iter().all(|&length| length == longest_that_fit[0] && length >= 70));
}
