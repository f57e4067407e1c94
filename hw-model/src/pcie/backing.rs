//! What a mapping leads to.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::Memory;
use crate::reference::ReadFailed;

/// The memory behind a range of IOVAs.
#[derive(Debug)]
pub enum Backing {
    /// Memory that the simulator shares.
    Shared(Memory),
    /// Ordinary pages of a process. Unlike pages that a kernel has pinned, they end with it: reads
    /// then fail and writes are lost.
    Pinned {
        /// The process's `/proc/self/mem`.
        process: File,
        /// Its id, under which they count as locked.
        pid: u32,
        /// Where they start in it.
        address: u64,
        /// Their size.
        bytes: usize,
    },
}

impl Backing {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Shared(memory) => memory.len(),
            Self::Pinned { bytes, .. } => *bytes,
        }
    }

    /// The process whose locked memory this counts as.
    pub(super) fn locker(&self) -> Option<u32> {
        match self {
            Self::Shared(_) => None,
            Self::Pinned { pid, .. } => Some(*pid),
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        !matches!(self, Self::Shared(memory) if !memory.is_writable())
    }

    pub(super) fn read(&self, at: usize, into: &mut [u8]) -> Result<(), ReadFailed> {
        match self {
            Self::Shared(memory) => memory.read(at, into),
            Self::Pinned { process, address, .. } => {
                process.read_exact_at(into, address + at as u64).map_err(|_| ReadFailed)?;
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, at: usize, bytes: &[u8]) {
        match self {
            Self::Shared(memory) => memory.write(at, bytes),
            Self::Pinned { process, address, .. } => {
                // A posted write has nobody to tell.
                let _ = process.write_all_at(bytes, address + at as u64);
            }
        }
    }
}

impl From<Memory> for Backing {
    fn from(memory: Memory) -> Self {
        Self::Shared(memory)
    }
}
