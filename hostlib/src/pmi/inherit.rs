//! Passes the socket from a launcher to the program that it runs.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt::socket_type;

/// Keeps `socket` open in the process that `command` starts, and in no other. Returns its number.
pub(super) fn bequeath(socket: UnixStream, command: &mut Command) -> RawFd {
    let number = socket.as_raw_fd();
    // SAFETY: the closure makes one system call and does not allocate, as is required after `fork`.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&socket, FdFlags::empty())?)) };
    number
}

/// A handle on the socket that this process inherited as `number`, hidden from programs that it runs.
///
/// The number comes from the environment and may be stale, so the original is never closed.
pub(super) fn inherit(number: u16) -> io::Result<UnixStream> {
    // SAFETY: the number is not -1, and the borrow ends with this function. If the descriptor is not
    // open, the first call fails with `EBADF`.
    let original = unsafe { BorrowedFd::borrow_raw(number.into()) };
    socket_type(original)?;
    fcntl_setfd(original, FdFlags::CLOEXEC)?;
    Ok(original.try_clone_to_owned()?.into())
}
