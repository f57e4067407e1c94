//! However a scope ends, its buffers are the program's again.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::Result;
use verve::{Error, Source, Tag, Vpid};

use crate::case::*;

cases![
    a_wait_hands_the_buffer_back,
    a_test_says_when_a_wait_would_return,
    a_scope_that_fails_waits_for_no_receiver,
    a_scope_that_panics_waits_for_no_receiver,
    a_forgotten_send_is_finished_by_its_scope,
    a_forgotten_receive_is_cancelled_by_its_scope,
    a_dropped_receive_is_cancelled_at_once,
    a_scope_drains_a_receive_that_has_matched,
];

fn a_wait_hands_the_buffer_back(case: &Case) -> Result<()> {
    if case.sends {
        return Ok((0..3).try_for_each(|tag| case.send(tag, MEDIUM))?);
    }
    let mut buffer = [0; 2 * MEDIUM];
    Ok(case.port.scope(|scope| {
        let mut buffer = scope.recv(Vpid(u32::MAX), 0, &mut buffer).expect_err("no VPID").buffer;
        for tag in 0..3 {
            let message = scope.recv(case.partner, tag, buffer)?.wait()?;
            assert_payload(message.bytes(), tag, MEDIUM);
            buffer = message.into_buffer();
            assert_eq!(buffer.len(), 2 * MEDIUM);
        }
        Ok(())
    })?)
}

/// Only `test` makes progress here, on both sides.
fn a_test_says_when_a_wait_would_return(case: &Case) -> Result<()> {
    let (outbox, mut inbox) = (payload(0, LARGE), vec![0; LARGE]);
    Ok(case.port.scope(|scope| {
        let incoming = scope.recv(case.partner, 0, &mut inbox)?;
        assert!(!incoming.test() && !incoming.test_for(PAUSE));
        case.meet()?;
        let outgoing = scope.send(case.partner, 0, &outbox)?;
        while !(incoming.test() && outgoing.test()) {}
        assert_payload(incoming.wait()?.bytes(), 0, LARGE);
        outgoing.wait()
    })?)
}

fn a_scope_that_fails_waits_for_no_receiver(case: &Case) -> Result<()> {
    leave_early(case, || case.port.send(Vpid(u32::MAX), 0, &[]))
}

fn a_scope_that_panics_waits_for_no_receiver(case: &Case) -> Result<()> {
    leave_early(case, || resume_unwind(Box::new("on purpose")))
}

/// Both partners leave with sends that the other has not asked for, and a receive that has no message.
fn leave_early(case: &Case, leave: impl FnOnce() -> verve::Result<()>) -> Result<()> {
    let mut outboxes = [payload(0, SMALL), payload(1, LARGE)];
    let mut inbox = [UNTOUCHED; SMALL];
    let ended = catch_unwind(AssertUnwindSafe(|| {
        case.port.scope(|scope| {
            let _incoming = scope.recv(case.partner, 2, &mut inbox)?;
            scope.send_sync(case.partner, 0, &outboxes[0])?;
            mem::forget(scope.send(case.partner, 1, &outboxes[1])?);
            leave()
        })
    }));
    assert!(matches!(ended, Err(_) | Ok(Err(Error::BadVpid { .. }))));
    outboxes.iter_mut().for_each(|outbox| outbox.fill(0));

    case.meet()?;
    case.expect(0, SMALL)?;
    case.expect(1, LARGE)?;
    case.round_trip(2, SMALL)?;
    assert_untouched(&inbox);
    Ok(())
}

fn a_forgotten_send_is_finished_by_its_scope(case: &Case) -> Result<()> {
    if !case.sends {
        std::thread::sleep(PAUSE);
        return Ok(case.expect(0, LARGE)?);
    }
    let mut outbox = payload(0, LARGE);
    case.port.scope(|scope| scope.send(case.partner, 0, &outbox).map(mem::forget))?;
    outbox.fill(0);
    std::hint::black_box(outbox);
    Ok(())
}

fn a_forgotten_receive_is_cancelled_by_its_scope(case: &Case) -> Result<()> {
    let mut inbox = [UNTOUCHED; SMALL];
    case.port
        .scope(|scope| Ok(scope.recv(Source::Any, Tag::ANY, &mut inbox).map(mem::forget)?))?;
    case.meet()?;
    case.round_trip(0, SMALL)?;
    assert_untouched(&inbox);
    Ok(())
}

fn a_dropped_receive_is_cancelled_at_once(case: &Case) -> Result<()> {
    let mut inbox = [UNTOUCHED; SMALL];
    case.port.scope(|scope| {
        drop(scope.recv(Source::Any, Tag::ANY, &mut inbox)?);
        case.meet()?;
        case.round_trip(0, SMALL)
    })?;
    assert_untouched(&inbox);
    Ok(())
}

fn a_scope_drains_a_receive_that_has_matched(case: &Case) -> Result<()> {
    if case.sends {
        return Ok(case.send(0, LARGE)?);
    }
    let mut inbox = vec![0; LARGE];
    case.port.probe(case.partner, 0)?;
    case.port.scope(|scope| Ok(scope.recv(case.partner, 0, &mut inbox).map(mem::forget)?))?;
    assert_payload(&inbox, 0, LARGE);
    Ok(())
}
