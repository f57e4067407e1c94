//! Matched messages, on every route.

use fastrand::Rng;
use verve::raw::{
    Cause, Claim, Config, Endpoint, Envelope, Error, INJECT_LIMIT, Mode, Offer, Outcome, Peer,
    Route, Selector,
};

use crate::world::{FABRICS, Fabric, Op, World, bytes};

const LARGE: usize = 300_000;

fn random_length(rng: &mut Rng) -> usize {
    let edge = rng.choice([0, 22, 32, 48, 4016, 8 << 10, 16 << 10, 64 << 10]).unwrap();
    if rng.bool() { (edge + rng.usize(..5usize)).saturating_sub(2) } else { rng.usize(..=edge) }
}

/// Everyone sends to everyone, with receives before and after, some of them too short.
fn exchange_at_random(world: &mut World, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut messages = Vec::new();
    for _ in 0..400 {
        let (from, to) = (rng.usize(..3), rng.usize(..3));
        let (tag, length) = (rng.u64(..3), random_length(&mut rng));
        let room = if rng.u8(..4) == 0 { rng.usize(..=length) } else { length + rng.usize(..9) };
        messages.push((from, to, tag, length, room));
    }
    let (mut sends, mut receives): (Vec<Op>, Vec<Op>) = Default::default();
    while sends.len() + receives.len() < 2 * messages.len() {
        let lead = if sends.len() < messages.len() / 2 { 30 } else { 70 };
        if rng.u8(..100) < lead {
            if let Some(&(from, to, tag, _, room)) = messages.get(receives.len()) {
                let source = world.peer(to, from);
                receives.push(world.receive(to, Some(source), tag, room));
            }
        } else if let Some(&(from, to, tag, length, _)) = messages.get(sends.len()) {
            let mode = rng.choice([Mode::Standard, Mode::Delivered, Mode::Synchronous]).unwrap();
            let peer = world.peer(from, to);
            sends.push(world.send(from, peer, tag, bytes(sends.len() as u64, length), mode));
        }
        let awake = rng.usize(..12);
        world.step_only(|index| index == awake);
    }
    for (number, (from, to, tag, length, room)) in messages.into_iter().enumerate() {
        assert_eq!(world.finish(sends[number]), Outcome::Sent);
        let Outcome::Received(received) = world.finish(receives[number]) else {
            panic!("{number}")
        };
        assert_eq!(received.message.source, world.peer(to, from));
        assert_eq!(received.message.envelope.data, Some(!tag as u32));
        assert_eq!((received.message.length, received.stored), (length, length.min(room)));
        let mut expected = bytes(number as u64, length);
        expected.resize(room, 0);
        assert!(world.buffer(receives[number]) == expected, "message {number} differs");
    }
}

#[test]
fn random_messages_match_in_order_and_arrive_intact() {
    for fabric in FABRICS {
        for seed in 0..4 {
            exchange_at_random(&mut World::new(fabric, 3), seed);
        }
    }
}

#[test]
fn a_run_on_simulated_cards_repeats_to_the_cycle() {
    let cycles = || {
        let mut world = World::new(Fabric::FaultyCards, 3);
        exchange_at_random(&mut world, 9);
        world.cluster.as_ref().unwrap().lock().now()
    };
    assert_eq!(cycles(), cycles());
}

#[test]
fn a_sender_that_was_never_added_is_heard_and_answered() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let server = world.peer(0, 1);
        world.send(0, server, 1, bytes(1, LARGE), Mode::Synchronous);
        let receive = world.receive(1, None, 1, LARGE);
        assert!(world.received(receive) == bytes(1, LARGE));
        let Outcome::Received(received) = world.finish(receive) else { unreachable!() };
        let client = world.at(0).address();
        assert_eq!(world.at(1).peer_address(received.message.source).unwrap(), client);
        assert_eq!(world.peer(1, 0), received.message.source);
    }
}

#[test]
fn each_mode_completes_when_it_says() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let peer = world.peer(0, 1);
        let sends = [Mode::Standard, Mode::Delivered, Mode::Synchronous]
            .map(|mode| world.send(0, peer, 1, vec![7], mode));
        let complete = |world: &World| sends.map(|send| world.outcomes(send) == [Outcome::Sent]);
        world.settle_only(|index| index == 0);
        assert_eq!(complete(&world), [true, false, false]);
        world.settle();
        assert_eq!(complete(&world), [true, true, false]);
        for _ in sends {
            world.receive(1, None, 1, 1);
        }
        assert_eq!(world.finish(sends[2]), Outcome::Sent);
    }
}

#[test]
fn a_buffer_for_many_messages_is_released_after_the_last() {
    for (fabric, expected) in FABRICS.into_iter().flat_map(|f| [(f, true), (f, false)]) {
        let mut world = World::new(fabric, 2);
        let (peer, lengths) = (world.peer(0, 1), [3, 70_001, 0, 100, 5]);
        for length in lengths {
            world.send(0, peer, 1, bytes(length as u64, length), Mode::Standard);
        }
        if !expected {
            world.settle();
        }
        let (pool, token, buffer) = world.lend(vec![0; 70_016 + 64]);
        // SAFETY: the world keeps the buffer, which is read only after its release.
        unsafe { world.at(1).receive_many(Selector::tagged(None, 1, 0), buffer, 16, token) }
            .unwrap();
        world.until(|world| world.outcomes(pool).contains(&Outcome::Released).then_some(()));
        let mut parts = Vec::new();
        for outcome in world.outcomes(pool).to_vec().into_iter().take(4) {
            let Outcome::Received(part) = outcome else { panic!("{outcome:?} came too early") };
            let sent = bytes(part.message.length as u64, part.message.length);
            assert!(world.buffer(pool)[part.offset..][..part.stored] == sent[..part.stored]);
            parts.push((part.offset, part.stored));
        }
        parts.sort_unstable();
        assert_eq!(parts, [(0, 3), (8, 70_001), (70_016, 0), (70_016, 64)]);
        let last = world.receive(1, None, 1, 9);
        assert_eq!(world.received(last), bytes(5, 5));
    }
}

#[test]
fn a_detached_send_delivers_the_bytes_that_it_started_with() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let peer = world.peer(0, 1);
        let send = world.send(0, peer, 1, bytes(1, LARGE), Mode::Standard);
        world.settle();
        assert!(world.at(0).detach(send.0));
        assert_eq!(world.finish(send), Outcome::Sent);
        world.buffer(send).fill(0);
        let receive = world.receive(1, None, 1, LARGE);
        assert!(world.received(receive) == bytes(1, LARGE));
        world.settle();
        assert_eq!(world.outcomes(send).len(), 1);
    }
}

#[test]
fn what_was_injected_arrives_although_its_sender_closed_at_once() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let (receiver, sender) = (world.peer(0, 1), world.peer(1, 0));
        for number in 0..20 {
            let offer = world.at(0).inject(receiver, Envelope::tagged(1), &bytes(number, 100));
            assert_eq!(offer.unwrap(), Offer::Taken);
        }
        world.close(0);
        let receives: Vec<Op> = (0..21).map(|_| world.receive(1, Some(sender), 1, 100)).collect();
        for (number, &receive) in (0..20).zip(&receives) {
            assert_eq!(world.received(receive), bytes(number, 100));
        }
        let one_too_many = world.finish(receives[20]);
        assert!(matches!(one_too_many, Outcome::Failed(f) if f.cause == Cause::PeerGone));
    }
}

#[test]
fn a_wrong_key_reaches_nobody_and_its_sender_is_told() {
    for fabric in FABRICS {
        let mut world = World::new(fabric, 2);
        let mut forged = world.at(1).address().to_bytes();
        forged[24] ^= 1;
        let forged = verve::raw::Address::from_bytes(&forged).unwrap();
        let peer = world.at(0).add_peer(&forged).unwrap();
        let receive = world.receive(1, None, 1, 1);
        let send = world.send(0, peer, 1, vec![1], Mode::Delivered);
        assert!(matches!(world.finish(send), Outcome::Failed(f) if f.cause == Cause::PeerGone));
        assert_eq!(world.outcomes(receive), []);
    }
}

#[test]
fn the_route_follows_from_the_nodes() {
    let mut world = World::new(Fabric::Cards, 3);
    let peers = [0, 1, 2].map(|other| world.peer(0, other));
    let routes = peers.map(|peer| world.at(0).route(peer).unwrap());
    assert_eq!(routes, [Route::Loopback, Route::Card, Route::SharedMemory]);

    let mut cardless = Endpoint::open(&Config { node: 5, ..Config::default() }).unwrap();
    let refusal = cardless.add_peer(&world.at(1).address());
    assert!(matches!(refusal, Err(Error::NoCard { peer: 1, without: 5 })));
    let refusal = world.at(1).add_peer(&cardless.address());
    assert!(matches!(refusal, Err(Error::NoCard { peer: 5, without: 5 })));
}

#[test]
fn bad_arguments_are_named() {
    let mut endpoint = Endpoint::open(&Config::default()).unwrap();
    let mut inject = |to, length| endpoint.inject(to, Envelope::UNTAGGED, &vec![0; length]);
    assert!(matches!(inject(Peer(1), 0), Err(Error::UnknownPeer(Peer(1)))));
    assert!(matches!(inject(Peer::SELF, INJECT_LIMIT + 1), Err(Error::TooLongToInject(_))));
    let probe = endpoint.probe(Selector::untagged(Some(Peer(9))));
    assert!(matches!(probe, Err(Error::UnknownPeer(Peer(9)))));
    assert!(matches!(endpoint.discard(Claim::from_raw(0)), Err(Error::BadClaim)));
    assert!(!endpoint.cancel(1));
}
