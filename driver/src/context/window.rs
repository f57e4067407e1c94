//! A context's two ways to its card: the doorbell page, and the memory mapped in its window.

use std::ops::Range;

use range_alloc::RangeAllocator;
use verve_spec::limits::PAGE_BYTES;
use verve_spec::rings::Source;
use verve_spec::{Layout, Register};

use crate::{Backend, DmaMemory, Error, Grant, Pages, Result};

/// The driver's own memory keeps to the start of the window, which is as far as the setup registers reach.
const REACH: u64 = 1 << 32;

/// A context's doorbell page.
pub struct Doorbell {
    pub device: Backend,
    pub context: u8,
}

impl Doorbell {
    #[inline]
    pub fn set<L: Layout<Word = u32>>(&self, register: Register<L>, value: L) {
        self.write(register.offset(), &value.pack().to_le_bytes());
    }

    #[inline]
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.device.ring(self.context, offset, bytes);
    }
}

/// A byte of this process's memory that the card can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local(u64);

impl Local {
    pub(super) fn offset(self) -> u64 {
        self.0
    }
}

impl From<Local> for Source {
    fn from(Local(offset): Local) -> Self {
        Self { offset }
    }
}

/// Ordinary memory that the card can reach until it is unpinned.
#[derive(Debug)]
#[must_use]
pub struct Pinned {
    range: Range<u64>,
    lead: u64,
}

impl Pinned {
    /// Its byte `at`.
    pub fn at(&self, at: usize) -> Local {
        Local(self.range.start + self.lead + at as u64)
    }
}

/// Memory that was made for the card. Unless it is unmapped earlier, it goes with the context's drain.
#[derive(Debug)]
pub struct Mapped {
    /// The memory itself.
    pub memory: DmaMemory,
    pub(super) offset: u64,
}

impl Mapped {
    /// Its byte `at`.
    pub fn at(&self, at: usize) -> Local {
        Local(self.offset + at as u64)
    }

    /// The page of the window that holds byte `at`.
    pub(super) fn page(&self, at: usize) -> u32 {
        ((self.offset + at as u64) / PAGE_BYTES as u64) as u32
    }
}

/// A context's IOVA window.
pub struct Window {
    device: Backend,
    start: u64,
    free: RangeAllocator<u64>,
    free_for_pins: RangeAllocator<u64>,
}

impl Window {
    pub fn new(device: Backend, grant: &Grant) -> Self {
        let border = REACH.min(grant.window_bytes / 4);
        Self {
            device,
            start: grant.window,
            free: RangeAllocator::new(grant.first_offset..border),
            free_for_pins: RangeAllocator::new(border..grant.window_bytes),
        }
    }

    /// Maps `bytes` of new, zeroed memory.
    pub fn map(&mut self, bytes: usize) -> Result<Mapped> {
        let memory = DmaMemory::new(bytes)?;
        let range = self
            .free
            .allocate_range_aligned(memory.size() as u64, memory.alignment() as u64)
            .map_err(|_| Error::WindowFull(bytes))?;
        let offset = range.start;
        self.device
            .map(self.start + offset, &memory)
            .inspect_err(|_| self.free.free_range(range))?;
        Ok(Mapped { memory, offset })
    }

    /// Unmaps memory that the card has finished with.
    pub fn unmap(&mut self, Mapped { memory, offset }: Mapped) {
        let range = offset..offset + memory.size() as u64;
        if self.withdraw(&range) {
            self.free.free_range(range);
        }
    }

    pub fn pin(&mut self, pages: Pages) -> Result<Pinned> {
        let bytes = pages.page_bytes();
        let range = self
            .free_for_pins
            .allocate_range(bytes as u64)
            .map_err(|_| Error::WindowFull(bytes))?;
        (self.device.pin(self.start + range.start, pages))
            .inspect_err(|_| self.free_for_pins.free_range(range.clone()))?;
        Ok(Pinned { range, lead: pages.lead() as u64 })
    }

    pub fn unpin(&mut self, Pinned { range, .. }: Pinned) {
        if self.withdraw(&range) {
            self.free_for_pins.free_range(range);
        }
    }

    pub fn unpin_all(&self) {
        if !self.free_for_pins.is_empty() {
            self.withdraw(self.free_for_pins.initial_range());
        }
    }

    /// Returns whether the range can be used again. One that would not unmap goes with the drain.
    fn withdraw(&self, range: &Range<u64>) -> bool {
        self.device.unmap(self.start + range.start, range.end - range.start).is_ok()
    }
}
