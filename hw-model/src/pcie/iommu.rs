//! Where a card's reads and writes end up: in mapped memory, as interrupts, or blocked.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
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
    /// The process has pinned as much as it may.
    #[error("a process may pin {0} bytes at a time\nhelp: raise the simulator's `--memlock`")]
    Memlock(u64),
}

struct Mapping {
    memory: Backing,
    rights: Rights,
}

pub(crate) struct Iommu {
    mappings: BTreeMap<u64, Mapping>,
    /// The most that one process may have pinned, and how much each has.
    pub memlock: u64,
    locked: BTreeMap<u32, u64>,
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
            memlock: u64::MAX,
            locked: BTreeMap::new(),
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
        if let Some(pid) = memory.locker() {
            let locked = self.locked.get(&pid).unwrap_or(&0) + bytes;
            if locked > self.memlock {
                return Err(MapError::Memlock(self.memlock));
            }
            self.locked.insert(pid, locked);
        }
        self.mappings.insert(iova, Mapping { memory, rights });
        Ok(())
    }

    /// Removes every mapping that starts in the range, and returns their size.
    pub fn unmap(&mut self, iova: u64, bytes: u64) -> usize {
        let mut removed = 0;
        let range = iova..iova.saturating_add(bytes);
        for (_, Mapping { memory, .. }) in self.mappings.extract_if(range, |_, _| true) {
            removed += memory.len();
            if let Some(Entry::Occupied(mut locked)) =
                memory.locker().map(|pid| self.locked.entry(pid))
            {
                *locked.get_mut() -= memory.len() as u64;
                if *locked.get() == 0 {
                    locked.remove();
                }
            }
        }
        removed
    }

    pub fn mappings(&self) -> usize {
        self.mappings.len()
    }

    /// The memory at an address, the offset in it, and how many of `bytes` from there lie in it. An
    /// access is cut no more often than it must be, since pinned memory takes a system call for each part.
    fn translate(&self, iova: u64, bytes: usize, write: bool) -> Option<(&Backing, usize, usize)> {
        let (start, Mapping { memory, rights }) = self.mappings.range(..=iova).next_back()?;
        let allowed = if write { rights.write } else { rights.read };
        let at = usize::try_from(iova - start).ok().filter(|&at| allowed && at < memory.len())?;
        Some((memory, at, bytes.min(memory.len() - at)))
    }

    fn block(&mut self, iova: u64, bytes: usize, write: bool) {
        self.blocked += 1;
        if self.faults.len() < FAULT_LOG {
            self.faults.push(DmaFault { iova, bytes, write });
        }
    }
}

impl HostMemory for Iommu {
    fn read(&mut self, mut iova: u64, mut into: &mut [u8]) -> Result<(), ReadFailed> {
        if overlap(&(iova..iova.saturating_add(into.len().max(1) as u64)), &self.failing) {
            return Err(ReadFailed);
        }
        // Even a read of no bytes needs a mapping.
        loop {
            let Some((memory, at, size)) = self.translate(iova, into.len(), false) else {
                self.block(iova, into.len(), false);
                return Err(ReadFailed);
            };
            let (part, rest) = into.split_at_mut(size);
            memory.read(at, part)?;
            if rest.is_empty() {
                return Ok(());
            }
            (iova, into) = (iova + size as u64, rest);
        }
    }

    fn write(&mut self, mut iova: u64, mut bytes: &[u8]) {
        if let Some(vector) = vector_of(iova, bytes) {
            self.interrupts |= 1 << vector;
            if let Some(eventfd) = &self.routes[vector] {
                // Only an eventfd that is already signalled can refuse.
                let _ = rustix::io::write(eventfd, &1u64.to_ne_bytes());
            }
            return;
        }
        while !bytes.is_empty() {
            let size = if let Some((memory, at, size)) = self.translate(iova, bytes.len(), true) {
                memory.write(at, &bytes[..size]);
                self.writes += 1;
                size
            } else {
                let in_page = bytes.len().min(PAGE_BYTES - iova as usize % PAGE_BYTES);
                self.block(iova, in_page, true);
                in_page
            };
            (iova, bytes) = (iova.wrapping_add(size as u64), &bytes[size..]);
        }
    }
}

fn vector_of(iova: u64, bytes: &[u8]) -> Option<usize> {
    let data = u32::from_le_bytes(bytes.try_into().ok()?);
    (0..CONTEXTS).find(|&vector| interrupt_message(vector) == (iova, data))
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}
