//! What the calls that move data have in common.

use std::ffi::c_void;

use super::argument;
use crate::{
    domain::{Buffer, Transfer},
    error::{Result, require},
    sys::*,
};

/// Defines a table of entry points, after any that are written out. Each names its arguments after
/// the endpoint, and then the endpoint's method that it calls.
macro_rules! entry_points {
    (
        $table:ident: $type:ident { $($field:ident: $function:expr),* }
        $($name:ident($($argument:tt: $kind:ty),*) => $method:ident($($value:expr),*);)*
    ) => {
        pub static $table: $type = {
            use super::{endpoint::Endpoint, object::get, status};
            $(unsafe extern "C" fn $name(endpoint: *mut fid_ep, $($argument: $kind),*) -> isize {
                // SAFETY: the contract, which lends the buffers until the operation ends.
                status(|| unsafe {
                    get::<Endpoint>(endpoint).with(|it, sinks| it.$method(sinks, $($value),*))
                }) as isize
            })*
            $type { size: size_of::<$type>(), $($field: Some($function),)* $($name: Some($name)),* }
        };
    };
}

pub(super) use entry_points;

pub type In = *const c_void;
pub type Out = *mut c_void;
pub type Pieces = *const iovec;
pub type Context = *mut c_void;
/// What registration gave for a local buffer. The provider needs none.
pub type Descriptor = *mut c_void;

/// # Safety
/// As for [`Buffer::new`].
#[inline]
pub unsafe fn whole(start: In, length: usize) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe { Buffer::new(start.cast(), length) }
}

/// # Safety
/// There are `count` pieces, each as for [`Buffer::new`].
#[inline]
pub unsafe fn pieces(iov: Pieces, count: usize) -> Result<Buffer> {
    if count == 0 {
        return Ok(Buffer::EMPTY);
    }
    // SAFETY: the caller's promise.
    unsafe { only(iov, count).and_then(|piece| whole(piece.iov_base, piece.iov_len)) }
}

/// The one element of an array that may have no more.
///
/// # Safety
/// There are `count` elements.
pub unsafe fn only<T: Copy>(array: *const T, count: usize) -> Result<T> {
    require(count == 1, FI_EINVAL)?;
    // SAFETY: the caller's promise.
    unsafe { argument(array) }.copied()
}

impl Transfer {
    #[inline]
    pub fn new(kind: u64, peer: fi_addr_t) -> Transfer {
        Transfer {
            kind,
            peer,
            tag: 0,
            ignore: 0,
            data: None,
            context: 0,
            flags: None,
            injected: false,
        }
    }

    #[inline]
    pub fn injected(self) -> Transfer {
        Transfer { injected: true, ..self }
    }

    #[inline]
    pub fn context(self, context: Context) -> Transfer {
        Transfer { context: context.expose_provenance(), ..self }
    }

    /// Only the low four bytes travel, as `cq_data_size` says.
    #[inline]
    pub fn data(self, data: u64) -> Transfer {
        Transfer { data: Some(data as u32), ..self }
    }

    #[inline]
    pub fn flags(self, flags: u64, data: u64) -> Transfer {
        let transfer = if flags & FI_REMOTE_CQ_DATA != 0 { self.data(data) } else { self };
        Transfer { flags: Some(flags), ..transfer }
    }
}
