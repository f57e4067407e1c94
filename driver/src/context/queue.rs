//! A receive queue.

use verve_spec::Layout;
use verve_spec::doorbell::{QUEUE_FREED, QUEUE_SETUP, QueueSetup, RingIndex};
use verve_spec::limits::{FIRST_INDEX, LINE_BYTES};
use verve_spec::rings::{
    MAX_SLOT_BYTES, SLOT_MARK_AT, SlotKind, SlotMark, slot_bytes_for, slot_capacity,
    slot_payload_at,
};

use super::window::{Doorbell, Mapped, Window};
use crate::{Error, Result};

/// What a receive queue should hold.
#[derive(Clone, Copy, Debug)]
pub struct QueueShape {
    /// How many messages can wait in it. It is rounded up to a power of two.
    pub slots: usize,
    /// The longest message. The slots may hold more.
    pub message_bytes: usize,
    /// Gives slots back to the card a quarter of the queue at a time. That saves a doorbell per
    /// message, and leaves room for at least three quarters of `slots`.
    pub batched: bool,
}

impl QueueShape {
    /// The most slots that a queue can have.
    pub const MAX_SLOTS: usize = 1 << 15;
    /// The longest message that a slot can hold.
    pub const MAX_MESSAGE_BYTES: usize = slot_capacity(MAX_SLOT_BYTES);
}

pub struct Queue {
    mapped: Mapped,
    id: u8,
    slots: u16,
    slot_bytes: usize,
    batch: u16,
    head: u16,
    /// The head that the card was last told of.
    freed: u16,
    /// The first index whose slot has not been seen filled. It is never behind the head.
    unseen: u16,
    /// How many slots have been seen filled, for the context's count of events.
    seen: u32,
}

impl Queue {
    pub fn open(
        id: u8,
        shape: QueueShape,
        window: &mut Window,
        doorbell: &Doorbell,
    ) -> Result<Self> {
        if !(1..=QueueShape::MAX_SLOTS).contains(&shape.slots) {
            return Err(Error::SlotCount { slots: shape.slots, most: QueueShape::MAX_SLOTS });
        }
        if shape.message_bytes > QueueShape::MAX_MESSAGE_BYTES {
            return Err(Error::TooLong {
                length: shape.message_bytes,
                most: QueueShape::MAX_MESSAGE_BYTES,
            });
        }
        let (slots, slot_bytes) =
            (shape.slots.next_power_of_two(), slot_bytes_for(shape.message_bytes));
        let queue = Self {
            mapped: window.map(slots * slot_bytes)?,
            id,
            slots: slots as u16,
            slot_bytes,
            batch: if shape.batched { (slots as u16 / 4).max(1) } else { 1 },
            head: FIRST_INDEX,
            freed: FIRST_INDEX,
            unseen: FIRST_INDEX,
            seen: 0,
        };
        let setup = QueueSetup {
            page: queue.mapped.page(0),
            slots_log2: slots.ilog2() as u8,
            lines_log2: (slot_bytes / LINE_BYTES).ilog2() as u8,
            open: true,
        };
        doorbell.set(QUEUE_SETUP.at(id.into()), setup);
        Ok(queue)
    }

    /// Tells the card to refuse further messages. Those that it has accepted may still be landing.
    pub fn close(&self, doorbell: &Doorbell) {
        doorbell.set(QUEUE_SETUP.at(self.id.into()), QueueSetup::default());
    }

    pub fn slots(&self) -> u16 {
        self.slots
    }

    pub fn into_memory(self) -> Mapped {
        self.mapped
    }

    #[inline]
    pub fn peek<'a>(
        &'a mut self,
        doorbell: &'a Doorbell,
        unexpected: &'a mut u32,
    ) -> Option<Slot<'a>> {
        let mark = self.mark(self.head)?;
        if self.unseen == self.head {
            self.see_next();
        }
        Some(Slot { queue: self, doorbell, unexpected, mark })
    }

    /// Looks past the head. Returns whether that showed anything new.
    pub fn look_ahead(&mut self) -> bool {
        let before = self.seen;
        while self.mark(self.unseen).is_some() {
            self.see_next();
        }
        self.seen != before
    }

    pub fn seen(&self) -> u32 {
        self.seen
    }

    #[inline]
    fn see_next(&mut self) {
        self.unseen = self.unseen.wrapping_add(1);
        self.seen = self.seen.wrapping_add(1);
    }

    #[inline]
    fn slot_at(&self, index: u16) -> usize {
        usize::from(index & (self.slots - 1)) * self.slot_bytes
    }

    #[inline]
    fn mark(&self, index: u16) -> Option<SlotMark> {
        Some(SlotMark::unpack(self.mapped.memory.read_mark(self.slot_at(index) + SLOT_MARK_AT)))
            .filter(|mark| mark.kind != SlotKind::Empty && mark.index == index)
    }
}

/// The oldest message in a queue. It stays there until it is [released](Slot::release).
pub struct Slot<'a> {
    queue: &'a mut Queue,
    doorbell: &'a Doorbell,
    /// The context's count of released `Unexpected` slots.
    unexpected: &'a mut u32,
    mark: SlotMark,
}

impl Slot<'_> {
    /// The node that sent it.
    pub fn node(&self) -> u16 {
        self.mark.node
    }

    /// The context that sent it.
    pub fn context(&self) -> u8 {
        self.mark.context
    }

    /// What the card made of it.
    pub fn kind(&self) -> SlotKind {
        self.mark.kind
    }

    /// The name of the receive that it has matched, if its kind says that it has.
    pub fn receive(&self) -> u16 {
        self.mark.receive
    }

    /// Its length in bytes.
    pub fn length(&self) -> usize {
        self.mark.length.into()
    }

    /// Fills `bytes` from the message, starting at its byte `from`.
    ///
    /// # Panics
    /// If that reaches past the message's end.
    #[inline]
    pub fn read(&self, from: usize, bytes: &mut [u8]) {
        assert!(from + bytes.len() <= self.length(), "read past the end of a message");
        let payload = self.queue.slot_at(self.queue.head) + slot_payload_at(self.length());
        self.queue.mapped.memory.read(payload + from, bytes);
    }

    /// A copy of the whole message.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.length()];
        self.read(0, &mut bytes);
        bytes
    }

    /// Gives the slot back, and moves on to the next message.
    #[inline]
    pub fn release(self) {
        *self.unexpected =
            self.unexpected.wrapping_add((self.mark.kind == SlotKind::Unexpected).into());
        let queue = self.queue;
        queue.head = queue.head.wrapping_add(1);
        if queue.head.wrapping_sub(queue.freed) >= queue.batch {
            queue.freed = queue.head;
            self.doorbell.set(QUEUE_FREED.at(queue.id.into()), RingIndex { index: queue.freed });
        }
    }
}
