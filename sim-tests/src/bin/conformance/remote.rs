//! Puts and gets, and what regions refuse.

use std::{mem, thread};

use anyhow::Result;
use fastrand::Rng;
use verve::{Atomic, Cause, Error, Key, Place, Rights, Vpid};

use crate::case::*;

cases![
    random_operations_on_allocated_memory_agree_with_an_oracle,
    random_operations_on_exposed_memory_agree_with_an_oracle,
    a_process_reaches_its_own_regions,
    allocated_memory_needs_nothing_of_its_owner,
    a_message_sees_the_puts_that_are_complete,
    a_region_counts_the_operations_that_finish,
    a_refused_operation_touches_nothing_and_breaks_nothing,
    a_closed_region_is_never_written,
    a_scope_finishes_remote_operations_however_it_ends,
    regions_outnumber_the_cards_table,
];

const REGION: usize = 70_001;
/// The guard bytes around exposed memory and local buffers. It is odd, so nothing is aligned.
const MARGIN: usize = 61;

/// Memory of which only the middle is exposed.
struct Guarded(Vec<u8>);

impl Guarded {
    fn new(bytes: &[u8]) -> Self {
        Self([&[UNTOUCHED; MARGIN], bytes, &[UNTOUCHED; MARGIN]].concat())
    }

    #[track_caller]
    fn into_checked(mut self) -> Vec<u8> {
        assert_untouched(&self.0[..MARGIN]);
        assert_untouched(&self.0[self.0.len() - MARGIN..]);
        self.as_mut().into()
    }
}

impl AsMut<[u8]> for Guarded {
    fn as_mut(&mut self) -> &mut [u8] {
        let end = self.0.len() - MARGIN;
        &mut self.0[MARGIN..end]
    }
}

enum Step {
    Put { offset: usize, bytes: Vec<u8> },
    Get { offset: usize, expected: Vec<u8> },
    Add { offset: usize, operand: u64, old: u64 },
}

/// Random steps, each with the result that it has on a plain copy of the region.
struct Oracle {
    rng: Rng,
    memory: Vec<u8>,
    /// The offset of the first aligned word.
    first_word: usize,
}

impl Oracle {
    const BATCHES: usize = 12;

    fn new(initiator: Vpid, first_word: usize) -> Self {
        Self { rng: Rng::with_seed(initiator.0.into()), memory: payload(0, REGION), first_word }
    }

    fn batch(&mut self) -> Vec<Step> {
        (0..25).map(|_| self.step()).collect()
    }

    fn step(&mut self) -> Step {
        let length = self.rng.usize(..=REGION) >> self.rng.u32(..17);
        // Short ranges crowd at both ends, so that they overlap and meet the guard bytes.
        let distance = self.rng.usize(..=REGION - length) >> self.rng.u32(..17);
        let offset = if self.rng.bool() { distance } else { REGION - length - distance };
        match self.rng.u8(..5) {
            0 | 1 => {
                let bytes = payload(self.rng.u64(..), length);
                self.memory[offset..][..length].copy_from_slice(&bytes);
                Step::Put { offset, bytes }
            }
            2 | 3 => Step::Get { offset, expected: self.memory[offset..][..length].into() },
            _ => {
                let offset = self.first_word + offset.min(REGION - 16) / 8 * 8;
                let word = self.memory[offset..].first_chunk_mut().expect("the word is inside");
                let (old, operand) = (u64::from_ne_bytes(*word), self.rng.u64(..));
                *word = old.wrapping_add(operand).to_ne_bytes();
                Step::Add { offset, operand, old }
            }
        }
    }

    fn final_memory(mut self) -> Vec<u8> {
        (0..Self::BATCHES).for_each(|_| drop(self.batch()));
        self.memory
    }
}

/// Starts a whole batch at once, with a fence only where the promised order needs one.
fn perform(case: &Case, region: Place, steps: &[Step]) -> Result<()> {
    let buffer_for = |step: &Step| match step {
        Step::Get { expected, .. } => Guarded::new(&vec![0; expected.len()]),
        _ => Guarded::new(&[]),
    };
    let mut buffers: Vec<_> = steps.iter().map(buffer_for).collect();
    case.port.scope(|scope| {
        let (mut sums, mut previous) = (Vec::new(), &steps[0]);
        for (step, buffer) in steps.iter().zip(&mut buffers) {
            let alike = mem::discriminant(previous) == mem::discriminant(step);
            if !alike && !matches!(previous, Step::Put { .. }) {
                scope.fence(region.owner)?;
            }
            previous = step;
            let at = |&offset: &usize| region.at(offset as u64);
            match step {
                Step::Put { offset, bytes } => drop(scope.put(at(offset), bytes)?),
                Step::Get { offset, .. } => drop(scope.get(at(offset), buffer.as_mut())?),
                Step::Add { offset, operand, old } => {
                    sums.push((scope.atomic(at(offset), Atomic::Sum(*operand))?, *old));
                }
            }
        }
        for (sum, old) in sums {
            assert_eq!(sum.wait()?, old);
        }
        Ok(())
    })?;
    for (step, buffer) in steps.iter().zip(buffers) {
        if let Step::Get { offset, expected } = step {
            assert!(buffer.into_checked() == *expected, "{} bytes at {offset}", expected.len());
        }
    }
    Ok(())
}

/// Works on `region`, and returns what the partner's work must have left in this process's own.
fn consult_oracle(case: &Case, region: Place, first_word: usize) -> Result<Vec<u8>> {
    let mut oracle = Oracle::new(case.job.vpid(), first_word);
    (0..Oracle::BATCHES).try_for_each(|_| perform(case, region, &oracle.batch()))?;
    case.job.flush(region.owner)?;
    case.meet()?;
    Ok(Oracle::new(region.owner, first_word).final_memory())
}

fn random_operations_on_allocated_memory_agree_with_an_oracle(case: &Case) -> Result<()> {
    let region = case.job.allocate(REGION, Rights::READ_WRITE)?;
    assert_eq!(contents(&region), [0; REGION]);
    region.write(0, &payload(0, REGION));
    let expected = consult_oracle(case, case.swap_keys(region.key())?, 0)?;
    assert!(contents(&region) == expected);
    Ok(())
}

fn random_operations_on_exposed_memory_agree_with_an_oracle(case: &Case) -> Result<()> {
    let mut memory = Guarded::new(&payload(0, REGION));
    let first_word = memory.as_mut().as_ptr().align_offset(8);
    let region = case.job.expose(memory, Rights::READ_WRITE)?;
    let expected = consult_oracle(case, case.swap_keys(region.key())?, first_word)?;
    assert!(region.close().into_checked() == expected);
    Ok(())
}

fn a_process_reaches_its_own_regions(case: &Case) -> Result<()> {
    let region = case.job.expose(payload(0, REGION), Rights::READ_WRITE)?;
    let expected = consult_oracle(case, region.place(), 0)?;
    assert!(region.close() == expected);
    Ok(())
}

/// From giving out its key until the last put shows, the owner makes no progress.
fn allocated_memory_needs_nothing_of_its_owner(case: &Case) -> Result<()> {
    let region = case.job.allocate(LARGE + 8, Rights::READ_WRITE)?;
    region.write(8, &payload(0, LARGE));
    let theirs = case.swap_keys(region.key())?;
    if case.sends {
        let mut buffer = vec![0; LARGE];
        thread::sleep(PAUSE);
        case.job.get(theirs.at(8), &mut buffer)?;
        assert_payload(&buffer, 0, LARGE);
        case.job.put(theirs.at(8), &payload(1, LARGE))?;
        assert_eq!(case.job.atomic(theirs, Atomic::Swap(1u64))?, 0);
    } else {
        let mut flag = [0; 8];
        while flag == [0; 8] {
            thread::sleep(PAUSE / 10);
            region.read(0, &mut flag);
        }
        assert_payload(&contents(&region)[8..], 1, LARGE);
    }
    Ok(case.meet()?)
}

fn a_message_sees_the_puts_that_are_complete(case: &Case) -> Result<()> {
    let region = case.job.expose(vec![0; LARGE], Rights::WRITE)?;
    let theirs = case.swap_keys(region.key())?;
    for (length, seed) in SIZES.into_iter().zip(0..) {
        case.job.put(theirs, &payload(seed, length))?;
        case.meet()?;
        assert_payload(&contents(&region)[..length], seed, length);
        case.meet()?;
    }
    Ok(())
}

/// No message tells the owner anything: only the count wakes it.
fn a_region_counts_the_operations_that_finish(case: &Case) -> Result<()> {
    let rights = Rights::READ_WRITE.counted();
    let allocated = case.job.allocate(LARGE, rights)?;
    let exposed = case.job.expose(vec![0; LARGE], rights)?;
    assert_eq!((allocated.count()?, exposed.count()?), (0, 0));
    let places = [case.swap_keys(allocated.key())?, case.swap_keys(exposed.key())?];
    if case.sends {
        for theirs in places {
            thread::sleep(PAUSE);
            case.job.get(theirs, &mut vec![0; LARGE])?;
            case.job.atomic(theirs, Atomic::Sum(1u32))?;
            assert_failed(
                case.job.put(theirs.at(LARGE as u64), &[0]),
                case.partner,
                Cause::OutOfRange,
            );
            case.job.put_sync(theirs, &payload(0, LARGE))?;
        }
    } else {
        allocated.wait_for_count(3)?;
        assert_payload(&contents(&allocated), 0, LARGE);
        exposed.wait_for_count(3)?;
        assert_payload(&contents(&exposed), 0, LARGE);
    }
    case.meet()?;
    let expected = if case.sends { 0 } else { 3 };
    assert_eq!((allocated.count()?, exposed.count()?), (expected, expected));
    Ok(())
}

fn a_refused_operation_touches_nothing_and_breaks_nothing(case: &Case) -> Result<()> {
    const SIZE: usize = 10_000;
    for rights in [Rights::READ, Rights::WRITE, Rights::READ_WRITE] {
        let allocated = case.job.allocate(SIZE, rights)?;
        allocated.write(0, &[UNTOUCHED; SIZE]);
        let exposed = case.job.expose(vec![UNTOUCHED; SIZE], rights)?;
        for key in [allocated.key(), exposed.key()] {
            attempt_the_forbidden(case, case.swap_keys(key)?, rights, SIZE as u64)?;
        }
        case.meet()?;
        assert_untouched(&contents(&allocated));
        assert_untouched(&exposed.close());
    }
    let nobody = Place::new(Vpid(u32::MAX), Key(0));
    assert!(matches!(case.job.put(nobody, &[]), Err(Error::BadVpid { .. })));
    Ok(())
}

fn attempt_the_forbidden(case: &Case, region: Place, rights: Rights, size: u64) -> Result<()> {
    let job = case.job;
    let put = |to, length| job.put(to, &vec![0; length]);
    let get = |from, length| {
        let mut buffer = vec![0; length];
        job.get(from, &mut buffer).inspect_err(|_| assert_eq!(buffer, vec![0; length]))
    };
    let swap = |word| job.atomic(word, Atomic::Swap(0u64)).map(drop);
    let refused = |result, cause| assert_failed(result, case.partner, cause);

    if rights == Rights::READ_WRITE {
        for (offset, length) in [(size, 1), (size - 7, 8), (1, size), (1 << 40, 1), (u64::MAX, 2)] {
            refused(put(region.at(offset), length as usize), Cause::OutOfRange);
            refused(get(region.at(offset), length as usize), Cause::OutOfRange);
        }
        refused(swap(region.at(size)), Cause::OutOfRange);
        refused(swap(region.at(4)), Cause::OutOfRange);
        for wrong in [!region.key.0, region.key.0 ^ 1 << 63, region.key.0 ^ 0xf0f0_f0f0_f0f0] {
            let wrong = Place::new(region.owner, Key(wrong));
            refused(put(wrong, SMALL), Cause::NoRegion);
            refused(get(wrong, SMALL), Cause::NoRegion);
            refused(swap(wrong), Cause::NoRegion);
        }
    } else {
        refused(swap(region), Cause::NoRights);
    }
    if rights == Rights::WRITE {
        refused(get(region, SMALL), Cause::NoRights);
        job.put_sync(region.at(size - 1), &[UNTOUCHED])?;
    } else {
        assert_eq!(job.atomic(region, Atomic::<u32>::Read)?, u32::from_ne_bytes([UNTOUCHED; 4]));
        get(region.at(size), 0)?;
    }
    if rights == Rights::READ {
        refused(put(region, SMALL), Cause::NoRights);
    }
    Ok(())
}

/// The owner closes in the midst of a stream of puts, and opens the same memory under a new key.
fn a_closed_region_is_never_written(case: &Case) -> Result<()> {
    let rights = Rights::WRITE.counted();
    let allocated = case.job.allocate(REGION, rights)?;
    let exposed = case.job.expose(vec![0; REGION], rights)?;
    let places = [case.swap_keys(allocated.key())?, case.swap_keys(exposed.key())?];
    if case.sends {
        let bytes = payload(0, REGION);
        for theirs in places {
            let refusal = (0..).find_map(|_| case.job.put(theirs, &bytes).err());
            assert_failed::<()>(Err(refusal.expect("it ends")), case.partner, Cause::NoRegion);
        }
        case.meet()?;
        for theirs in places {
            assert_failed(case.job.put(theirs, &bytes), case.partner, Cause::NoRegion);
        }
        return Ok(case.meet()?);
    }
    allocated.wait_for_count(2)?;
    drop(allocated);
    exposed.wait_for_count(2)?;
    let mut memory = exposed.close();
    memory.fill(UNTOUCHED);
    let successors = (case.job.expose(memory, rights)?, case.job.allocate(REGION, rights)?);
    case.meet()?;
    case.meet()?;
    assert_untouched(&successors.0.close());
    assert_eq!(contents(&successors.1), [0; REGION]);
    Ok(())
}

fn a_scope_finishes_remote_operations_however_it_ends(case: &Case) -> Result<()> {
    let region =
        case.job.expose([payload(0, LARGE), vec![0; LARGE]].concat(), Rights::READ_WRITE)?;
    let theirs = case.swap_keys(region.key())?;
    let (mut outbox, mut inbox) = (payload(1, LARGE), vec![0; LARGE]);
    let early = case.port.scope(|scope| {
        scope.put(theirs.at(LARGE as u64), &outbox)?;
        mem::forget(scope.get(theirs, &mut inbox)?);
        case.job.flush(Vpid(u32::MAX))
    });
    assert!(matches!(early, Err(Error::BadVpid { .. })));
    outbox.fill(0);
    assert_payload(&inbox, 0, LARGE);

    let unobserved = case.port.scope(|scope| scope.put(theirs.at(1 << 20), &outbox).map(drop));
    assert_failed(unobserved, case.partner, Cause::OutOfRange);
    case.job.flush(case.partner)?;
    case.meet()?;
    assert_payload(&region.close()[LARGE..], 1, LARGE);
    Ok(())
}

fn regions_outnumber_the_cards_table(case: &Case) -> Result<()> {
    let open = |_| case.job.expose([0; SMALL], Rights::WRITE);
    let regions = (0..270).map(open).collect::<verve::Result<Vec<_>>>()?;
    let keys: Vec<_> = regions.iter().flat_map(|region| region.key().0.to_le_bytes()).collect();
    let (mut theirs, bytes) = (vec![0; keys.len()], payload(0, regions.len() * SMALL));
    case.port.scope(|scope| {
        scope.send(case.partner, 0, &keys)?;
        let theirs = scope.recv(case.partner, 0, &mut theirs)?.wait()?;
        for (&key, bytes) in theirs.bytes().as_chunks().0.iter().zip(bytes.chunks(SMALL)) {
            scope.put(Place::new(case.partner, Key(u64::from_le_bytes(key))), bytes)?;
        }
        scope.flush(case.partner)?.wait()
    })?;
    case.meet()?;
    assert_eq!(Vec::from_iter(regions.into_iter().flat_map(|region| region.close())), bytes);
    Ok(())
}
