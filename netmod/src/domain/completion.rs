//! Where finished operations are reported: completion queues and counters.

use std::{collections::VecDeque, ffi::c_int};

use slab::Slab;
use verve::raw::{Cause, Failure};

use crate::{
    error::{Errno, Result},
    sys::*,
};

/// The most bytes of an error entry's text, with its terminating zero.
pub const ERROR_TEXT_LIMIT: usize = 256;

#[derive(Default)]
pub struct Sinks {
    pub queues: Slab<CompletionQueue>,
    pub counters: Slab<Counter>,
}

#[derive(Default)]
pub struct Counter {
    pub successes: u64,
    pub errors: u64,
}

/// One finished operation. The addresses are the application's, and are only handed back.
#[derive(Clone, Copy)]
pub struct Entry {
    pub context: usize,
    pub flags: u64,
    pub length: usize,
    pub buffer: usize,
    pub data: u64,
    pub tag: u64,
    pub source: fi_addr_t,
}

impl Entry {
    /// An entry that describes no message.
    #[inline]
    pub fn bare(context: usize, flags: u64) -> Entry {
        Entry { context, flags, length: 0, buffer: 0, data: 0, tag: 0, source: fi_addr_t::MAX }
    }
}

/// Why an operation did not succeed.
#[derive(Clone, Copy)]
pub enum Fault {
    /// This many bytes did not fit.
    Truncated(usize),
    Cancelled,
    /// A peek found nothing.
    NoMessage,
    Failed(Failure),
}

impl Fault {
    pub fn errno(&self) -> c_int {
        match self {
            Fault::Truncated(_) => FI_ETRUNC,
            Fault::Cancelled => FI_ECANCELED,
            Fault::NoMessage => FI_ENOMSG,
            Fault::Failed(failure) => match failure.cause {
                Cause::NoRegion => FI_EKEYREJECTED,
                Cause::NoRights | Cause::OutOfRange => FI_EACCES,
                _ => FI_EIO,
            },
        }
    }

    /// How many bytes were dropped.
    pub fn overflow(&self) -> usize {
        if let Fault::Truncated(bytes) = self { *bytes } else { 0 }
    }

    /// What the error number does not say.
    pub fn text(&self) -> Option<String> {
        if let Fault::Failed(failure) = self { Some(failure.to_string()) } else { None }
    }
}

/// Grows as needed, so it never overruns. Errors keep their place among the successes.
#[derive(Default)]
pub struct CompletionQueue {
    entries: VecDeque<(Entry, Option<Fault>)>,
    /// Lent to the application with the latest error entry, if it brought no room of its own.
    pub error_text: Vec<u8>,
}

impl CompletionQueue {
    #[inline]
    pub fn push(&mut self, entry: Entry, fault: Option<Fault>) {
        self.entries.push_back((entry, fault));
    }

    /// Hands over up to `limit` successes, each with its position, and stops before an error.
    #[inline]
    pub fn read(&mut self, limit: usize, mut take: impl FnMut(usize, &Entry)) -> Result<usize> {
        let mut count = 0;
        while count < limit
            && let Some((entry, None)) = self.entries.front()
        {
            take(count, entry);
            self.entries.pop_front();
            count += 1;
        }
        match self.entries.front() {
            None if count == 0 => Err(Errno(FI_EAGAIN)),
            Some((_, Some(_))) if count == 0 => Err(Errno(FI_EAVAIL)),
            _ => Ok(count),
        }
    }

    /// Takes the oldest entry if it is an error.
    pub fn read_error(&mut self) -> Result<(Entry, Fault)> {
        let Some(&(entry, Some(fault))) = self.entries.front() else {
            return Err(Errno(FI_EAGAIN));
        };
        self.entries.pop_front();
        Ok((entry, fault))
    }
}
