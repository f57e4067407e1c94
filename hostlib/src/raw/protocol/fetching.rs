//! Bringing in the bytes of an announced message, once it has matched.
//!
//! If the sender has lent its buffer to its card, this card *pulls* from it. Otherwise, or if that
//! fails for any reason, the receiver *fetches*: it asks the sender to stream the bytes as frames.

use std::mem;

use verve_driver::{RegionKey, Remote};

use super::receiving::Landing;
use super::sending::Owed;
use super::{COPY_LIMIT, Errand, Malformed, PIECE, Protocol, Started, Transfer, Wire};
use crate::raw::frame::{Announcement, Header, Kind};
use crate::raw::{Cause, Failure, Message, Outcome, Peer, Received, Token};
use crate::sys::span::{Room, Span};

/// A matched message whose bytes have yet to come.
pub(super) struct Incoming {
    landing: Landing,
    received: Received,
    /// The sender's name for it.
    send: u32,
    /// How many bytes are in place.
    filled: usize,
}

impl Incoming {
    fn new(message: Message, from: Announcement, landing: Landing) -> Incoming {
        let stored = landing.room.len().min(message.length);
        let received = Received { message, offset: landing.offset, stored };
        Incoming { landing, received, send: from.send, filled: 0 }
    }

    fn missing(&self) -> usize {
        self.received.stored - self.filled
    }

    /// Where the next bytes go, at most `limit` of them.
    fn next_room(&mut self, limit: usize) -> Room {
        self.landing.room.part(self.filled, limit.min(self.missing()))
    }
}

pub(super) struct Pull {
    incoming: Incoming,
    from: RegionKey,
}

impl Protocol {
    pub(super) fn bring_in(&mut self, message: Message, from: Announcement, landing: Landing) {
        let incoming = Incoming::new(message, from, landing);
        match from.loan().filter(|_| incoming.missing() > COPY_LIMIT) {
            Some(from) => self.pull(Pull { incoming, from }),
            None => self.fetch(incoming),
        }
    }

    fn fetch(&mut self, incoming: Incoming) {
        let source = incoming.received.message.source;
        if let Some(failure) = self.peers[source].failure {
            return self.finish(incoming.landing, Outcome::Failed(failure));
        }
        self.owe(source, Owed::Control(Header::fetch(incoming.send, incoming.received.stored)));
        self.peers[source].fetches.push_back(Incoming { filled: 0, ..incoming });
    }

    pub(super) fn on_chunk(&mut self, source: Peer, payload: Span<'_>) -> Result<(), Malformed> {
        let fetches = &mut self.peers[source].fetches;
        let fetch = fetches.front_mut().filter(|fetch| payload.len() <= fetch.missing());
        let fetch = fetch.ok_or(Malformed)?;
        fetch.next_room(payload.len()).fill(payload);
        fetch.filled += payload.len();
        if let Some(fetch) = fetches.pop_front_if(|fetch| fetch.missing() == 0) {
            self.finish(fetch.landing, Outcome::Received(fetch.received));
        }
        Ok(())
    }

    fn pull(&mut self, pull: Pull) {
        let source = pull.incoming.received.message.source;
        if let Some(failure) = self.peers[source].failure {
            return self.finish(pull.incoming.landing, Outcome::Failed(failure));
        }
        self.peers[source].pulls.push_back(self.pulls.insert(pull));
        self.list(source);
    }

    pub(super) fn flush_pulls(&mut self, wire: &mut impl Wire, peer: Peer) -> bool {
        let mut moved = false;
        while let Some(&id) = self.peers[peer].pulls.front() {
            let Pull { incoming, from } = &mut self.pulls[id];
            let at = Remote { key: *from, offset: incoming.filled as u64 };
            let transfer = Transfer::Get(at, &incoming.next_room(PIECE));
            match wire.start(&self.peers[peer].contact, Errand::Pull(id), transfer) {
                Started::Yes => {}
                Started::Busy => break,
                Started::Unable => {
                    let pull = self.pulls.remove(id);
                    self.fetch(pull.incoming);
                }
            }
            self.peers[peer].pulls.pop_front();
            moved = true;
        }
        moved
    }

    pub(super) fn on_pulled(&mut self, id: usize, result: Result<Span<'_>, Cause>) {
        let Pull { mut incoming, from } = self.pulls.remove(id);
        let Ok(bounced) = result else { return self.fetch(incoming) };
        incoming.next_room(PIECE).fill(bounced);
        incoming.filled += incoming.missing().min(PIECE);
        if incoming.missing() > 0 {
            return self.pull(Pull { incoming, from });
        }
        self.end_pull(incoming);
    }

    /// Ends a receive that the card has matched and pulled for by itself.
    pub(in crate::raw) fn on_card_fetched(
        &mut self,
        source: Peer,
        header: Header,
        from: Announcement,
        room: Room,
        token: Token,
        result: Result<(), Cause>,
    ) {
        let message = Message { source, envelope: header.envelope(), length: from.length };
        let incoming = Incoming::new(message, from, Landing::whole(room, Some(token)));
        if result.is_ok() { self.end_pull(incoming) } else { self.fetch(incoming) }
    }

    fn end_pull(&mut self, Incoming { landing, received, send, .. }: Incoming) {
        self.owe(received.message.source, Owed::Control(Header::naming(Kind::Pulled, send)));
        self.finish(landing, Outcome::Received(received));
    }

    /// A pull that the card has started keeps its buffer until the card has reported on it.
    pub(super) fn fail_incoming(&mut self, failure: Failure) {
        let state = &mut self.peers[failure.peer];
        let mut doomed = mem::take(&mut state.fetches);
        doomed.extend(state.pulls.drain(..).map(|id| self.pulls.remove(id).incoming));
        for incoming in doomed {
            self.finish(incoming.landing, Outcome::Failed(failure));
        }
    }

    pub(super) fn abandon_incoming(&mut self) {
        let pulls = self.pulls.iter_mut().map(|(_, pull)| &mut pull.incoming);
        for incoming in pulls.chain(self.peers.all_mut().flat_map(|state| &mut state.fetches)) {
            incoming.landing = Landing::whole(Room::NONE, None);
        }
    }
}
