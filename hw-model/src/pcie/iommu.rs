//! Where a card's reads and writes end up: in mapped memory, as interrupts, or blocked.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::OwnedFd;

use verve_spec::limits::{CONTEXTS, PAGE_BYTES};

use super::Backing;
use crate::reference::{HostMemory, ReadFailed};

/// Writes here are interrupts, as on x86. Nothing can be mapped here.
const INTERRUPT_WINDOW: Range<u64> = 0xfee0_0000..0xfef0_0000;

/// How many blocked accesses are kept until someone takes them.
const FAULT_LOG: usize = 1024;

/// The address and data that the kernel gives a vector. Both depend on the vector, so that a card
/// which mixes up two entries is caught.
pub(crate) fn interrupt_message(vector: usize) -> (u64, u32) {
    (INTERRUPT_WINDOW.start + ((vector as u64) << 12), 0x4020 + vector as u32)
}

/// What a card may do to a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights {
    /// It may read.
    pub read: bool,
    /// It may write.
    pub write: bool,
}

impl Rights {
    /// Only reads.
    pub const READ: Self = Self { read: true, write: false };
    /// Only writes.
    pub const WRITE: Self = Self { read: false, write: true };
    /// Reads and writes.
    pub const BOTH: Self = Self { read: true, write: true };
}

/// An access that the IOMMU blocked: a read that failed, or a write that was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaFault {
    /// Where it began.
    pub iova: u64,
    /// How long it was.
    pub bytes: usize,
    /// Whether it was a write.
    pub write: bool,
}

/// Why memory cannot be mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    /// The range is empty, wraps or is not made of pages.
    #[error("it is not a range of whole pages")]
    Pages,
    /// Part of the range is in use.
    #[error("it overlaps another mapping, or the interrupt addresses")]
    Overlap,
    /// The card would be allowed to write to memory that this process cannot write to.
    #[error("the memory is read-only")]
    ReadOnly,
}

struct Mapping {
    memory: Backing,
    rights: Rights,
}

pub(crate) struct Iommu {
    mappings: BTreeMap<u64, Mapping>,
    /// Reads that touch these addresses fail, although they are mapped.
    pub failing: Range<u64>,
    /// A bit for each vector that has fired.
    pub interrupts: u64,
    /// The eventfd that each vector signals.
    pub routes: [Option<OwnedFd>; CONTEXTS],
    /// The oldest blocked accesses that nobody has taken.
    pub faults: Vec<DmaFault>,
    /// How many accesses have been blocked.
    pub blocked: u64,
    /// How many writes have reached memory.
    pub writes: u64,
}

impl Iommu {
    pub fn new() -> Self {
        Self {
            mappings: BTreeMap::new(),
            failing: 0..0,
            interrupts: 0,
            routes: [const { None }; CONTEXTS],
            faults: Vec::new(),
            blocked: 0,
            writes: 0,
        }
    }

    pub fn map(
        &mut self,
        iova: u64,
        memory: impl Into<Backing>,
        rights: Rights,
    ) -> Result<(), MapError> {
        let memory = memory.into();
        let bytes = memory.len() as u64;
        let in_pages = bytes > 0 && (iova | bytes).is_multiple_of(PAGE_BYTES as u64);
        let range = iova..iova.checked_add(bytes).filter(|_| in_pages).ok_or(MapError::Pages)?;
        let last_before_end = self.mappings.range(..range.end).next_back();
        if overlap(&range, &INTERRUPT_WINDOW)
            || last_before_end.is_some_and(|(start, last)| start + last.memory.len() as u64 > iova)
        {
            return Err(MapError::Overlap);
        }
        if rights.write && !memory.is_writable() {
            return Err(MapError::ReadOnly);
        }
        self.mappings.insert(iova, Mapping { memory, rights });
        Ok(())
    }

    /// Removes every mapping that starts in the range.
    pub fn unmap(&mut self, iova: u64, bytes: u64) {
        self.mappings.extract_if(iova..iova.saturating_add(bytes), |_, _| true).for_each(drop);
    }

    pub fn mappings(&self) -> usize {
        self.mappings.len()
    }

    /// The memory and the offset in it of an address.
    fn translate(&self, iova: u64, write: bool) -> Option<(&Backing, usize)> {
        let (start, Mapping { memory, rights }) = self.mappings.range(..=iova).next_back()?;
        let allowed = if write { rights.write } else { rights.read };
        (allowed && iova - start < memory.len() as u64).then_some((memory, (iova - start) as usize))
    }

    fn block(&mut self, iova: u64, bytes: usize, write: bool) {
        self.blocked += 1;
        if self.faults.len() < FAULT_LOG {
            self.faults.push(DmaFault { iova, bytes, write });
        }
    }
}

impl HostMemory for Iommu {
    fn read(&mut self, iova: u64, into: &mut [u8]) -> Result<(), ReadFailed> {
        if overlap(&(iova..iova.saturating_add(into.len().max(1) as u64)), &self.failing) {
            return Err(ReadFailed);
        }
        for (iova, part) in pages(iova, into.len()) {
            let Some((memory, at)) = self.translate(iova, false) else {
                self.block(iova, part.len(), false);
                return Err(ReadFailed);
            };
            memory.read(at, &mut into[part])?;
        }
        Ok(())
    }

    fn write(&mut self, iova: u64, bytes: &[u8]) {
        if let Some(vector) = vector_of(iova, bytes) {
            self.interrupts |= 1 << vector;
            if let Some(eventfd) = &self.routes[vector] {
                // Only an eventfd that is already signalled can refuse.
                let _ = rustix::io::write(eventfd, &1u64.to_ne_bytes());
            }
            return;
        }
        for (iova, part) in pages(iova, bytes.len()) {
            let Some((memory, at)) = self.translate(iova, true) else {
                self.block(iova, part.len(), true);
                continue;
            };
            memory.write(at, &bytes[part]);
            self.writes += 1;
        }
    }
}

fn vector_of(iova: u64, bytes: &[u8]) -> Option<usize> {
    let data = u32::from_le_bytes(bytes.try_into().ok()?);
    (0..CONTEXTS).find(|&vector| interrupt_message(vector) == (iova, data))
}

/// Cuts an access at page boundaries. One of no bytes still touches a page.
fn pages(iova: u64, bytes: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let part_from = move |start: usize| {
        let address = iova.wrapping_add(start as u64);
        (address, start..bytes.min(start + PAGE_BYTES - address as usize % PAGE_BYTES))
    };
    std::iter::successors(Some(part_from(0)), move |(_, part)| {
        (part.end < bytes).then(|| part_from(part.end))
    })
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}
