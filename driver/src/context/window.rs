//! A context's two ways to its card: the doorbell page, and the memory mapped in its window.

use range_alloc::RangeAllocator;
use verve_spec::limits::PAGE_BYTES;
use verve_spec::{Layout, Register};

use crate::{Backend, DmaMemory, Error, Grant, Result};

/// The setup registers reach this far into a window.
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

/// Memory that the card can reach. Unless it is unmapped earlier, it goes with the context's drain.
pub struct Mapped {
    pub memory: DmaMemory,
    pub offset: u64,
}

impl Mapped {
    /// The page of the window that holds byte `at`.
    pub fn page(&self, at: usize) -> u32 {
        ((self.offset + at as u64) / PAGE_BYTES as u64) as u32
    }
}

/// A context's IOVA window.
pub struct Window {
    device: Backend,
    start: u64,
    free: RangeAllocator<u64>,
}

impl Window {
    pub fn new(device: Backend, grant: &Grant) -> Self {
        let free = RangeAllocator::new(grant.first_offset..grant.window_bytes.min(REACH));
        Self { device, start: grant.window, free }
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
        let bytes = memory.size() as u64;
        // A range that would not unmap is never used again, and goes with the drain.
        if self.device.unmap(self.start + offset, bytes).is_ok() {
            self.free.free_range(offset..offset + bytes);
        }
    }
}
