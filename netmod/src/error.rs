//! libfabric's error numbers, and the messages that explain them.

use std::{
    ffi::c_int,
    fmt::Display,
    io::{self, Write},
};

use verve::raw;

use crate::sys::*;

/// A libfabric error number, positive. Calls return its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Result<T = (), E = Errno> = std::result::Result<T, E>;

/// Fails with `errno` unless `condition` holds.
#[inline]
pub fn require(condition: bool, errno: c_int) -> Result {
    if condition { Ok(()) } else { Err(Errno(errno)) }
}

/// Tells the user of an error that a number cannot describe. MPI would print only the number.
pub fn announce(error: &dyn Display) {
    // One write, so that the ranks' lines do not mix. Without standard error there is nobody to tell.
    let _ = io::stderr().write_all(format!("error: verve: {error}\n").as_bytes());
}

impl From<&raw::Error> for Errno {
    fn from(error: &raw::Error) -> Errno {
        Errno(match error {
            raw::Error::BadVariable { .. } | raw::Error::BadAddress => FI_EINVAL,
            raw::Error::TooLongToInject(_) => FI_EMSGSIZE,
            _ => FI_EIO,
        })
    }
}
