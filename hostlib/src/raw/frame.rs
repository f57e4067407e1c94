//! What endpoints say to each other, on every route: a 16-byte header and a payload.

use super::{Class, Envelope, QueueId};
use crate::sys::span::Span;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A whole message.
    Eager,
    /// A message's envelope. The payload is an [`Announcement`].
    Announce,
    /// Asks for the first `tag` bytes of the announced send `data`.
    Fetch,
    /// The next bytes of the oldest unfinished fetch. Each fetch gets at least one.
    Chunk,
    /// A message for queue `class`, which its sender calls `data`.
    Slot,
    /// Answers the `Slot` frame `data`, and `tag` is a [`Verdict`]. Without `data`, answers the
    /// oldest frame that asked for a receipt.
    Receipt,
    /// Shows whether the peer is still there.
    Ping,
    /// The sender's address, ahead of its first frame through the card.
    Hello,
}

/// What a receiver did with a message for a queue.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Accepted,
    TooLong,
}

/// A frame's header, as two words.
///
/// | bits of `control` | meaning |
/// |---|---|
/// | 0 to 2 | kind |
/// | 3 | whether `data` is present |
/// | 4 | whether the frame asks for a receipt |
/// | 8 to 15 | class |
/// | 16 to 31 | left to the route |
/// | 32 to 63 | data |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub(super) control: u64,
    pub(super) tag: u64,
}

const KIND: u64 = 7;
const HAS_DATA: u64 = 1 << 3;
const WANTS_RECEIPT: u64 = 1 << 4;

impl Header {
    pub(super) const SIZE: usize = 16;

    #[inline]
    pub(super) fn new(kind: Kind, envelope: Envelope) -> Header {
        let data = envelope.data.map_or(0, |data| u64::from(data) << 32 | HAS_DATA);
        Header { control: kind as u64 | u64::from(envelope.class.0) << 8 | data, tag: envelope.tag }
    }

    pub(super) fn bare(kind: Kind) -> Header {
        Header { control: kind as u64, tag: 0 }
    }

    pub(super) fn fetch(send: u32, length: usize) -> Header {
        Header::new(Kind::Fetch, Envelope { data: Some(send), ..Envelope::tagged(length as u64) })
    }

    pub(super) fn slot(queue: QueueId, id: u32) -> Header {
        Header::new(Kind::Slot, Envelope { class: Class(queue.0), tag: 0, data: Some(id) })
    }

    pub(super) fn asking_receipt(self, ask: bool) -> Header {
        Header { control: self.control | if ask { WANTS_RECEIPT } else { 0 }, ..self }
    }

    #[inline]
    pub(super) fn wants_receipt(self) -> bool {
        self.control & WANTS_RECEIPT != 0
    }

    pub(super) fn receipt(id: u32, verdict: Verdict) -> Header {
        Header::new(Kind::Receipt, Envelope { data: Some(id), ..Envelope::tagged(verdict as u64) })
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self.control & KIND {
            0 => Kind::Eager,
            1 => Kind::Announce,
            2 => Kind::Fetch,
            3 => Kind::Chunk,
            4 => Kind::Slot,
            5 => Kind::Receipt,
            6 => Kind::Ping,
            _ => Kind::Hello,
        }
    }

    #[inline]
    pub(super) fn class(self) -> Class {
        Class((self.control >> 8) as u8)
    }

    #[inline]
    pub(super) fn data(self) -> u32 {
        (self.control >> 32) as u32
    }

    #[inline]
    pub(super) fn envelope(self) -> Envelope {
        let data = (self.control & HAS_DATA != 0).then_some(self.data());
        Envelope { class: self.class(), tag: self.tag, data }
    }

    pub(super) fn verdict(self) -> Option<Verdict> {
        [Verdict::Accepted, Verdict::TooLong].get(self.tag as usize).copied()
    }

    pub(super) fn to_bytes(self) -> [u8; Header::SIZE] {
        pack(self.control, self.tag)
    }

    pub(super) fn from_bytes(bytes: [u8; Header::SIZE]) -> Header {
        let (control, tag) = unpack(bytes);
        Header { control, tag }
    }
}

/// Stands in for the bytes of a message, which stay with the sender until they are fetched.
#[derive(Clone, Copy, Debug)]
pub(super) struct Announcement {
    /// The sender's name for the send.
    pub(super) send: u32,
    pub(super) length: usize,
}

impl Announcement {
    pub(super) fn to_bytes(self) -> [u8; 16] {
        pack(self.send.into(), self.length as u64)
    }

    pub(super) fn parse(payload: Span<'_>) -> Option<Announcement> {
        let (send, length) = unpack(payload.to_array()?);
        Some(Announcement { send: send.try_into().ok()?, length: length.try_into().ok()? })
    }
}

fn pack(low: u64, high: u64) -> [u8; 16] {
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

fn unpack(bytes: [u8; 16]) -> (u64, u64) {
    let both = u128::from_le_bytes(bytes);
    (both as u64, (both >> 64) as u64)
}
