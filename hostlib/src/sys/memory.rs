//! Anonymous memory that processes share by passing its descriptor.
#![allow(unsafe_code)]

use std::{io, os::fd::OwnedFd, slice, sync::atomic::AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};

/// A mapping of a `memfd` that is sealed against shrinking, so that no access can fault.
#[derive(Debug)]
pub(crate) struct SharedMemory(MmapRaw);

impl SharedMemory {
    /// Makes zeroed memory. `name` shows in `/proc/PID/maps`.
    pub(crate) fn create(name: &str, size: usize) -> io::Result<(SharedMemory, OwnedFd)> {
        let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, size as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((SharedMemory::map(&file, size)?, file))
    }

    /// Maps what another process made, which must be `size` bytes.
    pub(crate) fn map(file: &OwnedFd, size: usize) -> io::Result<SharedMemory> {
        let sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !sealed || fs::fstat(file)?.st_size as u64 != size as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(SharedMemory(MmapOptions::new().len(size).map_raw(file)?))
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to a page and lives as long as `self`, and atomics may
        // change under a shared reference.
        unsafe { slice::from_raw_parts(self.start().cast(), self.0.len() / size_of::<u64>()) }
    }
}
