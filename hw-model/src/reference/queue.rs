//! A receive queue.

use verve_spec::Layout;
use verve_spec::control::Progress;
use verve_spec::doorbell::QueueSetup;
use verve_spec::limits::{FIRST_INDEX, LINE_BYTES};
use verve_spec::rings::{SLOT_MARK_AT, SlotMark, slot_capacity, slot_payload_at};

use super::HostMemory;
use super::dma::{Dma, page_offset};
use super::transport::Destination;

#[derive(Clone, Copy, Default)]
pub(super) struct Queue {
    setup: QueueSetup,
    next: u16,
    pub freed: u16,
}

impl Queue {
    pub fn new(setup: QueueSetup) -> Self {
        Self { setup, next: FIRST_INDEX, freed: FIRST_INDEX }
    }

    pub fn progress(&self) -> Progress {
        let open = Progress { card: self.next, host: self.freed };
        if self.setup.open { open } else { Progress::default() }
    }

    pub fn destination(&self) -> Destination {
        let open = Destination::Open {
            capacity: slot_capacity(self.slot_bytes()),
            full: self.next.wrapping_sub(self.freed) >= self.slots(),
        };
        if self.setup.open { open } else { Destination::Closed }
    }

    /// Fills the next slot, which must be free and large enough. `mark` names the source.
    pub fn fill(&mut self, mark: SlotMark, payload: &[u8], dma: &mut Dma<impl HostMemory>) {
        let place = u64::from(self.next % self.slots());
        let slot = page_offset(self.setup.page) + place * self.slot_bytes() as u64;
        let mut first_line = [0; LINE_BYTES];
        match slot_payload_at(payload.len()) {
            0 => first_line[..payload.len()].copy_from_slice(payload),
            at => {
                let mut lines = payload.to_vec();
                lines.resize(payload.len().next_multiple_of(LINE_BYTES), 0);
                dma.write(slot + at as u64, &lines);
            }
        }
        let mark = SlotMark { length: payload.len() as u16, index: self.next, ..mark };
        first_line[SLOT_MARK_AT..].copy_from_slice(&mark.pack().to_le_bytes());
        dma.write(slot, &first_line);
        self.next = self.next.wrapping_add(1);
    }

    fn slots(&self) -> u16 {
        1 << self.setup.slots_log2
    }

    fn slot_bytes(&self) -> usize {
        LINE_BYTES << self.setup.lines_log2
    }
}
