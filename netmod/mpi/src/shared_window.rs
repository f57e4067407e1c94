//! Shared windows for MPICH: an ordinary window over memory that all of its ranks have mapped.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, process};

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::mpi::{self, Handle, Result, Slot, mpich};

pub struct SharedWindow {
    memory: MmapRaw,
    shares: Vec<Share>,
}

/// One rank's part of a window.
#[derive(Clone, Copy)]
pub struct Share {
    pub size: isize,
    pub unit: isize,
    offset: usize,
}

fn windows() -> MutexGuard<'static, BTreeMap<usize, Arc<SharedWindow>>> {
    static WINDOWS: Mutex<BTreeMap<usize, Arc<SharedWindow>>> = Mutex::new(BTreeMap::new());
    WINDOWS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedWindow {
    /// Makes a window, and returns the address of this rank's share.
    pub fn allocate(
        size: isize,
        unit: isize,
        info: Handle,
        comm: Handle,
        window: Slot,
    ) -> Result<usize> {
        let mut rank = 0;
        mpi::comm_rank(comm, &mut rank)?;
        let spaced = mpi::info_says(info, c"alloc_shared_noncontig", c"true")?;
        let wishes = mpi::gather([size, unit, spaced.into()], comm)?;
        let (shares, length) = lay_out(&wishes).ok_or_else(|| mpi::raise(comm, mpich::ERR_SIZE))?;
        let shared = Self { memory: map_together(length, rank == 0, comm)?, shares };

        let base = shared.address_of(shared.shares[rank as usize]);
        mpi::win_create_c(base, size, unit, info, comm, window)?;
        windows().insert(window.handle().id(), Arc::new(shared));
        Ok(base)
    }

    pub fn find(window: Handle) -> Option<Arc<Self>> {
        windows().get(&window.id()).cloned()
    }

    /// Frees any window. A shared one stays mapped until MPI has finished with it.
    pub fn free(window: Slot) -> Result {
        let _mapped = windows().remove(&window.handle().id());
        mpi::win_free(window)
    }

    /// The share of `rank`. `MPI_PROC_NULL` asks for the first that is not empty.
    pub fn share(&self, rank: c_int) -> Option<Share> {
        if rank == mpich::PROC_NULL {
            return self
                .shares
                .iter()
                .find(|share| share.size > 0)
                .or(self.shares.first())
                .copied();
        }
        self.shares.get(usize::try_from(rank).ok()?).copied()
    }

    /// MPICH gives an empty share no address.
    pub fn address_of(&self, share: Share) -> usize {
        if share.size == 0 {
            0
        } else {
            self.memory.as_mut_ptr().expose_provenance() + share.offset
        }
    }
}

/// Places the shares end to end, or on pages of their own if all ranks allow it, and adds them up.
fn lay_out(wishes: &[[isize; 3]]) -> Option<(Vec<Share>, usize)> {
    let spaced = wishes.iter().all(|&[_, _, spaced]| spaced != 0);
    let alignment = if spaced { rustix::param::page_size() } else { 1 };
    let mut shares = Vec::new();
    let mut offset: usize = 0;
    for &[size, unit, _] in wishes {
        shares.push(Share { size, unit, offset });
        offset = offset.checked_add(size.try_into().ok()?)?.checked_next_multiple_of(alignment)?;
    }
    Some((shares, offset))
}

/// Maps one piece of anonymous memory in all ranks of `comm`, or fails in all of them.
fn map_together(length: usize, creates: bool, comm: Handle) -> Result<MmapRaw> {
    let created = creates.then(|| create(length)).transpose();
    let descriptor = created.iter().flatten().next().map_or(-1, AsRawFd::as_raw_fd);
    let [owner, descriptor] = mpi::gather([process::id() as isize, descriptor as isize], comm)?[0];

    let file =
        File::options().read(true).write(true).open(format!("/proc/{owner}/fd/{descriptor}"));
    let memory = file.and_then(|file| MmapRaw::map_raw(&file));
    if let Some(error) = created.as_ref().err().or(memory.as_ref().err()) {
        eprintln!("error: cannot map a shared window of {length} bytes: {error}");
    }

    // This also keeps the creator's descriptor open until every rank has used it.
    let all_mapped = !mpi::gather([memory.is_ok().into()], comm)?.contains(&[0]);
    memory.ok().filter(|_| all_mapped).ok_or_else(|| mpi::raise(comm, mpich::ERR_RMA_SHARED))
}

fn create(length: usize) -> io::Result<File> {
    let file = File::from(memfd_create("verve-window", MemfdFlags::CLOEXEC)?);
    file.set_len(length as u64)?;
    Ok(file)
}
