//! The objects that C holds handles to.

use std::ffi::{c_int, c_void};

use super::{Table, status};
use crate::{
    error::{Result, require},
    sys::*,
};

/// The Rust half of one class of libfabric object.
///
/// # Safety
/// `Fid` is a C struct that starts with a `fid`.
pub unsafe trait Class: Sized {
    /// The C half.
    type Fid;
    /// Its `FI_CLASS_` number.
    const CLASS: usize;
    /// What any class can be asked to do. Most can only be closed.
    const BASE: &fi_ops = &fi_ops { close: Some(close::<Self>), ..fi_ops::UNSUPPORTED };

    /// Lets go of what dropping would not, or refuses to be closed.
    fn close(&self) -> Result {
        Ok(())
    }
}

#[repr(C)]
struct Object<T: Class> {
    fid: T::Fid,
    value: T,
}

/// Makes an object and hands it to the application through `handle`.
///
/// # Safety
/// `handle` is null or writable.
pub unsafe fn create<T: Class>(
    handle: *mut *mut T::Fid,
    context: *mut c_void,
    make: impl FnOnce(fid) -> Result<(T::Fid, T)>,
) -> Result {
    require(!handle.is_null(), FI_EINVAL)?;
    let (fid, value) = make(fid { fclass: T::CLASS, context, ops: super::table(T::BASE) })?;
    // SAFETY: the caller's promise.
    unsafe { handle.write(Box::into_raw(Box::new(Object { fid, value })).cast()) };
    Ok(())
}

/// The Rust half of the object behind `handle`.
///
/// # Safety
/// `handle` came from [`create`] for this class, and is not closed during `'a`.
#[inline]
pub unsafe fn get<'a, T: Class>(handle: *const T::Fid) -> &'a T {
    // SAFETY: the caller's promise. Only the Rust half is borrowed: C may write to the other.
    unsafe { &(*handle.cast::<Object<T>>()).value }
}

/// `fi_close`.
pub unsafe extern "C" fn close<T: Class>(handle: *mut fid) -> c_int {
    status(|| {
        // SAFETY: the contract. The application reached this function through the object's table.
        unsafe { get::<T>(handle.cast()) }.close()?;
        // SAFETY: `create` boxed it, and the application no longer uses a closed handle.
        drop(unsafe { Box::from_raw(handle.cast::<Object<T>>()) });
        Ok(())
    })
}
