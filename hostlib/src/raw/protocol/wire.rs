//! What the protocols ask of the routes.

use verve_driver::{RegionKey, Remote};

use super::Contact;
use crate::raw::{Atomic, Peer, Reach, Token, frame::Header};
use crate::sys::span::{Room, Span};

/// Up to this length, copying a buffer is cheaper than pinning it.
pub(in crate::raw) const COPY_LIMIT: usize = 16 << 10;

/// The most that one get brings, and so the most that a receive pins at a time.
pub(in crate::raw) const PIECE: usize = 1 << 30;

/// Carries frames to peers, each peer's in order.
pub(in crate::raw) trait Wire {
    /// The longest payload of a frame to this peer.
    fn max_payload(&self, to: &Contact) -> usize;

    /// Copies a frame, if there is room. A wire that finds the peer dead is busy until it has
    /// called [`Protocol::lose`](super::Protocol::lose).
    fn transmit(
        &mut self,
        to: &Contact,
        header: Header,
        payload: Span<'_>,
        token: Option<Token>,
    ) -> Transmit;

    /// Starts opening the `bytes` of a send to other cards' gets. `None` if the card cannot have them.
    ///
    /// Peers can be told at once. The opening is ahead of that in the card, and a get that came
    /// sooner all the same would fail, and its receiver fetch instead.
    fn lend(&mut self, bytes: Span<'static>, send: usize) -> Option<Loan>;

    /// Has the card work on a peer's memory. Once that has started, the wire calls
    /// [`Protocol::on_errand`](super::Protocol::on_errand) exactly once.
    fn start(&mut self, to: &Contact, errand: Errand, transfer: Transfer<'_>) -> Started;
}

/// What a wire did with a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) enum Transmit {
    /// The frame is in the peer's memory.
    Arrived,
    /// The wire has the frame, and will complete the token.
    InFlight,
    Busy,
}

/// Memory that is open as a region on the card.
#[derive(Clone, Copy)]
pub(in crate::raw) struct Loan {
    pub(in crate::raw) key: RegionKey,
}

/// Work for the card.
#[derive(Clone, Copy)]
pub(in crate::raw) enum Transfer<'a> {
    Put(Remote, Span<'a>, Reach),
    Get(Remote, &'a Room),
    Atomic(Remote, Atomic),
    /// Ends once the earlier puts to the peer are in its memory.
    Flush,
}

/// What the protocol wants a transfer for.
#[derive(Clone, Copy)]
pub(in crate::raw) enum Errand {
    Access(usize),
    Pull(usize),
    Flush(Peer),
}

/// Whether the card took a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) enum Started {
    Yes,
    Busy,
    /// It cannot reach the local buffer.
    Unable,
}
