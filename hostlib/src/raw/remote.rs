//! What callers name remote memory with.

pub use verve_driver::Rights;
pub use verve_spec::remote::AtomicOp;

use super::Peer;

/// Names one opening of a region, to its endpoint and to that endpoint's peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u64);

/// A byte in a peer's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Whose region it is.
    pub peer: Peer,
    /// The region.
    pub key: Key,
    /// The distance from the region's start.
    pub offset: u64,
}

/// When a put is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Once the target has accepted it, and its source may be reused.
    Local,
    /// Once its bytes are in the target's memory.
    Remote,
}

/// The size of the word that an atomic works on, which is aligned to that size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Four bytes. Only the low halves of the operands count, and the old value's high half is zero.
    Bits32 = 4,
    /// Eight bytes.
    Bits64 = 8,
}

/// An operation on one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    /// What to store.
    pub op: AtomicOp,
    /// The word's size.
    pub width: Width,
    /// The other operand, beside the word's old value.
    pub operand: u64,
    /// What [`AtomicOp::CompareSwap`] compares with.
    pub compare: u64,
}
