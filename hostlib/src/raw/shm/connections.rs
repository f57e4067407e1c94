//! Making, watching and ending the connections that rings travel over.

use std::{
    io, mem,
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    net::{self, Shutdown, sockopt},
    process::{self, PidfdFlags},
};

use super::{
    Inbound, Outbound, Shm,
    ring::{Geometry, Reader, Writer},
};
use crate::{
    raw::{
        Address, Cause, Peer,
        protocol::{Contact, Protocol},
    },
    sys::{poller::Poller, socket},
};

/// How many peers get a wide ring. The rest get narrow ones, so that many peers cost little.
const WIDE_RINGS: usize = 4;
/// How long a connection that the kernel had no room for is put off.
const RETRY_PAUSE: Duration = Duration::from_millis(1);

/// The first bytes on a connection. The ring's descriptor comes with them.
struct Greeting {
    from: Address,
    /// The receiver's key.
    key: u64,
    geometry: Geometry,
}

impl Greeting {
    const SIZE: usize = Address::SIZE + size_of::<u64>() + 1;

    fn to_bytes(&self) -> Vec<u8> {
        let is_wide = u8::from(self.geometry == Geometry::WIDE);
        [&self.from.to_bytes()[..], &self.key.to_le_bytes(), &[is_wide]].concat()
    }

    fn parse(bytes: [u8; Greeting::SIZE]) -> Option<Greeting> {
        let (from, rest) = bytes.split_at(Address::SIZE);
        let (key, rest) = rest.split_first_chunk()?;
        Some(Greeting {
            from: Address::from_bytes(from).ok()?,
            key: u64::from_le_bytes(*key),
            geometry: if rest == [1] { Geometry::WIDE } else { Geometry::NARROW },
        })
    }
}

/// What a descriptor in the poller is.
#[derive(Clone, Copy)]
enum Watch {
    /// The listener, or a connection that has yet to greet.
    Stranger,
    Inbound(Peer),
    Outbound(Peer),
    Process(Peer),
}

impl Watch {
    /// Never zero, which is left to the card.
    fn key(self) -> u64 {
        let (kind, number) = match self {
            Watch::Stranger => (1, 0),
            Watch::Inbound(peer) => (2, peer.0),
            Watch::Outbound(peer) => (3, peer.0),
            Watch::Process(peer) => (4, peer.0),
        };
        kind << 32 | u64::from(number)
    }

    fn from_key(key: u64) -> Option<Watch> {
        let peer = Peer(key as u32);
        [Watch::Stranger, Watch::Inbound(peer), Watch::Outbound(peer), Watch::Process(peer)]
            .into_iter()
            .find(|watch| watch.key() == key)
    }
}

pub(super) fn listen(address: &Address, poller: &Poller) -> io::Result<OwnedFd> {
    let listener = socket::listen(&address.socket_name())?;
    poller.add(&listener, Watch::Stranger.key())?;
    Ok(listener)
}

fn cause_of(error: &io::Error) -> Cause {
    match Errno::from_io_error(error) {
        Some(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE) => Cause::PeerGone,
        Some(errno) => Cause::System(errno.raw_os_error()),
        None => Cause::Protocol,
    }
}

impl Shm {
    /// Makes the ring to a peer. False if that must be tried again, or the peer is doomed.
    pub(super) fn connect(&mut self, to: &Contact) -> bool {
        if self.doomed.iter().any(|&(peer, _)| peer == to.peer) {
            return false;
        }
        match self.dial(to) {
            Ok(link) => {
                self.watch_process(to.peer, &link.socket);
                self.outbound.resize_with(self.outbound.len().max(to.peer.index() + 1), || None);
                self.outbound[to.peer.index()] = Some(link);
                self.wants_check |= to.peer == Peer::SELF;
            }
            Err(error) if socket::is_congestion(&error) => {
                self.congested.get_or_insert_with(Instant::now);
            }
            Err(error) => self.doom(to.peer, cause_of(&error)),
        }
        self.outbound(to.peer).is_some()
    }

    fn dial(&self, to: &Contact) -> io::Result<Outbound> {
        let is_wide = self.outbound.iter().flatten().count() < WIDE_RINGS;
        let geometry = if is_wide { Geometry::WIDE } else { Geometry::NARROW };
        let greeting = Greeting { from: self.address, key: to.address.key, geometry };
        let (ring, file) = Writer::create(geometry)?;
        let socket = socket::connect(&to.address.socket_name())?;
        socket::send_greeting(&socket, &greeting.to_bytes(), &file)?;
        self.poller.add(&socket, Watch::Outbound(to.peer).key())?;
        Ok(Outbound { ring, socket })
    }

    /// Where the kernel has no pidfds, or hides the process, the sockets must do.
    fn watch_process(&mut self, peer: Peer, socket: &OwnedFd) {
        if self.is_connected(peer) {
            return;
        }
        let Ok(credentials) = sockopt::socket_peercred(socket) else { return };
        match process::pidfd_open(credentials.pid, PidfdFlags::empty()) {
            Ok(pidfd) if self.poller.add(&pidfd, Watch::Process(peer).key()).is_ok() => {
                self.processes.push((peer, pidfd));
            }
            Err(Errno::SRCH) => self.doom(peer, Cause::PeerGone),
            _ => {}
        }
    }

    fn doom(&mut self, peer: Peer, cause: Cause) {
        self.doomed.push((peer, cause));
        self.wants_check = true;
    }

    /// Takes new connections, knocks and deaths. True if there were any.
    pub(in crate::raw) fn check(&mut self, protocol: &mut Protocol) -> bool {
        let may_retry = self.congested.take_if(|since| since.elapsed() > RETRY_PAUSE).is_some();
        let mut moved = may_retry || !self.doomed.is_empty();
        for watch in self.poller.ready().into_iter().filter_map(Watch::from_key) {
            moved = true;
            match watch {
                Watch::Stranger => self.admit_strangers(protocol),
                Watch::Process(peer) => self.doom(peer, Cause::PeerGone),
                Watch::Outbound(peer) => {
                    if self.outbound(peer).is_some_and(|link| !socket::clear_knocks(&link.socket)) {
                        self.doom(peer, Cause::PeerGone);
                    }
                }
                Watch::Inbound(peer) => {
                    let link = self.inbound.iter().find(|link| link.peer == peer);
                    if link.is_some_and(|link| !socket::clear_knocks(&link.socket)) {
                        self.doom(peer, Cause::PeerGone);
                    }
                }
            }
        }
        while !self.doomed.is_empty() {
            let doomed = mem::take(&mut self.doomed);
            // A peer's last frames may be in a ring that is still waiting at the socket.
            self.admit_strangers(protocol);
            for (peer, cause) in doomed {
                self.bury(peer, cause, protocol);
            }
        }
        self.wants_check = false;
        moved
    }

    fn admit_strangers(&mut self, protocol: &mut Protocol) {
        for socket in mem::take(&mut self.strangers) {
            self.poller.remove(&socket);
            self.admit(socket, protocol);
        }
        loop {
            match socket::accept(&self.listener) {
                Ok(Some(socket)) => self.admit(socket, protocol),
                Ok(None) => return,
                Err(error) => {
                    self.poller.remove(&self.listener);
                    _ = net::shutdown(&self.listener, Shutdown::Both);
                    return protocol.break_down(cause_of(&error));
                }
            }
        }
    }

    /// Reads a greeting. A connection that brings a wrong one is closed, which its maker notices.
    fn admit(&mut self, socket: OwnedFd, protocol: &mut Protocol) {
        let (bytes, file) = match socket::receive_greeting(&socket) {
            Ok(Some(greeting)) => greeting,
            Ok(None) => {
                if self.poller.add(&socket, Watch::Stranger.key()).is_ok() {
                    self.strangers.push(socket);
                }
                return;
            }
            Err(_) => return,
        };
        if let Some(Greeting { from, key, geometry }) = Greeting::parse(bytes)
            && (key, from.node) == (self.address.key, self.address.node)
            && let Ok(peer) = protocol.peers.add(from)
            && protocol.peers[peer].failure.is_none()
        {
            let watched =
                |ring| self.poller.add(&socket, Watch::Inbound(peer).key()).map(|()| ring);
            match file.and_then(|file| Reader::open(&file, geometry)).and_then(watched) {
                Ok(ring) => {
                    self.watch_process(peer, &socket);
                    self.inbound.push(Inbound { ring, peer, socket });
                }
                Err(error) => {
                    self.doom(peer, cause_of(&error));
                    protocol.break_down(cause_of(&error));
                }
            }
        }
    }

    fn bury(&mut self, peer: Peer, cause: Cause, protocol: &mut Protocol) {
        for mut link in self.inbound.extract_if(.., |link| link.peer == peer) {
            // A corrupt ring has nothing more to give.
            _ = link.drain(protocol);
            self.poller.remove(&link.socket);
        }
        if let Some(link) = self.outbound.get_mut(peer.index()).and_then(Option::take) {
            self.poller.remove(&link.socket);
        }
        for (_, pidfd) in self.processes.extract_if(.., |(watched, _)| *watched == peer) {
            self.poller.remove(&pidfd);
        }
        protocol.lose(peer, cause);
    }

    /// Tells every peer that this endpoint has closed, even if a forked child holds its sockets.
    pub(in crate::raw) fn hang_up(&self) {
        _ = net::shutdown(&self.listener, Shutdown::Both);
        while let Ok(Some(_)) = socket::accept(&self.listener) {}
        let outbound = self.outbound.iter().flatten().map(|link| &link.socket);
        for socket in
            self.inbound.iter().map(|link| &link.socket).chain(outbound).chain(&self.strangers)
        {
            _ = net::shutdown(socket, Shutdown::Both);
        }
    }
}
