//! `fi_mr_reg`. Sends and receives need no registration, so a region only remembers its key.

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use super::{
    argument,
    domain::Domain,
    object::{Class, create, get},
    status,
};
use crate::{error::require, info::IOV_LIMIT, sys::*};

struct Region {
    _domain: Domain,
}

// SAFETY: `fid_mr` starts with a `fid`.
unsafe impl Class for Region {
    type Fid = fid_mr;
    const CLASS: usize = FI_CLASS_MR;
}

pub static OPS: fi_ops_mr = fi_ops_mr {
    size: size_of::<fi_ops_mr>(),
    reg: Some(register),
    regv: Some(register_pieces),
    regattr: Some(register_described),
};

unsafe extern "C" fn register_pieces(
    domain: *mut fid,
    _pieces: *const iovec,
    count: usize,
    _access: u64,
    _offset: u64,
    key: u64,
    flags: u64,
    handle: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the contract.
    status(|| unsafe {
        require(flags == 0, FI_EBADFLAGS)?;
        require(count <= IOV_LIMIT, FI_EINVAL)?;
        let region = Region { _domain: get::<Domain>(domain.cast()).clone() };
        create(handle, context, |fid| Ok((fid_mr { fid, mem_desc: ptr::null_mut(), key }, region)))
    })
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    length: usize,
    access: u64,
    offset: u64,
    key: u64,
    flags: u64,
    handle: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    let piece = iovec { iov_base: start.cast_mut(), iov_len: length };
    // SAFETY: the contract.
    unsafe { register_pieces(domain, &piece, 1, access, offset, key, flags, handle, context) }
}

unsafe extern "C" fn register_described(
    domain: *mut fid,
    attr: *const fi_mr_attr,
    flags: u64,
    handle: *mut *mut fid_mr,
) -> c_int {
    // SAFETY: the contract.
    unsafe {
        let Ok(attr) = argument(attr) else { return -FI_EINVAL };
        let fi_mr_attr { mr_iov, iov_count, access, offset, requested_key: key, context, .. } =
            *attr;
        register_pieces(domain, mr_iov, iov_count, access, offset, key, flags, handle, context)
    }
}
