//! A BAR, mapped uncached into this process.

#![allow(unsafe_code)]

use std::fs::File;
use std::marker::PhantomData;
use std::sync::atomic::{Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use tock_registers::UIntLike;
use tock_registers::interfaces::{Readable, Writeable};

use crate::Result;
use crate::error::Action;

pub struct MappedBar(MmapRaw);

impl MappedBar {
    pub fn new(device: &File, offset: u64, bytes: u64) -> Result<Self> {
        let pages = MmapOptions::new().offset(offset).len(bytes as usize).map_raw(device);
        pages.map(Self).to("map a BAR of the card")
    }

    /// The word at `offset`, which must be aligned and inside the BAR.
    #[inline]
    pub fn word<W>(&self, offset: u64) -> Word<'_, W> {
        let at = offset as usize;
        assert!(at.is_multiple_of(size_of::<W>()) && at < self.0.len(), "a bad access to a BAR");
        Word { address: self.0.as_mut_ptr().wrapping_add(at).cast(), bar: PhantomData }
    }

    /// Writes one 32-bit word, or a run of 64-bit words, after every earlier write to memory.
    #[inline]
    pub fn post(&self, offset: u64, bytes: &[u8]) {
        fence(Ordering::Release);
        match bytes.as_chunks() {
            (words, []) => {
                (offset..).step_by(size_of::<u64>()).zip(words).for_each(|(at, word)| {
                    self.word(at).set(u64::from_ne_bytes(*word));
                })
            }
            _ => self.word(offset).set(u32::from_ne_bytes(bytes.try_into().expect("one word"))),
        }
    }
}

/// One register. It is reached by a pointer, because the compiler may read through a reference at
/// any time, and each read of a BAR is a PCIe transaction.
pub struct Word<'a, W> {
    address: *mut W,
    bar: PhantomData<&'a MappedBar>,
}

impl<W: UIntLike> Readable for Word<'_, W> {
    type T = W;
    type R = ();

    #[inline]
    fn get(&self) -> W {
        // SAFETY: `MappedBar::word` checked the address, and the mapping outlives `self`.
        unsafe { self.address.read_volatile() }
    }
}

impl<W: UIntLike> Writeable for Word<'_, W> {
    type T = W;
    type R = ();

    #[inline]
    fn set(&self, value: W) {
        // SAFETY: as for a read.
        unsafe { self.address.write_volatile(value) }
    }
}
