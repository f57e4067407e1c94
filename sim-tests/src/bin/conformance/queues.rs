//! Queues and their slots. A job has few queues, so no case takes more than one.

use std::thread;

use anyhow::Result;
use verve::{Cause, Error, QueueSender, Vpid, raw};

use crate::case::*;

cases![
    a_queue_carries_every_length_up_to_its_slot_size,
    a_queue_hears_everyone_in_their_own_order,
    a_full_queue_holds_back_only_its_own_messages,
    oversized_slots_and_messages_are_named,
    messages_wait_for_their_queue_to_open,
];

/// The ring is tiny, so it wraps many times. The first message finds the receiver asleep.
fn a_queue_carries_every_length_up_to_its_slot_size(case: &Case) -> Result<()> {
    let (queue, largest) = (case.job.queue()?, case.job.max_slot_size());
    let mut receiver = queue.receiver(3, largest)?;
    assert_eq!(receiver.poll()?, None);
    let start = case.job.now();
    assert_eq!(receiver.poll_for(PAUSE)?, None);
    assert!(case.job.now() - start >= PAUSE, "a time-out goes by the job's clock");
    case.meet()?;

    let mut lengths = (0..70).chain((70..largest).step_by(97)).chain([largest]);
    if case.sends {
        thread::sleep(PAUSE);
        let mut sender = queue.sender(case.partner)?;
        lengths.try_for_each(|length| sender.send(&payload(length as u64, length)))?;
        return Ok(sender.flush()?);
    }
    for length in lengths {
        let message = receiver.wait()?;
        assert_eq!(message.source, case.partner);
        assert_payload(message.bytes, length as u64, length);
    }
    assert_eq!(receiver.poll()?, None);
    Ok(())
}

/// Senders are dropped unflushed, which must lose nothing.
fn a_queue_hears_everyone_in_their_own_order(case: &Case) -> Result<()> {
    const EACH: u8 = 40;
    let (job, queue) = (case.job, case.job.queue()?);
    let mut receiver = queue.receiver(8, 2)?;
    job.barrier()?;

    thread::scope(|scope| {
        let sending = scope.spawn(|| {
            let mut sender = queue.sender(Vpid(0))?;
            (0..EACH).try_for_each(|number| sender.send(&[job.vpid().0 as u8, number]))
        });
        let mut next = vec![0; job.size()];
        while job.vpid() == Vpid(0) && next.iter().any(|&number| number < EACH) {
            if let Some(message) = receiver.poll()? {
                let number = &mut next[message.source.index()];
                assert_eq!(message.bytes, [message.source.0 as u8, *number]);
                *number += 1;
            }
        }
        Ok(sending.join().expect("the sender failed")?)
    })
}

/// Sends until there is no room even after a pause, and returns how many went.
pub fn fill(sender: &mut QueueSender) -> Result<u64> {
    sender.send(&payload(0, SMALL))?;
    let mut sent = 1;
    loop {
        let before = sent;
        while sender.try_send(&payload(sent, SMALL))? {
            sent += 1;
            assert!(sent < 100_000, "a full queue never holds its sender back");
        }
        if sent == before {
            return Ok(sent);
        }
        thread::sleep(PAUSE);
    }
}

fn a_full_queue_holds_back_only_its_own_messages(case: &Case) -> Result<()> {
    const SLOTS: usize = 4;
    let queue = case.job.queue()?;
    let mut receiver = queue.receiver(SLOTS, SMALL)?;
    let mut sender = queue.sender(case.partner)?;
    case.meet()?;

    let sent = fill(&mut sender)?;
    assert!(sent >= SLOTS as u64);
    SIZES.into_iter().try_for_each(|length| case.round_trip(0, length))?;
    let mut to_self = queue.sender(case.job.vpid())?;
    assert!(to_self.try_send(&[])?);

    case.port.send(case.partner, 1, &sent.to_le_bytes())?;
    let mut coming = [0; 8];
    case.port.recv(case.partner, 1, &mut coming)?;
    let mut seeds = 0..u64::from_le_bytes(coming);
    for _ in 0..=seeds.end {
        let message = receiver.wait()?;
        if message.source == case.partner {
            assert_payload(message.bytes, seeds.next().expect("too many messages"), SMALL);
        }
    }
    to_self.flush()?;
    Ok(sender.flush()?)
}

fn oversized_slots_and_messages_are_named(case: &Case) -> Result<()> {
    let (queue, largest) = (case.job.queue()?, case.job.max_slot_size());
    let mut sender = queue.sender(case.partner)?;
    for error in [queue.receiver(4, largest + 1).err(), sender.send(&vec![0; largest + 1]).err()] {
        let Some(Error::Endpoint(raw::Error::OversizedSlot { size, limit })) = error else {
            panic!("expected an oversized slot, got {error:?}");
        };
        assert_eq!((size, limit), (largest + 1, largest));
    }
    let no_slots = queue.receiver(0, SMALL);
    assert!(matches!(no_slots, Err(Error::Endpoint(raw::Error::BadSlotCount { .. }))));
    let mut receiver = queue.receiver(4, SMALL)?;
    assert!(matches!(queue.receiver(4, SMALL), Err(Error::Endpoint(raw::Error::QueueInUse(_)))));
    case.meet()?;

    let too_long = sender.send(&[0; MEDIUM]).and_then(|()| sender.flush());
    assert_failed(too_long, case.partner, Cause::MessageTooLong);
    sender.send(&payload(0, SMALL))?;
    assert_payload(receiver.wait()?.bytes, 0, SMALL);
    Ok(sender.flush()?)
}

fn messages_wait_for_their_queue_to_open(case: &Case) -> Result<()> {
    let queue = case.job.queue()?;
    let mut sender = queue.sender(case.partner)?;
    for (slot_size, seed) in [(SMALL, 0), (MEDIUM, 1)] {
        sender.send(&payload(seed, slot_size))?;
        case.round_trip(0, SMALL)?;
        thread::sleep(PAUSE);
        let mut receiver = queue.receiver(1, slot_size)?;
        assert_payload(receiver.wait()?.bytes, seed, slot_size);
        sender.flush()?;
        drop(receiver);
        case.meet()?;
    }
    Ok(())
}
