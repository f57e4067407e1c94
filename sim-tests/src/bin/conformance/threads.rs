//! Threads share a job.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use verve::{Source, Tag};

use crate::case::*;

cases![
    threads_exchange_side_by_side,
    a_sleeping_thread_blocks_no_other,
    no_wake_up_is_lost,
    competing_claims_get_each_message_once,
    a_long_wait_leaves_the_processor_free,
];

const THREADS: u64 = 4;

/// Runs `work` on several threads, each with its number.
fn in_parallel<T: Send>(work: impl Fn(u64) -> verve::Result<T> + Sync) -> verve::Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a thread failed")).collect()
    })
}

fn threads_exchange_side_by_side(case: &Case) -> Result<()> {
    in_parallel(|tag| {
        (0..20).try_for_each(|_| case.round_trip(tag, SMALL))?;
        SIZES.into_iter().try_for_each(|length| case.round_trip(tag, length))
    })?;
    Ok(())
}

/// The sleeper's message comes from its own process, so nothing outside can wake it.
fn a_sleeping_thread_blocks_no_other(case: &Case) -> Result<()> {
    let own = case.job.vpid();
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| case.port.recv(Source::Any, 1, &mut []).map(|m| m.source()));
        thread::sleep(PAUSE);
        SIZES.into_iter().try_for_each(|length| case.round_trip(0, length))?;
        thread::sleep(PAUSE);
        assert!(!sleeper.is_finished());
        case.port.send(own, 1, &[])?;
        assert_eq!(sleeper.join().expect("the sleeper failed")?, own);
        Ok(())
    })
}

/// Pauses of every magnitude catch waiters spinning, falling asleep and asleep.
fn no_wake_up_is_lost(case: &Case) -> Result<()> {
    in_parallel(|tag| {
        let mut rng = fastrand::Rng::with_seed(tag + THREADS * u64::from(case.sends));
        (0..50).try_for_each(|_| {
            thread::sleep(Duration::from_micros(rng.u64(..16_384) >> rng.u32(..12)));
            case.round_trip(tag, SMALL)
        })
    })?;
    Ok(())
}

fn competing_claims_get_each_message_once(case: &Case) -> Result<()> {
    const EACH: u64 = 25;
    let length = |tag: u64| if tag.is_multiple_of(25) { LARGE } else { 13 * tag as usize };
    if case.sends {
        return Ok((0..THREADS * EACH).try_for_each(|tag| case.send(tag, length(tag)))?);
    }
    let claim_one = |_| {
        let claim = case.port.claim(Source::Any, Tag::ANY)?;
        let header = claim.header();
        let mut buffer = vec![0; header.length];
        assert_payload(claim.recv(&mut buffer)?.bytes(), header.tag, length(header.tag));
        Ok(header.tag)
    };
    let claimed = in_parallel(|_| (0..EACH).map(claim_one).collect::<verve::Result<Vec<_>>>())?;
    assert!(claimed.iter().all(|tags| tags.is_sorted()));
    let mut tags = claimed.concat();
    tags.sort_unstable();
    assert_eq!(tags, Vec::from_iter(0..THREADS * EACH));
    Ok(())
}

fn a_long_wait_leaves_the_processor_free(case: &Case) -> Result<()> {
    let wait = 10 * PAUSE;
    if case.sends {
        thread::sleep(wait);
        return Ok(case.send(0, SMALL)?);
    }
    let start = clock_gettime(ClockId::ThreadCPUTime);
    case.expect(0, SMALL)?;
    let busy = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime) - start)?;
    assert!(busy < wait / 3, "waiting took {busy:?} of processor time");
    Ok(())
}
