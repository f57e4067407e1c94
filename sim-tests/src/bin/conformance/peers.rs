//! Peers that join late, stall, exit and die.

use std::str;

use anyhow::Result;
use verve::{Address, Capability, Cause};

use crate::case::*;
use crate::guest::{self, PARCELS, Role};
use crate::queues::fill;

cases![
    the_capability_says_where_everyone_really_is,
    a_stranger_needs_only_an_address,
    what_was_sent_arrives_after_its_sender_exits,
    a_process_that_never_drains_stalls_nobody_else,
    a_killed_peer_fails_what_depends_on_it_and_nothing_else,
];

fn the_capability_says_where_everyone_really_is(case: &Case) -> Result<()> {
    let (job, ours) = (case.job, case.job.capability());
    let mut buffer = [0; 4096];
    let text = format!("{ours} {}", job.address());
    case.port.send(case.partner, 0, text.as_bytes())?;
    let message = case.port.recv(case.partner, 0, &mut buffer)?;
    let (theirs, address) = str::from_utf8(message.bytes())?.split_once(' ').expect("two words");
    let (theirs, address): (Capability, Address) = (theirs.parse()?, address.parse()?);

    assert_eq!((theirs.vpid(), theirs.locations()), (case.partner, ours.locations()));
    let location = theirs.location();
    assert_eq!(address.node(), u32::from(location.node));
    assert!(address.context().is_none_or(|context| context == u16::from(location.context)));
    assert_eq!(job.add_peer(&address)?, case.partner);
    Ok(())
}

fn a_stranger_needs_only_an_address(case: &Case) -> Result<()> {
    if !case.sends {
        assert!(guest::start(case, Role::Echo)?.wait()?.success());
        return Ok(());
    }
    let (guest, address) = guest::welcome(case)?;
    assert!(guest.index() >= case.job.size());
    assert_eq!(case.job.add_peer(&address)?, guest);
    assert_eq!(case.job.route(guest)?, case.job.route(case.partner)?);
    case.first_port.send(guest, 0, &payload(0, LARGE))?;
    assert_payload(case.first_port.recv(guest, 0, &mut vec![0; LARGE])?.bytes(), 0, LARGE);
    Ok(())
}

fn what_was_sent_arrives_after_its_sender_exits(case: &Case) -> Result<()> {
    if !case.sends {
        assert!(guest::start(case, Role::Courier)?.wait()?.success());
        return Ok(case.meet()?);
    }
    let (guest, _) = guest::welcome(case)?;
    case.meet()?;
    assert_failed(case.first_port.probe(guest, PARCELS), guest, Cause::PeerGone);
    for tag in 0..PARCELS {
        assert_payload(case.first_port.recv(guest, tag, &mut [0; MEDIUM])?.bytes(), tag, MEDIUM);
    }
    Ok(())
}

/// The guest shares the partner's card. Its queue and its rings overflow, while the partner, which is
/// also another destination of the same sender, goes on at full size.
fn a_process_that_never_drains_stalls_nobody_else(case: &Case) -> Result<()> {
    let carry_on = || SIZES.into_iter().try_for_each(|length| case.round_trip(0, length));
    if !case.sends {
        let mut guest = guest::start(case, Role::Idle)?;
        carry_on()?;
        case.meet()?;
        guest.kill()?;
        return Ok(guest.wait().map(drop)?);
    }
    let (guest, _) = guest::welcome(case)?;
    let mut sender = case.first_queue.sender(guest)?;
    fill(&mut sender)?;
    let bytes = payload(0, MEDIUM);
    let flood = case.first_port.scope(|scope| {
        (0..5_000).try_for_each(|_| scope.send(guest, 0, &bytes).map(drop))?;
        let last = scope.send(guest, 0, &bytes)?;
        carry_on()?;
        assert!(!last.test(), "the flood did not fill the guest's rings");
        case.meet()
    });
    assert_failed(flood, guest, Cause::PeerGone);
    assert_failed(sender.flush(), guest, Cause::PeerGone);
    Ok(())
}

fn a_killed_peer_fails_what_depends_on_it_and_nothing_else(case: &Case) -> Result<()> {
    if !case.sends {
        let mut guest = guest::start(case, Role::Idle)?;
        case.meet()?;
        guest.kill()?;
        guest.wait()?;
        return Ok(case.round_trip(0, LARGE)?);
    }
    let (guest, address) = guest::welcome(case)?;
    let (port, large, mut inbox) = (case.first_port, payload(0, LARGE), [UNTOUCHED; SMALL]);
    port.scope(|scope| {
        let incoming = scope.recv(guest, 0, &mut inbox)?;
        let sends = [scope.send(guest, 0, &large)?, scope.send_sync(guest, 0, &[])?];
        assert!(!incoming.test_for(PAUSE), "a peer that is only idle was taken for dead");
        case.meet()?;
        let error = incoming.wait().expect_err("the guest sent nothing").error;
        let name = format!("process {} on node {}", address.process(), address.node());
        assert!(error.to_string().contains(&name), "{error}");
        assert_failed::<()>(Err(error), guest, Cause::PeerGone);
        sends.into_iter().for_each(|send| assert_failed(send.wait(), guest, Cause::PeerGone));
        Ok(())
    })?;
    assert_untouched(&inbox);
    assert_failed(port.send(guest, 0, &[]), guest, Cause::PeerGone);
    assert_failed(port.recv(guest, 0, &mut []), guest, Cause::PeerGone);
    Ok(case.round_trip(0, LARGE)?)
}
