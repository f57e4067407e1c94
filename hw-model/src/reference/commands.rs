//! A context's command ring, its doorbell and its pushes.

use std::collections::VecDeque;

use verve_spec::control::{Counter, Progress};
use verve_spec::doorbell::RingSetup;
use verve_spec::limits::{FIRST_INDEX, LINE_BYTES, PAGE_BYTES};
use verve_spec::rings::Command;

use super::HostMemory;
use super::dma::{Dma, page_offset};

/// The most commands that a ring can hold, and so that one announcement can add.
const LARGEST_RING: u16 = 1 << 15;

pub(super) struct Commands {
    pub ring: RingSetup,
    /// A read of the ring failed.
    pub faulted: bool,
    /// The index of the next command to take.
    next: u16,
    /// The index after the last one announced.
    tail: u16,
    /// The commands from `next` on that the card has, and how each one came.
    at_hand: VecDeque<(Command, Counter)>,
    push: [u8; LINE_BYTES],
    /// Which words of `push` have arrived, one bit each.
    pushed_words: u16,
}

impl Default for Commands {
    fn default() -> Self {
        Self {
            ring: RingSetup::default(),
            faulted: false,
            next: FIRST_INDEX,
            tail: FIRST_INDEX,
            at_hand: VecDeque::new(),
            push: [0; LINE_BYTES],
            pushed_words: 0,
        }
    }
}

impl Commands {
    pub fn progress(&self) -> Progress {
        Progress { card: self.next, host: self.tail }
    }

    pub fn ring_doorbell(&mut self, tail: u16) {
        self.pushed_words = 0;
        self.announce(tail);
    }

    /// Takes a piece of a push: whole words, from byte `at` of the command.
    pub fn push_piece(&mut self, at: usize, piece: &[u8]) {
        let words = (((1u32 << (piece.len() / 4)) - 1) << (at / 4)) as u16;
        if self.pushed_words & words != 0 {
            self.pushed_words = 0;
        }
        self.pushed_words |= words;
        self.push[at..][..piece.len()].copy_from_slice(piece);
        if self.pushed_words != u16::MAX {
            return;
        }
        self.pushed_words = 0;
        let command = Command::from_bytes(&self.push);
        let index = command.header.index;
        let is_next = index == self.tail && self.unfetched() == 0;
        if is_next && !self.faulted {
            self.at_hand.push_back((command, Counter::CommandsPushed));
        }
        self.announce(index.wrapping_add(1));
    }

    /// The next command, which is read from the ring if need be.
    pub fn peek(&mut self, dma: &mut Dma<impl HostMemory>) -> Option<&Command> {
        if self.at_hand.is_empty() && self.unfetched() > 0 && !self.faulted {
            self.fetch(dma);
        }
        self.at_hand.front().map(|(command, _)| command)
    }

    /// Takes the command that [`Commands::peek`] showed, and says how it came.
    pub fn take(&mut self) -> Option<(Command, Counter)> {
        self.at_hand.pop_front().inspect(|_| self.next = self.next.wrapping_add(1))
    }

    fn announce(&mut self, tail: u16) {
        if tail.wrapping_sub(self.tail) <= LARGEST_RING {
            self.tail = tail;
        }
    }

    fn unfetched(&self) -> usize {
        usize::from(self.tail.wrapping_sub(self.next)).saturating_sub(self.at_hand.len())
    }

    /// Reads one burst, which ends with the ring or with the page.
    fn fetch(&mut self, dma: &mut Dma<impl HostMemory>) {
        let entries = 1usize << self.ring.entries_log2;
        let first = usize::from(self.next) % entries;
        let stretch = entries.min(PAGE_BYTES / LINE_BYTES);
        let count = self.unfetched().min(stretch - first % stretch);
        let offset = page_offset(self.ring.page) + (first * LINE_BYTES) as u64;
        match dma.read(offset, count * LINE_BYTES) {
            Ok(bytes) => {
                let commands = bytes.as_chunks().0.iter().map(Command::from_bytes);
                self.at_hand.extend(commands.map(|command| (command, Counter::CommandsFetched)));
            }
            Err(_) => self.faulted = true,
        }
    }
}
