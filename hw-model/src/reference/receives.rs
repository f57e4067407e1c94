//! A context's receives: a plain list in the order of posting.

use std::collections::VecDeque;

use verve_spec::Layout;
use verve_spec::matching::{
    IGNORE_AT, LANDING_AT, Landing, OFFER_TARGET_AT, OFFER_TERMS_AT, OfferTerms, TAG_AT,
    UNEXPECTED_BITS, WANTED_AT, Wanted,
};
use verve_spec::remote::{ACCESS_BYTES, Access, Extent, LOCAL_AT, Target};
use verve_spec::rings::{
    Command, CommandHeader, Envelope, INLINE_BYTES, Opcode, SlotKind, Status, Treatment, word_at,
};

/// A receive, as its `Post` gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Receive {
    /// With `seen` cleared.
    wanted: Wanted,
    tag: u64,
    ignore: u64,
    bytes: u32,
    local: u64,
}

impl Receive {
    fn of(body: &[u8]) -> Self {
        Self {
            wanted: Wanted { seen: 0, ..Wanted::unpack(word_at(body, WANTED_AT)) },
            tag: word_at(body, TAG_AT),
            ignore: word_at(body, IGNORE_AT),
            bytes: Landing::unpack(word_at(body, LANDING_AT)).bytes,
            local: word_at(body, LOCAL_AT),
        }
    }

    fn wants(&self, source: (u16, u8), tag: u64) -> bool {
        let Wanted { node, context, any_source, .. } = self.wanted;
        (any_source || (node, context) == source) && (tag ^ self.tag) & !self.ignore == 0
    }
}

/// The card's side of tag matching for one context. It does no I/O, so that the model check can run it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Receives {
    /// The mask of an exact receive.
    pub usual_mask: u64,
    posted: VecDeque<Receive>,
    unexpected: u32,
    last_post_failed: bool,
}

impl Receives {
    /// How many are posted.
    pub fn count(&self) -> usize {
        self.posted.len()
    }

    /// How many of them are wild.
    pub fn wild(&self) -> usize {
        self.posted.iter().filter(|receive| self.is_wild(receive)).count()
    }

    /// Whether a `Post` is of a wild receive.
    pub fn posts_wild(&self, post: &Command) -> bool {
        self.is_wild(&Receive::of(&post.body))
    }

    /// Carries out a `Post`.
    pub fn post(&mut self, post: &Command, has_place: bool) -> Status {
        let seen = Wanted::unpack(word_at(&post.body, WANTED_AT)).seen;
        let status = if (post.envelope.follows && self.last_post_failed) || seen != self.unexpected
        {
            Status::Raced
        } else if !has_place {
            Status::NoPlace
        } else {
            self.posted.push_back(Receive::of(&post.body));
            Status::Accepted
        };
        self.last_post_failed = status != Status::Accepted;
        status
    }

    /// Carries out a `Cancel`.
    pub fn cancel(&mut self, cancel: &Command) -> Status {
        let named = Receive::of(&cancel.body);
        let is_it = |receive: &Receive| {
            (receive.wanted, receive.tag, receive.ignore) == (named.wanted, named.tag, named.ignore)
        };
        let removed = self.posted.iter().position(is_it).and_then(|at| self.posted.remove(at));
        if removed.is_some() { Status::Accepted } else { Status::NotPosted }
    }

    /// Matches an accepted message from a node and context. Returns its slot's kind, the name of its
    /// receive, and the get that fetches its data, whose token is that name.
    pub fn arrive(
        &mut self,
        source: (u16, u8),
        treatment: Treatment,
        body: &[u8],
    ) -> (SlotKind, u16, Option<Command>) {
        if treatment == Treatment::Plain || body.len() < treatment.least_bytes() {
            return (SlotKind::Message, 0, None);
        }
        let oldest =
            self.posted.iter().position(|receive| receive.wants(source, word_at(body, TAG_AT)));
        let Some(receive) = oldest.and_then(|at| self.posted.remove(at)) else {
            self.unexpected = (self.unexpected + 1) % (1 << UNEXPECTED_BITS);
            return (SlotKind::Unexpected, 0, None);
        };
        let get = (treatment == Treatment::Offer).then(|| fetch(&receive, source, body)).flatten();
        (
            if get.is_some() { SlotKind::Fetching } else { SlotKind::Matched },
            receive.wanted.receive,
            get,
        )
    }

    fn is_wild(&self, receive: &Receive) -> bool {
        receive.wanted.any_source || receive.ignore != self.usual_mask
    }
}

fn fetch(receive: &Receive, (node, context): (u16, u8), offer: &[u8]) -> Option<Command> {
    let OfferTerms { bytes, key } = OfferTerms::unpack(word_at(offer, OFFER_TERMS_AT));
    let target = Target::unpack(word_at(offer, OFFER_TARGET_AT));
    let extent = Extent { remaining: bytes.min(receive.bytes), ..Extent::default() };
    let mut body = [0; INLINE_BYTES];
    body[..ACCESS_BYTES].copy_from_slice(&Access { target, extent }.to_bytes());
    body[LOCAL_AT..].copy_from_slice(&receive.local.to_le_bytes());
    (extent.remaining > 0).then_some(Command {
        body,
        envelope: Envelope { key, length: ACCESS_BYTES as u16, context, ..Envelope::default() },
        header: CommandHeader {
            opcode: Opcode::Get,
            node,
            token: receive.wanted.receive,
            index: 0,
        },
    })
}
