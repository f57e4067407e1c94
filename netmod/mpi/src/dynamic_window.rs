//! Steers Open MPI 4.1's dynamic windows clear of a deadlock.
//!
//! Its `rdma` component locks a remote rank's list of regions, and then waits for that same lock.
//! Its `pt2pt` component, which later releases lack, serves these windows with messages.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::ptr;

use crate::mpi::{self, Family, Handle, Result, Slot};

pub fn create(info: Handle, comm: Handle, window: Slot) -> Result {
    let has_pt2pt = mpi::family() == Family::OpenMpi && setting(c"osc_pt2pt_no_locks").is_ok();
    let Some(Ok(priority)) = has_pt2pt.then(|| setting(c"osc_rdma_priority")) else {
        return mpi::win_create_dynamic(info, comm, window);
    };
    // SAFETY: the setting is an `int` that lives as long as MPI, and `pt2pt` allows one thread only.
    unsafe {
        let usual = priority.replace(0);
        let created = mpi::win_create_dynamic(info, comm, window);
        priority.write(usual);
        created
    }
}

/// Where Open MPI keeps one of its settings.
fn setting(name: &CStr) -> Result<*mut c_int> {
    let (mut index, mut storage) = (0, ptr::null_mut());
    mpi::find_setting(name.as_ptr(), &mut index)?;
    mpi::locate_setting(index, &mut storage, 0, 0)?;
    Ok(storage)
}
