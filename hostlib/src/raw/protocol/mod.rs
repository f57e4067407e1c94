//! What frames mean, on every route. Nothing here makes a system call or knows a route's layout.
//!
//! Routes hand frames to [`Protocol::deliver`]. What that gives rise to waits in the peer's
//! backlog until [`Protocol::flush`] passes it to a [`Wire`].

mod peers;
mod queues;
mod receiving;
mod sending;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use slab::Slab;

pub(super) use self::peers::{Contact, Peers};
use self::{
    queues::Queue,
    receiving::{Arrival, Pool, Target},
    sending::{Outgoing, Owed},
};
use super::{
    Address, Cause, Completion, Failure, Outcome, Peer, QUEUES, Token,
    frame::{Header, Kind},
    matcher::{ByClass, Posted, Unexpected},
};
use crate::sys::span::Span;

/// Carries frames to peers, each peer's in order.
pub(super) trait Wire {
    /// The longest payload of a frame to this peer.
    fn max_payload(&self, to: &Contact) -> usize;

    /// Copies a frame, if there is room. A wire that finds the peer dead is busy until it has
    /// called [`Protocol::lose`].
    fn transmit(
        &mut self,
        to: &Contact,
        header: Header,
        payload: Span<'_>,
        token: Option<Token>,
    ) -> Transmit;
}

/// What a wire did with a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transmit {
    /// The frame is in the peer's memory.
    Arrived,
    /// The wire has the frame, and will complete the token.
    InFlight,
    Busy,
}

/// A frame that no endpoint would have sent.
struct Malformed;

pub(super) struct Protocol {
    pub(super) peers: Peers,
    completions: VecDeque<Completion>,
    posted: ByClass<Posted<Target>>,
    unexpected: ByClass<Unexpected<Arrival>>,
    claimed: Slab<Arrival>,
    pools: Slab<Pool>,
    sends: Slab<Outgoing>,
    queues: [Queue; QUEUES],
    /// The peers that have something left to transmit.
    owed: Vec<Peer>,
    /// Why a whole route is lost. No receive from any source can then count on its message.
    breakdown: Option<Failure>,
}

impl Protocol {
    pub(super) fn new(address: Address) -> Protocol {
        Protocol {
            peers: Peers::new(address),
            completions: VecDeque::new(),
            posted: Default::default(),
            unexpected: Default::default(),
            claimed: Slab::new(),
            pools: Slab::new(),
            sends: Slab::new(),
            queues: Default::default(),
            owed: Vec::new(),
            breakdown: None,
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, token: Token, outcome: Outcome) {
        self.completions.push_back(Completion { token, outcome });
    }

    #[inline]
    pub(super) fn next_completion(&mut self) -> Option<Completion> {
        self.completions.pop_front()
    }

    pub(super) fn has_completion(&self) -> bool {
        !self.completions.is_empty()
    }

    /// The peers for which [`Protocol::flush`] has work.
    #[inline]
    pub(super) fn owed(&self) -> &[Peer] {
        &self.owed
    }

    /// Takes the next frame from `source`.
    #[inline(always)]
    pub(super) fn deliver(&mut self, source: Peer, header: Header, payload: Span<'_>) {
        if header.kind() == Kind::Eager && !header.wants_receipt() {
            self.on_eager(source, header, payload);
        } else {
            self.deliver_other(source, header, payload);
        }
    }

    #[inline(never)]
    fn deliver_other(&mut self, source: Peer, header: Header, payload: Span<'_>) {
        let understood = match header.kind() {
            Kind::Eager => {
                self.on_eager(source, header, payload);
                Ok(())
            }
            Kind::Announce => self.on_announce(source, header, payload),
            Kind::Fetch => self.on_fetch(source, header),
            Kind::Chunk => self.on_chunk(source, payload),
            Kind::Slot => self.on_slot(source, header, payload),
            Kind::Receipt => self.on_receipt(source, header),
            Kind::Ping => Ok(()),
            Kind::Hello => Err(Malformed),
        };
        if let Err(Malformed) = understood {
            self.lose(source, Cause::Protocol);
        } else if header.wants_receipt() {
            self.owe(source, Owed::Control(Header::bare(Kind::Receipt)));
        }
    }

    /// Fails all that depends on `peer`, now and from now on. Its route first delivers what the
    /// peer had sent, and those messages can still be received.
    #[cold]
    pub(super) fn lose(&mut self, peer: Peer, cause: Cause) -> Failure {
        if let Some(failure) = self.peers[peer].failure {
            return failure;
        }
        let failure = self.peers.failure(peer, cause);
        self.peers[peer].failure = Some(failure);
        self.fail_sends(failure);
        self.fail_fetches(failure);
        self.fail_receives(Some(peer), failure);
        failure
    }

    /// Fails the receives that take any source, now and from now on.
    #[cold]
    pub(super) fn break_down(&mut self, cause: Cause) {
        let failure = *self.breakdown.get_or_insert(self.peers.failure(Peer::SELF, cause));
        self.fail_receives(None, failure);
    }

    /// Fails once the endpoint has broken down.
    #[inline]
    pub(super) fn check_whole(&self) -> super::Result<()> {
        self.breakdown.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// The live peers whose death would fail something, or that the caller has asked about.
    pub(super) fn take_awaited(&mut self) -> Vec<Peer> {
        let senders = self.sends.iter().map(|(_, send)| send.peer);
        for peer in self.posted.all().flat_map(|posted| posted.sources()).chain(senders) {
            self.peers[peer].awaited = true;
        }
        self.peers.take_awaited()
    }
}
