//! What callers hand to an endpoint, and what they get back.

use super::Failure;

/// Another endpoint, or this one, as an endpoint numbers it.
///
/// Numbers are dense and never reused. A peer gets its number when it is added or when its first
/// message arrives, whichever is earlier, so the numbers need not follow the order of adding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

impl Peer {
    /// The endpoint itself.
    pub const SELF: Peer = Peer(0);

    /// The peer's number, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The way that messages take to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// From an endpoint to itself.
    Loopback,
    /// Between endpoints of one node.
    SharedMemory,
    /// Between nodes.
    Card,
}

/// A space of tags. Messages of one class never match receives of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(pub u8);

impl Class {
    /// The class of [`Envelope::tagged`].
    pub const TAGGED: Class = Class(0);
    /// The class of [`Envelope::UNTAGGED`].
    pub const UNTAGGED: Class = Class(u8::MAX);
}

/// What travels beside a message's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// Which receives may take the message.
    pub class: Class,
    /// What receives select by.
    pub tag: u64,
    /// Immediate data, handed to the receiver with the completion.
    pub data: Option<u32>,
}

impl Envelope {
    /// An untagged message without immediate data.
    pub const UNTAGGED: Envelope = Envelope { class: Class::UNTAGGED, tag: 0, data: None };

    /// A tagged message without immediate data.
    #[inline]
    pub const fn tagged(tag: u64) -> Envelope {
        Envelope { class: Class::TAGGED, tag, data: None }
    }
}

/// Which messages a receive or a probe takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// The class of the message.
    pub class: Class,
    /// The sender, or `None` for any.
    pub source: Option<Peer>,
    /// The tag, in the bits that are not ignored.
    pub tag: u64,
    /// The bits of the tag that may differ.
    pub ignore: u64,
}

impl Selector {
    /// Selects tagged messages.
    #[inline]
    pub const fn tagged(source: Option<Peer>, tag: u64, ignore: u64) -> Selector {
        Selector { class: Class::TAGGED, source, tag, ignore }
    }

    /// Selects untagged messages.
    #[inline]
    pub const fn untagged(source: Option<Peer>) -> Selector {
        Selector { class: Class::UNTAGGED, source, tag: 0, ignore: 0 }
    }
}

/// When a send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once the message will arrive even if this process exits.
    Standard,
    /// Once, in addition, the receiving endpoint has stored it, in a receive's buffer or its own.
    Delivered,
    /// Once, in addition to `Standard`, a receive has matched it.
    Synchronous,
}

/// The caller's name for an operation, returned unchanged with its completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token {
    /// What [`Endpoint::cancel`](super::Endpoint::cancel) finds a receive by.
    pub id: u64,
    /// Anything else that the caller wants back.
    pub flags: u64,
}

impl From<u64> for Token {
    #[inline]
    fn from(id: u64) -> Token {
        Token { id, flags: 0 }
    }
}

/// How far a send got within the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    /// It is complete, and no [`Completion`] follows.
    Complete,
    /// Exactly one [`Completion`] follows.
    Pending,
}

/// Whether a call that never waits took the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Offer {
    /// The bytes were copied.
    Taken,
    /// There is no room towards this destination. Make progress and offer the message again.
    Busy,
}

/// A message, without its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// Who sent it.
    pub source: Peer,
    /// Its class, tag and immediate data.
    pub envelope: Envelope,
    /// How many bytes were sent.
    pub length: usize,
}

/// A message that a receive has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// The message as it was sent.
    pub message: Message,
    /// Where in the buffer it starts: zero, except in a buffer for many messages.
    pub offset: usize,
    /// How many of its bytes were stored.
    pub stored: usize,
}

impl Received {
    /// Whether the message was longer than the room for it.
    #[inline]
    pub fn is_truncated(&self) -> bool {
        self.stored < self.message.length
    }
}

/// A message that was taken out of matching, to be received or discarded by whoever holds this.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Claim(pub(super) u32);

impl Claim {
    /// The claim as a number, to pass through a C interface.
    pub fn into_raw(self) -> u32 {
        self.0
    }

    /// The reverse of [`Claim::into_raw`]. An endpoint refuses a number that is not a claim.
    pub fn from_raw(raw: u32) -> Claim {
        Claim(raw)
    }
}

/// The end of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// What the operation was started with.
    pub token: Token,
    /// How it ended.
    pub outcome: Outcome,
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A send is complete.
    Sent,
    /// A message is in the buffer.
    Received(Received),
    /// A put, a get or a flush is complete.
    Done,
    /// An atomic has taken effect, on a word that had this value.
    Fetched(u64),
    /// A buffer for many messages is used up. This follows the last of its messages.
    Released,
    /// A receive was cancelled before it matched.
    Cancelled,
    /// The operation cannot finish, and its buffer is free.
    Failed(Failure),
}

/// One of an endpoint's receive queues, below [`QUEUES`](super::QUEUES).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(pub u8);

impl QueueId {
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}
