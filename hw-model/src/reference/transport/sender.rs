//! The sending end of a connection: go-back-N.

use std::collections::VecDeque;
use std::collections::vec_deque::Drain;

use verve_spec::limits::SEND_WINDOW;
use verve_spec::wire::{PacketKind, TransportHeader};

/// Numbers packets and keeps a `T` for each until it is settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sender<T, const WINDOW: usize = SEND_WINDOW> {
    incarnation: u32,
    /// The sequence number of the front of `unsettled`.
    oldest: u32,
    unsettled: VecDeque<T>,
    /// The position in `unsettled` of the next packet to send again.
    cursor: usize,
}

impl<T, const WINDOW: usize> Sender<T, WINDOW> {
    /// A connection that has sent nothing.
    pub fn new(incarnation: u32, first_psn: u32) -> Self {
        Self { incarnation, oldest: first_psn, unsettled: VecDeque::new(), cursor: 0 }
    }

    /// Whether every packet is settled.
    pub fn is_idle(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// Whether [`Sender::resend`] has a packet.
    pub fn is_going_back(&self) -> bool {
        self.cursor < self.unsettled.len()
    }

    /// Whether a new packet may be sent.
    pub fn has_room(&self) -> bool {
        !self.is_going_back() && self.unsettled.len() < WINDOW
    }

    /// Numbers a new packet, and returns its header.
    ///
    /// # Panics
    /// If there is no room.
    pub fn send(&mut self, packet: T) -> TransportHeader {
        assert!(self.has_room(), "the send window has no room");
        self.unsettled.push_back(packet);
        self.step_cursor()
    }

    /// The next packet to send again, with its header.
    pub fn resend(&mut self) -> Option<(TransportHeader, &mut T)> {
        let position = self.cursor;
        self.is_going_back().then(|| (self.step_cursor(), &mut self.unsettled[position]))
    }

    /// Hears an `Ack` or a `Nak`. Returns the packets that it settles with its verdict.
    pub fn hear(&mut self, answer: TransportHeader) -> Drain<'_, T> {
        let position = answer.psn.wrapping_sub(self.oldest) as usize;
        if answer.incarnation == self.incarnation && position < self.unsettled.len() {
            match answer.kind {
                PacketKind::Ack if position <= usize::from(answer.run) => {
                    return self.settle(position + 1);
                }
                PacketKind::Nak => self.go_back(),
                _ => {}
            }
        }
        self.unsettled.drain(..0)
    }

    /// Starts to send every unsettled packet again.
    pub fn go_back(&mut self) {
        self.cursor = 0;
    }

    /// Settles every packet without a verdict, and returns them.
    pub fn give_up(&mut self) -> Drain<'_, T> {
        self.settle(self.unsettled.len())
    }

    fn step_cursor(&mut self) -> TransportHeader {
        let position = self.cursor;
        self.cursor += 1;
        TransportHeader {
            kind: PacketKind::Message,
            oldest: position == 0,
            incarnation: self.incarnation,
            psn: self.oldest.wrapping_add(position as u32),
            ..TransportHeader::default()
        }
    }

    fn settle(&mut self, count: usize) -> Drain<'_, T> {
        self.oldest = self.oldest.wrapping_add(count as u32);
        self.cursor = self.cursor.saturating_sub(count);
        self.unsettled.drain(..count)
    }
}
