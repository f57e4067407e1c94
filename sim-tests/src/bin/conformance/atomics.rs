//! Atomics compute the right value, once each.

use std::fmt::Debug;

use anyhow::Result;
use verve::{Atomic, Key, Place, Rights, Vpid, Word};

use crate::case::*;

cases![
    every_atomic_computes_what_plain_arithmetic_does,
    atomics_from_every_rank_take_effect_once_each,
    compare_and_swap_makes_a_lock,
];

/// Checks every operation on every pair of some awkward values of a type, at `$word`.
macro_rules! check_arithmetic {
    ($case:expr, $word:expr, $type:ty) => {
        let values: [$type; 4] = [0, 3, <$type>::MAX / 2, !6];
        for (old, new) in values.into_iter().flat_map(|old| values.map(|new| (old, new))) {
            let results = [
                (Atomic::Read, old),
                (Atomic::Swap(new), new),
                (Atomic::CompareSwap { expected: old, new }, new),
                (Atomic::CompareSwap { expected: old ^ (1 as $type).rotate_right(1), new }, old),
                (Atomic::Sum(new), old.wrapping_add(new)),
                (Atomic::Product(new), old.wrapping_mul(new)),
                (Atomic::Min(new), old.min(new)),
                (Atomic::Max(new), old.max(new)),
                (Atomic::BitAnd(new), old & new),
                (Atomic::BitOr(new), old | new),
                (Atomic::BitXor(new), old ^ new),
                (Atomic::LogicalAnd(new), (old != 0 && new != 0).into()),
                (Atomic::LogicalOr(new), (old != 0 || new != 0).into()),
                (Atomic::LogicalXor(new), ((old != 0) != (new != 0)).into()),
            ];
            check_results($case, $word, old, &results)?;
        }
        $case.job.atomic($word, Atomic::Swap(<$type>::from_ne_bytes([UNTOUCHED; _])))?;
    };
}

/// Applies each operation to `old`. All start at once, so this relies on their order.
fn check_results<W>(case: &Case, word: Place, old: W, results: &[(Atomic<W>, W)]) -> Result<()>
where
    W: Word + PartialEq + Debug,
{
    Ok(case.port.scope(|scope| {
        scope.atomic(word, Atomic::Swap(old))?;
        let start = |&(atomic, _): &(Atomic<W>, W)| {
            Ok((scope.atomic(word, atomic)?, scope.atomic(word, Atomic::Swap(old))?))
        };
        let started = results.iter().map(start).collect::<verve::Result<Vec<_>>>()?;
        for ((before, after), (atomic, new)) in started.into_iter().zip(results) {
            assert_eq!((before.wait()?, after.wait()?), (old, *new), "{atomic:?} on {old:?}");
        }
        Ok(())
    })?)
}

fn every_atomic_computes_what_plain_arithmetic_does(case: &Case) -> Result<()> {
    let allocated = case.job.allocate(32, Rights::READ_WRITE)?;
    allocated.write(0, &[UNTOUCHED; 32]);
    let exposed = case.job.expose(vec![UNTOUCHED; 32], Rights::READ_WRITE)?;
    let theirs = case.swap_keys(if case.sends { allocated.key() } else { exposed.key() })?;
    check_arithmetic!(case, theirs.at(8), u32);
    check_arithmetic!(case, theirs.at(12), i32);
    check_arithmetic!(case, theirs.at(8), u64);
    check_arithmetic!(case, theirs.at(16), i64);
    case.meet()?;
    assert_untouched(&contents(&allocated));
    assert_untouched(&exposed.close());
    Ok(())
}

/// The start of the first rank's region, to which every rank passes its own key.
fn first_ranks(case: &Case, own: Key) -> Result<Place> {
    let mut key = own.0.to_le_bytes();
    if case.job.vpid() == Vpid(0) {
        case.job.vpids().try_for_each(|to| case.port.send(to, 0, &key))?;
    }
    case.port.recv(Vpid(0), 0, &mut key)?;
    Ok(Place::new(Vpid(0), Key(u64::from_le_bytes(key))))
}

/// The owner, its neighbours and the ranks of other nodes all draw tickets from one counter.
fn atomics_from_every_rank_take_effect_once_each(case: &Case) -> Result<()> {
    const EACH: usize = 300;
    let job = case.job;
    let allocated = job.allocate(8, Rights::READ_WRITE)?;
    let exposed = job.expose(vec![0; 8], Rights::READ_WRITE)?;
    for key in [allocated.key(), exposed.key()] {
        let counter = first_ranks(case, key)?;
        job.barrier()?;
        let tickets: Vec<u64> = case.port.scope(|scope| {
            let draws = (0..EACH).map(|_| scope.atomic(counter, Atomic::Sum(1)));
            draws.collect::<verve::Result<Vec<_>>>()?.into_iter().map(|draw| draw.wait()).collect()
        })?;
        assert!(tickets.is_sorted(), "one rank's atomics overtook each other");

        let outbox: Vec<_> = tickets.into_iter().flat_map(u64::to_le_bytes).collect();
        let mut all = vec![0; job.size() * outbox.len()];
        case.port.scope(|scope| {
            job.vpids().try_for_each(|to| scope.send(to, 1, &outbox).map(drop))?;
            let mut parts = job.vpids().zip(all.chunks_mut(outbox.len()));
            parts.try_for_each(|(from, part)| case.port.recv(from, 1, part).map(drop))
        })?;
        let mut all = Vec::from_iter(all.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        all.sort_unstable();
        assert!(all.into_iter().eq(0..(job.size() * EACH) as u64), "a ticket is missing or double");
        assert_eq!(job.atomic(counter, Atomic::<u64>::Read)?, (job.size() * EACH) as u64);
    }
    Ok(job.barrier()?)
}

/// The lock guards a count that is changed with a plain get and put.
fn compare_and_swap_makes_a_lock(case: &Case) -> Result<()> {
    const EACH: u8 = 5;
    let job = case.job;
    let region = job.allocate(8, Rights::READ_WRITE)?;
    let lock = first_ranks(case, region.key())?;
    let mut count = [0; 4];
    for _ in 0..EACH {
        while job.atomic(lock, Atomic::CompareSwap { expected: 0, new: 1u32 })? != 0 {}
        job.get(lock.at(4), &mut count)?;
        job.put(lock.at(4), &(u32::from_le_bytes(count) + 1).to_le_bytes())?;
        assert_eq!(job.atomic(lock, Atomic::Swap(0u32))?, 1);
    }
    job.barrier()?;
    job.get(lock.at(4), &mut count)?;
    assert_eq!(u32::from_le_bytes(count) as usize, job.size() * usize::from(EACH));
    Ok(job.barrier()?)
}
