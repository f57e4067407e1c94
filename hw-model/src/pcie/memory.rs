//! Host memory that a card and a process share.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

const WORD: usize = 8;

/// A piece of host memory. Clones share it.
///
/// The other side may be at work on it, so every access is atomic. Bytes are read and written in
/// the order of their addresses, and aligned 8-byte words whole.
#[derive(Clone, Debug)]
pub struct Memory {
    map: Arc<MmapRaw>,
    writable: bool,
}

impl Memory {
    /// Allocates zeroed memory.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(bytes).map_anon()?;
        Ok(Self { map: Arc::new(map.into()), writable: true })
    }

    /// Shares `bytes` of a file from `offset` on. The file must not shrink while this is in use.
    pub fn of_file(
        file: BorrowedFd<'_>,
        offset: u64,
        bytes: usize,
        writable: bool,
    ) -> io::Result<Self> {
        let size = File::from(file.try_clone_to_owned()?).metadata()?.len();
        if offset.checked_add(bytes as u64).is_none_or(|end| end > size) {
            let problem = format!("{bytes} bytes at {offset} do not lie in a file of {size} bytes");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(bytes);
        let file = file.as_fd();
        let map = if writable { options.map_raw(&file) } else { options.map_raw_read_only(&file) }?;
        Ok(Self { map: Arc::new(map), writable })
    }

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn is_writable(&self) -> bool {
        self.writable
    }

    /// Copies out the bytes from `at` on.
    ///
    /// # Panics
    /// If they are not all in this memory.
    pub fn read(&self, at: usize, into: &mut [u8]) {
        let (head, words, tail) = self.cells(at, into.len());
        let (into_head, rest) = into.split_at_mut(head.len());
        let (into_words, into_tail) = rest.as_chunks_mut::<WORD>();
        into_head.iter_mut().zip(head).for_each(|(byte, cell)| *byte = cell.load(Acquire));
        for (word, cell) in into_words.iter_mut().zip(words) {
            *word = cell.load(Acquire).to_ne_bytes();
        }
        into_tail.iter_mut().zip(tail).for_each(|(byte, cell)| *byte = cell.load(Acquire));
    }

    /// Copies `bytes` in from `at` on.
    ///
    /// # Panics
    /// If they do not all fit in this memory, or it is read-only.
    pub fn write(&self, at: usize, bytes: &[u8]) {
        assert!(self.writable, "the memory is read-only");
        let (head, words, tail) = self.cells(at, bytes.len());
        let (from_head, rest) = bytes.split_at(head.len());
        let (from_words, from_tail) = rest.as_chunks::<WORD>();
        from_head.iter().zip(head).for_each(|(&byte, cell)| cell.store(byte, Release));
        for (&word, cell) in from_words.iter().zip(words) {
            cell.store(u64::from_ne_bytes(word), Release);
        }
        from_tail.iter().zip(tail).for_each(|(&byte, cell)| cell.store(byte, Release));
    }

    /// The little-endian word at `at`.
    pub fn load(&self, at: usize) -> u64 {
        let mut word = [0; WORD];
        self.read(at, &mut word);
        u64::from_le_bytes(word)
    }

    /// A range, as the aligned words in it and the odd bytes around them.
    fn cells(&self, at: usize, bytes: usize) -> (&[AtomicU8], &[AtomicU64], &[AtomicU8]) {
        // SAFETY: the mapping has this length and lives as long as `self`. Atomics allow others to
        // write meanwhile.
        let all = unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.len()) };
        let range: &[AtomicU8] = &all[at..][..bytes];
        // SAFETY: eight aligned atomic bytes are a valid atomic word.
        unsafe { range.align_to() }
    }
}
