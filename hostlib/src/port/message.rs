//! The ways in which a receive hands its buffer back.

use std::fmt;

use super::Header;
use crate::{Error, Vpid};

/// A received message, in the buffer that was lent for it.
pub struct Message<'buffer> {
    header: Header,
    buffer: &'buffer mut [u8],
}

impl<'buffer> Message<'buffer> {
    pub(super) fn new(header: Header, buffer: &'buffer mut [u8]) -> Self {
        Self { header, buffer }
    }

    /// Its source, tag and length.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Who sent it.
    pub fn source(&self) -> Vpid {
        self.header.source
    }

    /// The tag that it was sent with.
    pub fn tag(&self) -> u64 {
        self.header.tag
    }

    /// The part of the buffer that the message fills.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.header.length]
    }

    /// The whole buffer, to use again.
    pub fn into_buffer(self) -> &'buffer mut [u8] {
        self.buffer
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.header).finish()
    }
}

/// How a cancelled receive ended.
#[derive(Debug)]
#[must_use = "the receive may have taken a message"]
pub enum Cancellation<'buffer> {
    /// It took no message, and this is its untouched buffer.
    Cancelled(&'buffer mut [u8]),
    /// It had already taken this message.
    TooLate(Message<'buffer>),
}

/// A failed receive or get, with its buffer. `?` turns it into the plain [`Error`].
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct RecvError<'buffer> {
    /// What went wrong.
    pub error: Error,
    /// The whole buffer, to use again.
    pub buffer: &'buffer mut [u8],
}

impl fmt::Debug for RecvError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl From<RecvError<'_>> for Error {
    fn from(failed: RecvError<'_>) -> Self {
        failed.error
    }
}
