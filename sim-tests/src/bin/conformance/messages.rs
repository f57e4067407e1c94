//! Messages arrive whole, once and in order.

use std::thread;

use anyhow::Result;
use verve::{Error, Route, Source, Tag, Vpid};

use crate::case::*;

cases![
    traffic_takes_the_route_that_the_capability_implies,
    every_size_arrives_intact_when_expected,
    every_size_arrives_intact_when_unexpected,
    messages_keep_their_order_across_sizes,
    messages_keep_their_order_while_the_receiver_is_away,
    everyone_exchanges_with_everyone_and_itself,
    a_buffer_is_free_once_its_send_returns,
    a_synchronous_send_waits_for_its_receive,
    a_synchronous_send_to_self_waits_for_its_receive,
    nobody_leaves_a_barrier_before_the_last_enters,
    a_bad_vpid_is_named,
];

fn traffic_takes_the_route_that_the_capability_implies(case: &Case) -> Result<()> {
    let capability = case.job.capability();
    let partner = capability.location_of(case.partner).expect("the partner is in the job");
    let before = case.job.traffic();
    case.round_trip(0, MEDIUM)?;
    case.round_trip(1, LARGE)?;
    let after = case.job.traffic();

    let shm = (after.shm.messages - before.shm.messages, after.shm.bytes - before.shm.bytes);
    let card = (after.card.messages - before.card.messages, after.card.bytes - before.card.bytes);
    let sent = (2, (MEDIUM + LARGE) as u64);
    let expected = if partner.node == capability.location().node {
        (Route::SharedMemory, sent, (0, 0))
    } else {
        (Route::Card, (0, 0), sent)
    };
    assert_eq!((case.job.route(case.partner)?, shm, card), expected);
    Ok(())
}

/// Every short length, and the lengths where a header would push a message over a power of two.
fn lengths() -> Vec<usize> {
    let edges = (8..=16).flat_map(|power| [65, 64, 33, 32, 17, 16, 1, 0].map(|n| (1 << power) - n));
    let beyond = (8..=16).map(|power| (1 << power) + 1);
    (0..=130).chain(edges).chain(beyond).chain([(1 << 20) + 1]).collect()
}

fn every_size_arrives_intact_when_expected(case: &Case) -> Result<()> {
    every_size(case, true)
}

fn every_size_arrives_intact_when_unexpected(case: &Case) -> Result<()> {
    every_size(case, false)
}

/// Buffers start at every alignment, and have a margin on both sides.
fn every_size(case: &Case, receives_first: bool) -> Result<()> {
    let lengths = lengths();
    let margin = |tag: u64| 1 + tag as usize % 67;
    if case.sends {
        let padded = |(&length, tag)| [vec![0; margin(tag) / 2], payload(tag, length)].concat();
        let buffers: Vec<_> = lengths.iter().zip(0..).map(padded).collect();
        return Ok(case.port.scope(|scope| {
            case.meet()?;
            for (buffer, tag) in buffers.iter().zip(0..) {
                scope.send(case.partner, tag, &buffer[margin(tag) / 2..])?;
            }
            Ok(())
        })?);
    }

    if !receives_first {
        case.meet()?;
        case.port.probe(case.partner, lengths.len() as u64 - 1)?;
    }
    let blank = |(length, tag)| vec![UNTOUCHED; length + 2 * margin(tag)];
    let mut buffers: Vec<_> = lengths.iter().zip(0..).map(blank).collect();
    case.port.scope(|scope| {
        let mut posted = Vec::new();
        for (buffer, tag) in buffers.iter_mut().zip(0..) {
            posted.push(scope.recv(case.partner, tag, &mut buffer[margin(tag)..])?);
        }
        if receives_first {
            case.meet()?;
        }
        for ((incoming, &length), tag) in posted.into_iter().zip(&lengths).zip(0..) {
            let message = incoming.wait()?;
            assert_eq!((message.source(), message.tag()), (case.partner, tag));
            assert_payload(message.bytes(), tag, length);
        }
        Ok(())
    })?;
    for ((buffer, length), tag) in buffers.iter().zip(&lengths).zip(0..) {
        assert_untouched(&buffer[..margin(tag)]);
        assert_untouched(&buffer[margin(tag) + length..]);
    }
    Ok(())
}

fn messages_keep_their_order_across_sizes(case: &Case) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let lengths: Vec<_> = (0..200).map(|_| rng.usize(..1 << 17) >> rng.u32(..17)).collect();
    stream(case, &lengths)
}

/// The stream is longer than any ring, so the sender is refused and must try again.
fn messages_keep_their_order_while_the_receiver_is_away(case: &Case) -> Result<()> {
    let lengths: Vec<_> = (0..5_000).map(|n| if n % 10 == 0 { MEDIUM } else { SMALL }).collect();
    if !case.sends {
        thread::sleep(10 * PAUSE);
    }
    stream(case, &lengths)
}

/// Starts all sends at once. The receiver takes any tag, and so sees the order of matching.
fn stream(case: &Case, lengths: &[usize]) -> Result<()> {
    if case.sends {
        let payloads: Vec<_> = lengths.iter().zip(0..).map(|(&n, tag)| payload(tag, n)).collect();
        return Ok(case.port.scope(|scope| {
            let send = |(bytes, tag)| scope.send(case.partner, tag, bytes).map(drop);
            payloads.iter().map(Vec::as_slice).zip(0..).try_for_each(send)
        })?);
    }
    let mut buffer = vec![0; 1 << 17];
    for (&length, tag) in lengths.iter().zip(0..) {
        let message = case.port.recv(case.partner, Tag::ANY, &mut buffer)?;
        assert_eq!(message.tag(), tag);
        assert_payload(message.bytes(), tag, length);
    }
    assert_eq!(case.port.try_probe(Source::Any, Tag::ANY)?, None, "a message came twice");
    Ok(())
}

fn everyone_exchanges_with_everyone_and_itself(case: &Case) -> Result<()> {
    let (job, own) = (case.job, case.job.vpid());
    let seed = |from: Vpid, to: Vpid| u64::from(from.0) << 32 | u64::from(to.0);
    for length in SIZES {
        let outboxes: Vec<_> = job.vpids().map(|to| payload(seed(own, to), length)).collect();
        let mut inboxes = vec![vec![0; length]; job.size()];
        case.port.scope(|scope| {
            let mut posted = Vec::new();
            for ((peer, outbox), inbox) in job.vpids().zip(&outboxes).zip(&mut inboxes) {
                scope.send(peer, 0, outbox)?;
                posted.push((peer, scope.recv(peer, 0, inbox)?));
            }
            for (peer, incoming) in posted {
                assert_payload(incoming.wait()?.bytes(), seed(peer, own), length);
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn a_buffer_is_free_once_its_send_returns(case: &Case) -> Result<()> {
    for length in SIZES {
        let mut buffer = vec![0; length];
        for tag in 0..3 {
            if case.sends {
                buffer.copy_from_slice(&payload(tag, length));
                case.port.send(case.partner, tag, &buffer)?;
                buffer.fill(0);
            } else {
                case.expect(tag, length)?;
            }
        }
    }
    Ok(())
}

fn a_synchronous_send_waits_for_its_receive(case: &Case) -> Result<()> {
    for length in [0, MEDIUM, LARGE] {
        if case.sends {
            let bytes = payload(0, length);
            case.port.scope(|scope| {
                let outgoing = scope.send_sync(case.partner, 0, &bytes)?;
                case.meet()?;
                assert!(!outgoing.test_for(PAUSE), "complete with only a probe");
                case.meet()?;
                outgoing.wait()
            })?;
        } else {
            case.port.probe(case.partner, 0)?;
            case.meet()?;
            case.meet()?;
            case.expect(0, length)?;
        }
    }
    Ok(())
}

fn a_synchronous_send_to_self_waits_for_its_receive(case: &Case) -> Result<()> {
    let (own, bytes) = (case.job.vpid(), payload(0, SMALL));
    Ok(case.port.scope(|scope| {
        let outgoing = scope.send_sync(own, 0, &bytes)?;
        assert!(!outgoing.test());
        assert_payload(case.port.recv(own, 0, &mut [0; SMALL])?.bytes(), 0, SMALL);
        outgoing.wait()
    })?)
}

fn nobody_leaves_a_barrier_before_the_last_enters(case: &Case) -> Result<()> {
    let job = case.job;
    for last in [Vpid(0), job.vpid_before(Vpid(0))] {
        if job.vpid() != last {
            job.barrier()?;
            case.port.send(last, 0, &[])?;
            continue;
        }
        case.port.scope(|scope| {
            let first_to_leave = scope.recv(Source::Any, 0, &mut [])?;
            assert!(!first_to_leave.test_for(PAUSE));
            job.barrier()?;
            Ok(first_to_leave.wait().map(drop)?)
        })?;
        for _ in 2..job.size() {
            case.port.recv(Source::Any, 0, &mut [])?;
        }
    }
    Ok(())
}

fn a_bad_vpid_is_named(case: &Case) -> Result<()> {
    let (port, nobody) = (case.port, Vpid(1 << 20));
    for error in [
        port.send(nobody, 0, &[]).err(),
        port.recv(nobody, 0, &mut []).err(),
        port.probe(nobody, 0).err(),
        case.first_queue.sender(nobody).err(),
    ] {
        assert!(matches!(error, Some(Error::BadVpid { vpid, .. }) if vpid == nobody), "{error:?}");
    }
    Ok(case.round_trip(0, SMALL)?)
}
