//! Memory that peers and cards may read and write at any moment.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::span::Span;

/// A region's bytes. They are only ever copied or changed atomically, never borrowed.
#[derive(Debug)]
pub(crate) struct Exposed(*mut [u8]);

// SAFETY: whoever makes one vouches for its bytes on any thread.
unsafe impl Send for Exposed {}

impl Exposed {
    /// # Safety
    ///
    /// The bytes stay readable for as long as this lives, and writable if it is written through.
    pub(crate) unsafe fn new(bytes: *mut [u8]) -> Exposed {
        Exposed(bytes)
    }

    pub(crate) fn span(&self) -> Span<'_> {
        // SAFETY: the span borrows `self`.
        unsafe { Span::new(self.0) }
    }

    pub(crate) fn contains(&self, offset: u64, length: u64) -> bool {
        offset.checked_add(length).is_some_and(|end| end <= self.0.len() as u64)
    }

    pub(crate) fn is_aligned(&self, offset: u64, width: usize) -> bool {
        self.0.addr().wrapping_add(offset as usize).is_multiple_of(width)
    }

    fn at(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(self.contains(offset, length as u64), "access outside a region");
        self.0.cast::<u8>().wrapping_add(offset as usize)
    }

    pub(crate) fn write(&self, offset: u64, bytes: Span<'_>) {
        // SAFETY: the range is inside. It may overlap the source, in a put to the endpoint itself.
        unsafe { ptr::copy(bytes.start(), self.at(offset, bytes.len()), bytes.len()) }
    }

    /// Replaces the aligned word of 4 or 8 bytes at `offset` atomically, and gives its old value.
    /// A word that stays the same is not written, so it may be in read-only memory.
    pub(crate) fn update(&self, offset: u64, width: usize, new: impl Fn(u64) -> u64) -> u64 {
        assert!(matches!(width, 4 | 8) && self.is_aligned(offset, width), "a word is aligned");
        let word = self.at(offset, width);
        let changed = |old: u64| Some(new(old)).filter(|&new| new != old);
        if width == 4 {
            // SAFETY: the word is inside and aligned.
            let word = unsafe { AtomicU32::from_ptr(word.cast()) };
            let changed = |old: u32| changed(old.into()).map(|new| new as u32);
            word.fetch_update(SeqCst, SeqCst, changed).unwrap_or_else(|old| old).into()
        } else {
            // SAFETY: as above.
            let word = unsafe { AtomicU64::from_ptr(word.cast()) };
            word.fetch_update(SeqCst, SeqCst, changed).unwrap_or_else(|old| old)
        }
    }
}
