//! Atomic operations, typed by their word.

use crate::raw::{self, AtomicOp, Width};

/// What to store in a word, given its old value.
///
/// Atomics on one word are atomic against each other, from any node and from the word's owner. They
/// are not atomic against puts, or against [`Region::write`](crate::Region::write).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic<W> {
    /// Nothing.
    Read,
    /// This value.
    Swap(W),
    /// `new` if the old value is `expected`, and otherwise nothing.
    CompareSwap {
        /// What the word must hold.
        expected: W,
        /// What it then gets.
        new: W,
    },
    /// The sum, wrapping.
    Sum(W),
    /// The product, wrapping.
    Product(W),
    /// The lesser.
    Min(W),
    /// The greater.
    Max(W),
    /// The bits that both have.
    BitAnd(W),
    /// The bits that either has.
    BitOr(W),
    /// The bits that just one has.
    BitXor(W),
    /// One if neither is zero, else zero.
    LogicalAnd(W),
    /// One if either is not zero, else zero.
    LogicalOr(W),
    /// One if just one is zero, else zero.
    LogicalXor(W),
}

impl<W: Word> From<Atomic<W>> for raw::Atomic {
    fn from(atomic: Atomic<W>) -> Self {
        let zero = W::from_bits(0);
        let (op, operand, compare) = match atomic {
            Atomic::Read => (AtomicOp::Read, zero, zero),
            Atomic::Swap(value) => (AtomicOp::Swap, value, zero),
            Atomic::CompareSwap { expected, new } => (AtomicOp::CompareSwap, new, expected),
            Atomic::Sum(value) => (AtomicOp::Sum, value, zero),
            Atomic::Product(value) => (AtomicOp::Product, value, zero),
            Atomic::Min(value) if W::SIGNED => (AtomicOp::MinSigned, value, zero),
            Atomic::Min(value) => (AtomicOp::MinUnsigned, value, zero),
            Atomic::Max(value) if W::SIGNED => (AtomicOp::MaxSigned, value, zero),
            Atomic::Max(value) => (AtomicOp::MaxUnsigned, value, zero),
            Atomic::BitAnd(value) => (AtomicOp::BitAnd, value, zero),
            Atomic::BitOr(value) => (AtomicOp::BitOr, value, zero),
            Atomic::BitXor(value) => (AtomicOp::BitXor, value, zero),
            Atomic::LogicalAnd(value) => (AtomicOp::LogicalAnd, value, zero),
            Atomic::LogicalOr(value) => (AtomicOp::LogicalOr, value, zero),
            Atomic::LogicalXor(value) => (AtomicOp::LogicalXor, value, zero),
        };
        Self { op, width: W::WIDTH, operand: operand.to_bits(), compare: compare.to_bits() }
    }
}

/// An integer that atomics work on: `u32`, `i32`, `u64` or `i64`.
pub trait Word: Copy + sealed::Bits {}

pub(super) mod sealed {
    pub trait Bits {
        const WIDTH: super::Width;
        const SIGNED: bool;
        fn from_bits(bits: u64) -> Self;
        fn to_bits(self) -> u64;
    }
}

macro_rules! words {
    ($($word:ty: $width:ident),+) => {$(
        impl Word for $word {}

        impl sealed::Bits for $word {
            const WIDTH: Width = Width::$width;
            const SIGNED: bool = <$word>::MIN != 0;

            fn from_bits(bits: u64) -> Self {
                bits as Self
            }

            fn to_bits(self) -> u64 {
                self as u64
            }
        }
    )+};
}

words!(u32: Bits32, i32: Bits32, u64: Bits64, i64: Bits64);
