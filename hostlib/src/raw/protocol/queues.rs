//! Receive queues for senders on the same node, which behave as the card's do.
//!
//! A message always leaves the ring at once, so a full queue holds up nothing else. If it finds no
//! slot it waits beside the queue, and its receipt waits with it. A sender may lack only so many
//! receipts for one queue, which bounds what waits.

use std::collections::VecDeque;

use super::{
    Malformed, Protocol, Transmit, Wire,
    sending::{Outgoing, Owed},
};
use crate::{
    raw::{
        Offer, Peer, QueueId, Token,
        frame::{Header, Verdict},
    },
    sys::span::Span,
};

/// How many messages to one queue may lack a receipt.
const WINDOW: u8 = 64;

#[derive(Default)]
pub(super) struct Queue {
    /// Zero while the queue is closed.
    slots: usize,
    slot_size: usize,
    filled: VecDeque<Letter>,
    waiting: VecDeque<Letter>,
    /// The buffers of messages that have been read.
    spare: Vec<Vec<u8>>,
}

struct Letter {
    source: Peer,
    /// The sender's name for it.
    id: u32,
    bytes: Vec<u8>,
}

impl Protocol {
    pub(in crate::raw) fn is_queue_open(&self, queue: QueueId) -> bool {
        self.queues[queue.index()].slots > 0
    }

    pub(in crate::raw) fn open_queue(&mut self, id: QueueId, slots: usize, slot_size: usize) {
        let queue = &mut self.queues[id.index()];
        (queue.slots, queue.slot_size) = (slots, slot_size);
        self.admit(id);
    }

    pub(in crate::raw) fn close_queue(&mut self, id: QueueId) {
        let queue = &mut self.queues[id.index()];
        *queue = Queue { waiting: std::mem::take(&mut queue.waiting), ..Queue::default() };
    }

    pub(in crate::raw) fn send_to_queue(
        &mut self,
        wire: &mut impl Wire,
        to: Peer,
        queue: QueueId,
        bytes: &[u8],
        token: Token,
    ) -> Offer {
        let peer = &mut self.peers[to];
        let header = Header::slot(queue, self.sends.vacant_key() as u32);
        if peer.unreceipted[queue.index()] == WINDOW
            || wire.transmit(&peer.contact, header, bytes.into(), None) == Transmit::Busy
        {
            return Offer::Busy;
        }
        peer.unreceipted[queue.index()] += 1;
        self.sends.insert(Outgoing::for_queue(to, queue, token));
        Offer::Taken
    }

    pub(in crate::raw) fn queue_has_message(&self, queue: QueueId) -> bool {
        !self.queues[queue.index()].filled.is_empty()
    }

    pub(in crate::raw) fn receive_from_queue<T>(
        &mut self,
        id: QueueId,
        read: impl FnOnce(Peer, &[u8]) -> T,
    ) -> Option<T> {
        let letter = self.queues[id.index()].filled.pop_front()?;
        self.admit(id);
        let result = read(letter.source, &letter.bytes);
        self.queues[id.index()].spare.push(letter.bytes);
        Some(result)
    }

    pub(super) fn on_slot(
        &mut self,
        source: Peer,
        header: Header,
        payload: Span<'_>,
    ) -> Result<(), Malformed> {
        let id = QueueId(header.class().0);
        let queue = self.queues.get_mut(id.index()).ok_or(Malformed)?;
        let mut bytes = queue.spare.pop().unwrap_or_default();
        bytes.resize(payload.len(), 0);
        payload.copy_to(&mut bytes);
        queue.waiting.push_back(Letter { source, id: header.data(), bytes });
        self.admit(id);
        Ok(())
    }

    /// Gives free slots to the messages that wait, and tells their senders.
    fn admit(&mut self, id: QueueId) {
        while let queue = &mut self.queues[id.index()]
            && queue.filled.len() < queue.slots
            && let Some(letter) = queue.waiting.pop_front()
        {
            let fits = letter.bytes.len() <= queue.slot_size;
            let verdict = if fits { Verdict::Accepted } else { Verdict::TooLong };
            let (source, receipt) = (letter.source, Header::receipt(letter.id, verdict));
            if fits {
                queue.filled.push_back(letter);
            }
            self.owe(source, Owed::Control(receipt));
        }
    }
}
