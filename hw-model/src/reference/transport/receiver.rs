//! The receiving end of a connection.

use verve_spec::limits::SEND_WINDOW;
use verve_spec::rings::Status;
use verve_spec::wire::{PacketKind, TransportHeader};

use super::distance;

/// What became of an arriving packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was the expected one, and has its verdict.
    Judged,
    /// It is behind the expected one.
    Duplicate,
    /// An earlier one is missing.
    OutOfOrder,
    /// It comes from an earlier incarnation.
    Stale,
}

/// Lets each packet be judged once, in order, and remembers the latest verdicts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Receiver<const WINDOW: usize = SEND_WINDOW> {
    /// None until the connection has been picked up.
    incarnation: Option<u32>,
    expected: u32,
    /// The `run` of the last packet judged. None when the connection has just been picked up.
    run: Option<u8>,
    nak_sent: bool,
    /// By sequence number modulo `WINDOW`, which is a power of two.
    verdicts: [Status; WINDOW],
}

impl<const WINDOW: usize> Default for Receiver<WINDOW> {
    fn default() -> Self {
        let verdicts = [Status::Accepted; WINDOW];
        Self { incarnation: None, expected: 0, run: None, nak_sent: false, verdicts }
    }
}

impl<const WINDOW: usize> Receiver<WINDOW> {
    /// Takes a numbered packet, and calls `judge` if it is the expected one. Returns the
    /// header of the answer, if there is one.
    pub fn receive(
        &mut self,
        packet: TransportHeader,
        judge: impl FnOnce() -> Status,
    ) -> (Fate, Option<TransportHeader>) {
        if self.incarnation.is_some_and(|known| distance(packet.incarnation, known) < 0) {
            return (Fate::Stale, None);
        }
        let first_heard = self.incarnation != Some(packet.incarnation);
        if packet.oldest && (first_heard || distance(packet.psn, self.expected) > 0) {
            self.incarnation = Some(packet.incarnation);
            self.expected = packet.psn;
            self.run = None;
        } else if first_heard {
            return (Fate::OutOfOrder, None);
        }

        let answer = |kind, psn| TransportHeader {
            kind,
            psn,
            incarnation: packet.incarnation,
            response: packet.response,
            ..TransportHeader::default()
        };
        let ack =
            |verdict, run| TransportHeader { verdict, run, ..answer(PacketKind::Ack, packet.psn) };
        match distance(packet.psn, self.expected) {
            0 => {
                let verdict = judge();
                (Fate::Judged, Some(ack(verdict, self.record(verdict))))
            }
            1.. => {
                let first_gap = !std::mem::replace(&mut self.nak_sent, true);
                (Fate::OutOfOrder, first_gap.then(|| answer(PacketKind::Nak, self.expected)))
            }
            behind => {
                let remembered = behind.unsigned_abs() as usize <= WINDOW;
                (Fate::Duplicate, remembered.then(|| ack(self.verdict_of(packet.psn), 0)))
            }
        }
    }

    fn verdict_of(&self, psn: u32) -> Status {
        self.verdicts[psn as usize % WINDOW]
    }

    /// Records the verdict on the expected packet, and returns its run.
    fn record(&mut self, verdict: Status) -> u8 {
        let continues = self.verdict_of(self.expected.wrapping_sub(1)) == verdict;
        let run = self.run.filter(|_| continues).map_or(0, |run| run.saturating_add(1));
        self.verdicts[self.expected as usize % WINDOW] = verdict;
        self.expected = self.expected.wrapping_add(1);
        self.run = Some(run);
        self.nak_sent = false;
        run
    }
}
