//! Which receive gets which message.

use anyhow::Result;
use verve::{Cancellation, Error, Header, Source, Tag};

use crate::case::*;

cases![
    a_receive_takes_the_earliest_message_that_fits_its_mask,
    a_message_goes_to_the_earliest_receive_that_fits,
    any_source_hears_everyone_in_their_own_order,
    a_named_source_passes_over_other_senders,
    ports_do_not_hear_each_other,
    a_probe_leaves_the_message_in_place,
    a_claimed_message_goes_to_its_claimant_alone,
    a_dropped_claim_frees_the_sender,
    a_short_receive_reports_truncation_and_writes_nothing_beyond,
    a_cancelled_receive_takes_nothing,
    a_cancel_after_the_match_returns_the_message,
    a_cancel_that_races_its_message_loses_nothing,
];

fn a_receive_takes_the_earliest_message_that_fits_its_mask(case: &Case) -> Result<()> {
    const HIGH: u64 = 1 << 63;
    if case.sends {
        let tags = [0x11, 0x21, 0x22, HIGH | 0x12, 0x12, 0x31];
        return Ok(tags.into_iter().try_for_each(|tag| case.send(tag, SMALL))?);
    }
    case.port.probe(case.partner, 0x31)?;
    for (wanted, tag) in [
        (Tag::exact(0x12), 0x12),
        (Tag::masked(0x2f, 0xf0), 0x21),
        (Tag::masked(HIGH, HIGH), HIGH | 0x12),
        (Tag::masked(0x02, 0x0f), 0x22),
        (Tag::ANY, 0x11),
        (Tag::ANY, 0x31),
    ] {
        let mut buffer = [0; SMALL];
        let message = case.port.recv(case.partner, wanted, &mut buffer)?;
        assert_eq!(message.tag(), tag);
        assert_payload(message.bytes(), tag, SMALL);
    }
    Ok(())
}

fn a_message_goes_to_the_earliest_receive_that_fits(case: &Case) -> Result<()> {
    let partner = Source::from(case.partner);
    // What each receive takes, and which of the messages it must get.
    let receives = [
        (partner, Tag::exact(9), 6),
        (Source::Any, Tag::exact(5), 0),
        (partner, Tag::exact(5), 1),
        (partner, Tag::masked(4, 4), 2),
        (Source::Any, Tag::ANY, 3),
        (partner, Tag::exact(5), 4),
        (Source::Any, Tag::exact(5), 5),
    ];
    if case.sends {
        case.meet()?;
        for (tag, number) in [5, 5, 5, 5, 5, 5, 9].into_iter().zip(0..) {
            case.port.send(case.partner, tag, &[number])?;
        }
        return Ok(());
    }
    let mut buffers = receives.map(|_| [0]);
    Ok(case.port.scope(|scope| {
        let mut posted = Vec::new();
        for ((source, tag, number), buffer) in receives.into_iter().zip(&mut buffers) {
            posted.push((scope.recv(source, tag, buffer)?, number));
        }
        case.meet()?;
        for (incoming, number) in posted {
            assert_eq!(incoming.wait()?.bytes(), [number]);
        }
        Ok(())
    })?)
}

fn any_source_hears_everyone_in_their_own_order(case: &Case) -> Result<()> {
    const EACH: u64 = 20;
    let job = case.job;
    for tag in 0..EACH {
        job.vpids().try_for_each(|to| case.port.send(to, tag, &job.vpid().0.to_le_bytes()))?;
    }
    let mut next_tags = vec![0; job.size()];
    for _ in 0..EACH * job.size() as u64 {
        let mut buffer = [0; 4];
        let message = case.port.recv(Source::Any, Tag::ANY, &mut buffer)?;
        assert_eq!(message.bytes(), message.source().0.to_le_bytes());
        assert_eq!(message.tag(), next_tags[message.source().index()]);
        next_tags[message.source().index()] += 1;
    }
    Ok(())
}

fn a_named_source_passes_over_other_senders(case: &Case) -> Result<()> {
    let own = case.job.vpid();
    case.port.send(own, 0, b"own")?;
    case.round_trip(0, SMALL)?;
    assert_eq!(case.port.recv(own, 0, &mut [0; 3])?.bytes(), b"own");
    Ok(())
}

fn ports_do_not_hear_each_other(case: &Case) -> Result<()> {
    let other = case.job.tagged_port()?;
    other.send(case.partner, 0, b"other")?;
    other.probe(case.partner, 0)?;
    assert_eq!(case.port.try_probe(Source::Any, Tag::ANY)?, None);
    case.meet()?;
    case.round_trip(0, SMALL)?;
    assert_eq!(other.recv(Source::Any, Tag::ANY, &mut [0; 5])?.bytes(), b"other");
    Ok(())
}

fn a_probe_leaves_the_message_in_place(case: &Case) -> Result<()> {
    for (length, tag) in SIZES.into_iter().zip(0..) {
        if case.sends {
            case.send(tag, length)?;
            continue;
        }
        let header = Header { source: case.partner, tag, length };
        assert_eq!(case.port.probe(Source::Any, Tag::ANY)?, header);
        assert_eq!(case.port.try_probe(case.partner, tag)?, Some(header));
        case.expect(tag, length)?;
        assert_eq!(case.port.try_probe(case.partner, tag)?, None);
    }
    Ok(())
}

fn a_claimed_message_goes_to_its_claimant_alone(case: &Case) -> Result<()> {
    for length in SIZES {
        if case.sends {
            let (first, second) = (payload(1, length), payload(0, SMALL));
            case.port.scope(|scope| {
                scope.send(case.partner, 0, &first)?;
                scope.send(case.partner, 0, &second).map(drop)
            })?;
        } else {
            let claim = case.port.claim(Source::Any, Tag::ANY)?;
            assert_eq!(claim.header(), Header { source: case.partner, tag: 0, length });
            case.expect(0, SMALL)?;
            assert!(case.port.try_claim(Source::Any, Tag::ANY)?.is_none());
            assert_payload(claim.recv(&mut vec![0; length])?.bytes(), 1, length);
        }
        case.meet()?;
    }
    Ok(())
}

fn a_dropped_claim_frees_the_sender(case: &Case) -> Result<()> {
    for length in SIZES {
        if case.sends {
            case.port.send_sync(case.partner, 0, &payload(1, length))?;
        } else {
            drop(case.port.claim(case.partner, 0)?);
        }
        case.round_trip(0, SMALL)?;
    }
    Ok(())
}

fn a_short_receive_reports_truncation_and_writes_nothing_beyond(case: &Case) -> Result<()> {
    for length in SIZES {
        for room in [0, length / 2, length - 1] {
            truncate(case, length, room, true)?;
            truncate(case, length, room, false)?;
        }
    }
    Ok(case.round_trip(1, LARGE)?)
}

fn truncate(case: &Case, length: usize, room: usize, receive_first: bool) -> verve::Result<()> {
    if case.sends {
        case.meet()?;
        return case.send(0, length);
    }
    if !receive_first {
        case.meet()?;
        case.port.probe(case.partner, 0)?;
    }
    let mut buffer = vec![UNTOUCHED; length];
    case.port.scope(|scope| {
        let incoming = scope.recv(case.partner, 0, &mut buffer[..room])?;
        if receive_first {
            case.meet()?;
        }
        let failed = incoming.wait().expect_err("the message does not fit");
        let Error::Truncated { header, room: reported } = failed.error else {
            return Err(failed.error);
        };
        assert_eq!((header, reported), (Header { source: case.partner, tag: 0, length }, room));
        assert_payload(failed.buffer, 0, room);
        Ok(())
    })?;
    assert_untouched(&buffer[room..]);
    Ok(())
}

fn a_cancelled_receive_takes_nothing(case: &Case) -> Result<()> {
    let mut buffer = [UNTOUCHED; SMALL];
    case.port.scope(|scope| {
        let ended = scope.recv(case.partner, 0, &mut buffer)?.cancel()?;
        assert!(matches!(ended, Cancellation::Cancelled(_)));
        case.meet()?;
        case.round_trip(0, SMALL)
    })?;
    assert_untouched(&buffer);
    Ok(())
}

fn a_cancel_after_the_match_returns_the_message(case: &Case) -> Result<()> {
    for length in SIZES {
        if case.sends {
            case.send(0, length)?;
            continue;
        }
        let mut buffer = vec![0; length];
        case.port.probe(case.partner, 0)?;
        case.port.scope(|scope| {
            match scope.recv(case.partner, 0, &mut buffer)?.cancel()? {
                Cancellation::TooLate(message) => assert_payload(message.bytes(), 0, length),
                Cancellation::Cancelled(_) => panic!("a matched receive was cancelled"),
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The receiver never waits: it posts and cancels until a cancel comes too late.
fn a_cancel_that_races_its_message_loses_nothing(case: &Case) -> Result<()> {
    for (length, tag) in SIZES.into_iter().cycle().zip(0..24) {
        case.meet()?;
        if case.sends {
            case.send(tag, length)?;
            continue;
        }
        let mut buffer = vec![0; length];
        case.port.scope(|scope| {
            let mut buffer = buffer.as_mut_slice();
            loop {
                let incoming = scope.recv(case.partner, Tag::ANY, buffer)?;
                incoming.test();
                match incoming.cancel()? {
                    Cancellation::Cancelled(unused) => buffer = unused,
                    Cancellation::TooLate(message) => {
                        assert_payload(message.bytes(), tag, length);
                        return Ok(());
                    }
                }
            }
        })?;
    }
    assert_eq!(case.port.try_probe(Source::Any, Tag::ANY)?, None, "a message came twice");
    Ok(())
}
