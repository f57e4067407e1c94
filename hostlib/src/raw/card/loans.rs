//! This endpoint's regions on the card: the caller's, and those that large sends lend for a while.

use verve_driver::{Local, RegionKey, Rights};

use super::local::PinId;
use super::{Card, Job};
use crate::raw::Completion;
use crate::raw::protocol::{Loan, PIECE, Protocol};
use crate::sys::span::Span;

/// The most regions that sends hold at once. The others are left for the caller's.
const MAX_LENT: usize = 128;

pub(super) struct Opened {
    pin: PinId,
    /// Whether the caller opened it.
    is_registered: bool,
    /// How many of its opening and closing the card has yet to report.
    unreported: u8,
    is_closing: bool,
    /// Of a send that was detached or has failed. It is due when the card has finished with its buffer.
    completion: Option<Completion>,
}

/// A counted region. The card's count is narrower than the caller's.
pub(super) struct Counter {
    key: RegionKey,
    total: u64,
    /// The send that has lent it, and is over with the first get.
    send: Option<usize>,
}

impl Card {
    pub(in crate::raw) fn lend(&mut self, bytes: Span<'_>, send: usize) -> Option<Loan> {
        if self.lent == MAX_LENT || !self.has_free_region() {
            return None;
        }
        let shared = self.local.share(bytes, false);
        let pin = shared.or_else(|| self.local.pin(&mut self.context, bytes, false))?;
        let counted = bytes.len() <= PIECE;
        let loan =
            self.open_region(pin, bytes, Rights { read: true, write: false, counted }, false)?;
        self.counters.extend(counted.then_some(Counter {
            key: loan.key,
            total: 0,
            send: Some(send),
        }));
        self.lent += 1;
        Some(loan)
    }

    /// Starts opening a caller's region. `None` if the card cannot have it.
    pub(in crate::raw) fn register(&mut self, bytes: Span<'_>, rights: Rights) -> Option<Loan> {
        if !self.has_free_region() {
            return None;
        }
        // Whatever peers may do, a writable pin also serves this endpoint's own gets and receives.
        let mut pin = |writable| self.local.pin(&mut self.context, bytes, writable);
        let pin = pin(true).or_else(|| (!rights.write).then(|| pin(false))?)?;
        let loan = self.open_region(pin, bytes, rights, true)?;
        self.local.register(pin.0, bytes);
        self.counters.extend(rights.counted.then_some(Counter {
            key: loan.key,
            total: 0,
            send: None,
        }));
        Some(loan)
    }

    fn has_free_region(&self) -> bool {
        !self.is_gone && self.context.free_regions() > 0
    }

    fn open_region(
        &mut self,
        (pin, start): (PinId, Local),
        bytes: Span<'_>,
        rights: Rights,
        is_registered: bool,
    ) -> Option<Loan> {
        let cookie = self.jobs.vacant_key() as u64;
        let Ok(key) = self.context.open_region(start, bytes.len() as u64, rights, cookie) else {
            self.local.unpin(&mut self.context, pin);
            return None;
        };
        self.context.announce();
        self.jobs.insert(Job::Region(key));
        let opened =
            Opened { pin, is_registered, unreported: 1, is_closing: false, completion: None };
        self.regions.insert(key, opened);
        Some(Loan { key })
    }

    /// Whether the card has done all that it was asked to, whether that was to open or to close.
    pub(in crate::raw) fn is_settled(&self, loan: Loan) -> bool {
        self.regions.get(&loan.key).is_none_or(|opened| opened.unreported == 0)
    }

    /// Starts closing a region, and gives `completion` when that is done.
    pub(in crate::raw) fn recall(&mut self, Loan { key }: Loan, completion: Option<Completion>) {
        let Some(opened) = self.regions.get_mut(&key) else { return };
        (opened.is_closing, opened.completion) = (true, completion);
        opened.unreported += 1;
        if opened.is_registered {
            self.local.unregister(opened.pin);
        }
        self.counters.retain(|counter| counter.key != key);
        let job = self.jobs.insert(Job::Region(key));
        if !self.is_gone {
            self.context.close_region(key, job as u64);
            self.context.announce();
        }
    }

    /// Takes the card's report on an opening or a closing. It fails only if the card has gone, and
    /// such a card touches no memory either.
    pub(super) fn on_region_set(&mut self, key: RegionKey, protocol: &mut Protocol) {
        let Some(opened) = self.regions.get_mut(&key) else { return };
        opened.unreported -= 1;
        if let Opened { is_closing: true, unreported: 0, pin, is_registered, completion } = *opened
        {
            self.regions.remove(&key);
            self.local.unpin(&mut self.context, pin);
            self.lent -= usize::from(!is_registered);
            if let Some(Completion { token, outcome }) = completion {
                protocol.complete(token, outcome);
            }
        }
    }

    /// Reads the card's counts. True if any has moved.
    pub(super) fn read_counts(&mut self, protocol: &mut Protocol) -> bool {
        let mut moved = false;
        for counter in &mut self.counters {
            let step = self.context.region_count(counter.key).wrapping_sub(counter.total as u32);
            counter.total += u64::from(step);
            moved |= step > 0;
            if let Some(send) = counter.send.take_if(|_| step > 0) {
                protocol.on_loan_read(send, counter.key);
            }
        }
        moved
    }

    /// As of the last poll.
    pub(in crate::raw) fn count(&self, loan: Loan) -> u64 {
        self.counters.iter().find(|counter| counter.key == loan.key).map_or(0, |found| found.total)
    }
}
