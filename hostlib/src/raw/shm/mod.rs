//! The route within a node, and from an endpoint to itself.
//!
//! On its first frame to a peer, a sender makes a [ring] and passes it over a new connection to the
//! peer's socket. That needs nothing of the peer, and the ring outlives the sender. The connection
//! then carries only knocks, which wake a sleeper, and its closing tells of a death.

mod connections;
mod ring;

use std::{io, os::fd::OwnedFd, time::Instant};

use self::ring::{Corrupt, Geometry, Reader, Writer};
use super::{
    Address, Cause, Peer,
    frame::Header,
    protocol::{Contact, Protocol},
};
use crate::sys::{poller::Poller, socket, span::Span};

struct Outbound {
    ring: Writer,
    socket: OwnedFd,
}

struct Inbound {
    ring: Reader,
    peer: Peer,
    socket: OwnedFd,
}

pub(super) struct Shm {
    address: Address,
    poller: Poller,
    listener: OwnedFd,
    /// By peer.
    outbound: Vec<Option<Outbound>>,
    inbound: Vec<Inbound>,
    /// The peers whose rings had no room for a frame, and have not been read from since.
    blocked: Vec<Peer>,
    /// Connections whose greeting has yet to come.
    strangers: Vec<OwnedFd>,
    /// A pidfd for each connected peer, whose sockets may live on in a child that it forked.
    processes: Vec<(Peer, OwnedFd)>,
    /// Peers found dead, whose last frames have yet to be delivered.
    doomed: Vec<(Peer, Cause)>,
    /// A frame has been sent since the last poll.
    in_burst: bool,
    /// [`Shm::check`] is known to have work.
    wants_check: bool,
    /// When a connection had to be put off, until it is time to try again.
    congested: Option<Instant>,
}

impl Shm {
    pub(super) fn open(address: Address, poller: Poller) -> io::Result<Shm> {
        Ok(Shm {
            listener: connections::listen(&address, &poller)?,
            address,
            poller,
            outbound: Vec::new(),
            inbound: Vec::new(),
            strangers: Vec::new(),
            processes: Vec::new(),
            doomed: Vec::new(),
            in_burst: false,
            wants_check: false,
            congested: None,
            blocked: Vec::new(),
        })
    }

    #[inline]
    fn outbound(&self, peer: Peer) -> Option<&Outbound> {
        self.outbound.get(peer.index())?.as_ref()
    }

    #[inline]
    pub(super) fn max_payload(&self, peer: Peer) -> usize {
        self.outbound(peer).map_or(Geometry::NARROW.max_payload(), |link| link.ring.max_payload())
    }

    /// False if there is no room.
    #[inline(always)]
    pub(super) fn transmit(&mut self, to: &Contact, header: Header, payload: Span<'_>) -> bool {
        let Some(Some(link)) = self.outbound.get_mut(to.peer.index()) else {
            return self.transmit_first(to, header, payload);
        };
        if !link.ring.push(header, payload) {
            self.block(to.peer);
            return false;
        }
        if std::mem::replace(&mut self.in_burst, true) {
            link.ring.prepare_for_more(payload.len());
        }
        if link.ring.reader_sleeps().lower() {
            socket::knock(&link.socket);
        }
        true
    }

    #[cold]
    #[inline(never)]
    fn transmit_first(&mut self, to: &Contact, header: Header, payload: Span<'_>) -> bool {
        self.connect(to) && self.transmit(to, header, payload)
    }

    #[cold]
    fn block(&mut self, peer: Peer) {
        if !self.blocked.contains(&peer) {
            self.blocked.push(peer);
        }
    }

    /// True if a ring that was full has been read from.
    #[inline(never)]
    fn unblock(&mut self) -> bool {
        let before = self.blocked.len();
        self.blocked.retain(|peer| {
            self.outbound[peer.index()].as_mut().is_some_and(|link| !link.ring.catch_up())
        });
        self.blocked.len() < before
    }

    /// Delivers the frames that have come. True if there were any, or if room has come free.
    #[inline(always)]
    pub(super) fn poll(&mut self, protocol: &mut Protocol) -> bool {
        self.in_burst = false;
        let mut moved = !self.blocked.is_empty() && self.unblock();
        for link in &mut self.inbound {
            if link.ring.has_frame() {
                match link.drain(protocol) {
                    Ok(()) => moved = true,
                    Err(Corrupt) => self.doomed.push((link.peer, Cause::Protocol)),
                }
            }
        }
        moved
    }

    #[inline]
    pub(super) fn wants_check(&self) -> bool {
        self.wants_check
    }

    /// Whether the peer's death would be noticed without sending to it.
    pub(super) fn is_connected(&self, peer: Peer) -> bool {
        self.outbound(peer).is_some() || self.inbound.iter().any(|link| link.peer == peer)
    }

    /// Asks peers to knock when they bring a frame, or room that was wanted. True if that is new
    /// to any of them, or if something can only be retried: the sleep must then be short.
    pub(super) fn arm(&mut self) -> bool {
        let mut fresh = self.congested.is_some();
        for link in &self.inbound {
            fresh |= link.ring.reader_sleeps().raise();
        }
        for link in self.blocked.iter().filter_map(|&peer| self.outbound(peer)) {
            fresh |= link.ring.writer_sleeps().raise();
        }
        fresh
    }

    /// Spares the peers their knocks.
    pub(super) fn disarm(&self) {
        for link in &self.inbound {
            link.ring.reader_sleeps().lower();
        }
    }
}

impl Inbound {
    /// Takes at most one ring's worth, so that a fast sender cannot keep the caller here.
    #[inline(never)]
    fn drain(&mut self, protocol: &mut Protocol) -> Result<(), Corrupt> {
        for _ in 0..self.ring.capacity() {
            if !self.ring.pop(|header, payload| protocol.deliver(self.peer, header, payload))? {
                break;
            }
        }
        if self.ring.writer_sleeps().lower() {
            socket::knock(&self.socket);
        }
        Ok(())
    }
}
