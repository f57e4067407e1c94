//! The card's two Ethernet ports.

use std::mem::take;

use verve_spec::limits::LINE_BYTES;
use verve_spec::wire::{MAX_FRAME_BYTES, MIN_FRAME_BYTES};

use super::require;
use super::verilated::{Inputs, Pins};
use crate::card::Ports;
use crate::error::Violation;
use crate::profile::Cycle;
use crate::trace::Event;

/// `frame_beat_t` has this bit above its count of bytes.
const LAST: u8 = 1 << 7;

#[derive(Default)]
pub(super) struct EthernetPort {
    /// The frame that the card is being given, and how much of it has gone.
    incoming: Option<(Vec<u8>, usize)>,
    /// What the card has sent of its frame, and when it began.
    outgoing: Vec<u8>,
    began: Cycle,
    /// The card offered a beat in the last cycle that was not taken.
    kept_waiting: bool,
}

impl EthernetPort {
    pub fn is_feeding(&self) -> bool {
        self.incoming.is_some()
    }

    pub fn forget_output(&mut self) {
        self.outgoing.clear();
        self.kept_waiting = false;
    }

    pub fn drive(&mut self, now: Cycle, ports: &mut Ports<'_>, inputs: &mut Inputs) {
        inputs.eth_tx_ready = ports.link.ready_at() <= now && !ports.host.hesitates();
        inputs.eth_rx_valid = false;
        if self.incoming.is_none()
            && let Some(frame) = ports.link.receive(now)
        {
            ports.tracer.note(now, || Event::FrameReceived(frame.clone()));
            self.incoming = Some((frame, 0));
        }
        let Some((frame, done)) = &mut self.incoming else { return };
        if *done > 0 && ports.host.hesitates() {
            return;
        }
        let beat = &frame[*done..frame.len().min(*done + LINE_BYTES)];
        inputs.eth_rx_valid = true;
        inputs.eth_rx_data[..beat.len()].copy_from_slice(beat);
        inputs.eth_rx = beat.len() as u8;
        *done += beat.len();
        if *done == frame.len() {
            inputs.eth_rx |= LAST;
            self.incoming = None;
        }
    }

    pub fn observe(
        &mut self,
        now: Cycle,
        ports: &mut Ports<'_>,
        Pins { inputs, outputs }: &Pins,
    ) -> Result<(), Violation> {
        if !outputs.eth_tx_valid {
            require(!self.kept_waiting, "it withdrew a beat of a frame")?;
            return require(self.outgoing.is_empty(), "it left a gap in a frame");
        }
        self.kept_waiting = !inputs.eth_tx_ready;
        if self.kept_waiting {
            return Ok(());
        }
        let (last, bytes) = (outputs.eth_tx & LAST != 0, usize::from(outputs.eth_tx & !LAST));
        let fewest = if last { 1 } else { LINE_BYTES };
        require((fewest..=LINE_BYTES).contains(&bytes), "a frame's beat has a wrong size")?;
        if self.outgoing.is_empty() {
            self.began = now;
        }
        self.outgoing.extend_from_slice(&outputs.eth_tx_data[..bytes]);
        require(self.outgoing.len() <= MAX_FRAME_BYTES, "a frame is too long")?;
        if last {
            require(self.outgoing.len() >= MIN_FRAME_BYTES, "a frame is too short")?;
            let frame = take(&mut self.outgoing);
            ports.tracer.note(self.began, || Event::FrameSent(frame.clone()));
            ports.link.send(now, frame);
        }
        Ok(())
    }
}
