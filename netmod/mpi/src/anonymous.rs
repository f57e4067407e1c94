//! Keeps MPICH out of `/dev/shm`.
//!
//! Even a rank that has a node to itself makes a segment there of a megabyte, which fails if
//! `/dev/shm` is small and stays if the rank is killed. No other process opens it, so it needs no
//! name.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{env, mem};

use libc::mode_t;

type ShmOpen = unsafe extern "C" fn(*const c_char, c_int, mode_t) -> c_int;

/// # Safety
/// As for the C library's function, which gets every other call.
#[unsafe(no_mangle)]
unsafe extern "C" fn shm_open(name: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the caller gives a C string, and the next `shm_open` is the C library's or like it.
    unsafe {
        if is_unshared(CStr::from_ptr(name)) {
            return libc::memfd_create(name, libc::MFD_CLOEXEC);
        }
        let next = libc::dlsym(libc::RTLD_NEXT, c"shm_open".as_ptr());
        mem::transmute::<*mut c_void, ShmOpen>(next)(name, flags, mode)
    }
}

fn is_unshared(name: &CStr) -> bool {
    [b"/mpich_shm_", b"/mpich_vci_"].iter().any(|prefix| name.to_bytes().starts_with(*prefix))
        && env::var_os("MPIR_CVAR_NOLOCAL").is_some_and(|alone| alone == "1")
}
