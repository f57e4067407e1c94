//! Atomics on arrays of 32- and 64-bit integers. Each word is atomic by itself.

#![allow(unsafe_code, reason = "old values are written to the application's buffer")]

use std::ptr;

use verve::raw::{self, Atomic, AtomicOp, Failure, Outcome, Place, Width};

use super::{
    Buffer, Endpoint, Sinks, Target, Transfer,
    completion::Fault,
    operation::{Held, Operation},
};
use crate::{
    error::{Errno, Result, require},
    info::ATOMIC_LIMIT,
    sys::*,
};

/// libfabric's three families of atomic call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Plain,
    Fetching,
    Comparing,
}

/// An operation that the card has, on a type that it has.
#[derive(Clone, Copy)]
pub struct Atomics {
    flavor: Flavor,
    op: AtomicOp,
    width: Width,
}

impl Atomics {
    pub fn new(flavor: Flavor, datatype: fi_datatype, op: fi_op) -> Result<Atomics> {
        let (width, signed) = match datatype {
            FI_INT32 => (Width::Bits32, true),
            FI_UINT32 => (Width::Bits32, false),
            FI_INT64 => (Width::Bits64, true),
            FI_UINT64 => (Width::Bits64, false),
            _ => return Err(Errno(FI_EOPNOTSUPP)),
        };
        require((flavor == Flavor::Comparing) == (op == FI_CSWAP), FI_EOPNOTSUPP)?;
        let op = match op {
            FI_MIN if signed => AtomicOp::MinSigned,
            FI_MIN => AtomicOp::MinUnsigned,
            FI_MAX if signed => AtomicOp::MaxSigned,
            FI_MAX => AtomicOp::MaxUnsigned,
            FI_SUM => AtomicOp::Sum,
            FI_PROD => AtomicOp::Product,
            FI_LOR => AtomicOp::LogicalOr,
            FI_LAND => AtomicOp::LogicalAnd,
            FI_LXOR => AtomicOp::LogicalXor,
            FI_BOR => AtomicOp::BitOr,
            FI_BAND => AtomicOp::BitAnd,
            FI_BXOR => AtomicOp::BitXor,
            FI_ATOMIC_READ if flavor == Flavor::Fetching => AtomicOp::Read,
            FI_ATOMIC_WRITE => AtomicOp::Swap,
            FI_CSWAP => AtomicOp::CompareSwap,
            _ => return Err(Errno(FI_EOPNOTSUPP)),
        };
        Ok(Atomics { flavor, op, width })
    }

    /// The bytes in a word.
    pub fn size(self) -> usize {
        self.width as usize
    }

    pub fn has_operand(self) -> bool {
        self.op != AtomicOp::Read
    }
}

/// The arrays of one call. Each has `count` words, or is empty if the call has no use for it.
pub struct Operands {
    pub atomics: Atomics,
    pub count: usize,
    pub values: Buffer,
    pub compares: Buffer,
    pub results: Buffer,
}

/// A call whose words are in flight. Each word's token holds its position in place of a context.
pub(super) struct Batch {
    context: usize,
    /// Where the old values go.
    results: Option<usize>,
    size: usize,
    pending: usize,
    failure: Option<Failure>,
}

impl Buffer {
    /// A word of an array, or zero if the array is empty.
    fn word(&self, index: usize, size: usize) -> u64 {
        // SAFETY: the pointer is not null, and the bytes are lent for at least the call.
        let bytes = unsafe { &*self.0 }.chunks_exact(size).nth(index).unwrap_or_default();
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        u64::from_le_bytes(word)
    }
}

impl Endpoint {
    pub fn atomic(
        &mut self,
        sinks: &mut Sinks,
        operands: Operands,
        target: Target,
        transfer: Transfer,
    ) -> Result {
        let Operands { atomics, count, values, compares, results } = operands;
        let Atomics { flavor, op, width } = atomics;
        require((1..=ATOMIC_LIMIT).contains(&count), FI_EMSGSIZE)?;
        require(transfer.data.is_none(), FI_EBADFLAGS)?;
        let fetches = flavor != Flavor::Plain;
        let direction = if fetches { FI_READ } else { FI_WRITE };
        let (_, operation, first) = self.start_access(target, transfer, direction)?;

        let (context, size) = (operation.context, atomics.size());
        let results = fetches.then(|| results.0.expose_provenance());
        let batch = Batch { context, results, size, pending: count, failure: None };
        let held = Some(self.held.insert(Held::Batch(batch)));
        for index in 0..count {
            let place =
                Place { offset: first.offset.saturating_add((index * size) as u64), ..first };
            let (operand, compare) = (values.word(index, size), compares.word(index, size));
            let word = Operation { context: index, held, ..operation };
            match self.engine.atomic(place, Atomic { op, width, operand, compare }, word.into()) {
                Ok(()) => self.in_flight += 1,
                Err(raw::Error::Failed(lost)) => {
                    self.complete_word(sinks, word, Outcome::Failed(lost))
                }
                // The words differ in nothing that the engine could refuse, so this is the first.
                Err(error) => return self.refuse(sinks, word, error),
            }
        }
        Ok(())
    }

    pub(super) fn complete_word(&mut self, sinks: &mut Sinks, word: Operation, outcome: Outcome) {
        let Some(Held::Batch(batch)) = word.held.map(|index| &mut self.held[index]) else {
            unreachable!("every word belongs to a batch")
        };
        match (outcome, batch.results) {
            (Outcome::Failed(failure), _) => batch.failure = batch.failure.or(Some(failure)),
            (Outcome::Fetched(old), Some(results)) => {
                let slot =
                    ptr::with_exposed_provenance_mut::<u8>(results + word.context * batch.size);
                // SAFETY: the results have a word for each position, and last until the call ends.
                unsafe { slot.copy_from(old.to_le_bytes().as_ptr(), batch.size) };
            }
            _ => {}
        }
        batch.pending -= 1;
        if batch.pending == 0 {
            let call = Operation { context: batch.context, ..word };
            match batch.failure {
                Some(failure) => self.abandon(sinks, call, Fault::Failed(failure)),
                None => {
                    self.release(call);
                    self.sends.succeed(sinks, call, call.entry());
                }
            }
        }
    }
}
