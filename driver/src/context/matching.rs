//! Tag matching: the calls that give receives to the card and take them back.
//!
//! `docs/card.md` says what the caller must do to keep one order across card and host. The driver
//! fills in `seen` and `follows`.

use std::collections::VecDeque;

use verve_spec::Layout;
use verve_spec::doorbell::{USUAL_MASK_HIGH, USUAL_MASK_LOW};
use verve_spec::matching::{
    IGNORE_AT, LANDING_AT, Landing, OFFER_BYTES, OFFER_TARGET_AT, OFFER_TERMS_AT, OfferTerms,
    TAG_AT, WANTED_AT, Wanted,
};
use verve_spec::remote::LOCAL_AT;
use verve_spec::rings::{Envelope, Opcode, Source, Status};

use super::request::{Brief, Request};
use super::sender::{Owner, result_of};
use super::{Context, Local, Posted, Remote};
use crate::SendError;

/// A receive for the card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receive {
    /// What slots and news call it. No two on the card or on their way there share one.
    pub name: u16,
    /// The sender's node and context, unless any will do.
    pub source: Option<(u16, u8)>,
    /// The tag that it wants.
    pub tag: u64,
    /// The bits of the tag that do not matter.
    pub ignore: u64,
    /// Where the card may fetch an offer's data to, and how many bytes fit there.
    pub buffer: Option<(Local, u32)>,
}

impl Receive {
    #[inline]
    fn command(&self, opcode: Opcode, seen: u32) -> Request<'static> {
        let (node, context) = self.source.unwrap_or_default();
        let wanted =
            Wanted { node, context, any_source: self.source.is_none(), receive: self.name, seen };
        let (local, bytes) =
            self.buffer.map(|(at, bytes)| (Source::from(at), bytes)).unwrap_or_default();
        Request::Brief(
            Brief::empty(opcode, 0)
                .with_word(WANTED_AT, wanted.pack())
                .with_word(TAG_AT, self.tag)
                .with_word(IGNORE_AT, self.ignore)
                .with_word(LANDING_AT, Landing { bytes }.pack())
                .with_word(LOCAL_AT, local.pack()),
        )
    }
}

/// What has become of a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// It is on the card, or has been.
    Posted,
    /// It is not, because the caller had yet to see an unexpected message or an earlier post failed.
    Raced,
    /// It is not, because the card is full.
    NoPlace,
    /// It has been taken back.
    Cancelled,
    /// The card does not have it. If its post had failed it is cancelled. Otherwise a message has
    /// matched it, and the slot has landed.
    NotPosted,
    /// The fetch has ended. The slot that announced it has landed, but may not have been read.
    Fetched(Result<(), SendError>),
}

/// The driver's part of matching.
#[derive(Default)]
pub struct Matching {
    /// How many `Unexpected` slots have been released.
    pub seen: u32,
    /// The posts whose news the caller has not taken. It relies on them until then.
    open_posts: usize,
    /// One has failed, so each that follows will.
    failing: bool,
    news: VecDeque<(u16, News)>,
}

impl Matching {
    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    #[inline]
    pub fn answered(&mut self, receive: u16, opcode: Opcode, status: Status) {
        let news = match (opcode, status) {
            (Opcode::Post, Status::Accepted) => News::Posted,
            (Opcode::Post, Status::Raced) => News::Raced,
            (Opcode::Post, _) => News::NoPlace,
            (_, Status::Accepted) => News::Cancelled,
            _ => News::NotPosted,
        };
        self.news.push_back((receive, news));
    }

    pub fn fetched(&mut self, receive: u16, status: Status) {
        self.news.push_back((receive, News::Fetched(result_of(status))));
    }

    #[inline]
    fn take(&mut self) -> Option<(u16, News)> {
        let (receive, news) = self.news.pop_front()?;
        if matches!(news, News::Posted | News::Raced | News::NoPlace) {
            self.open_posts -= 1;
            self.failing = news != News::Posted && self.open_posts > 0;
        }
        Some((receive, news))
    }
}

impl Context {
    /// Says which mask the context's exact receives have. Call it while none is on the card.
    pub fn set_usual_mask(&mut self, ignore: u64) {
        self.doorbell.set(USUAL_MASK_LOW, ignore as u32);
        self.doorbell.set(USUAL_MASK_HIGH, (ignore >> 32) as u32);
    }

    /// Stages a receive. The caller has dealt with every slot that it has released, and keeps at
    /// most `CONTEXT_RECEIVES` receives whose last news it has not taken. No queue
    /// with an `Unexpected` slot in it has been closed.
    ///
    /// After news of a failed post this is [`Posted::FlowBusy`], until that of every post is taken.
    #[inline]
    pub fn post(&mut self, receive: &Receive) -> Posted {
        if self.matching.failing {
            return Posted::FlowBusy;
        }
        let posted = self.stage_about(receive, Opcode::Post);
        self.matching.open_posts += usize::from(posted == Posted::Yes);
        posted
    }

    /// Stages the withdrawal of a receive.
    pub fn cancel(&mut self, receive: &Receive) -> Posted {
        self.stage_about(receive, Opcode::Cancel)
    }

    /// The next news of a receive, by its name, among what [`Context::poll_sent`] has come across.
    #[inline]
    pub fn take_news(&mut self) -> Option<(u16, News)> {
        self.matching.take()
    }

    /// Writes into the start of an offer where its `bytes` are, in one of this context's regions.
    pub fn describe_offer(&self, offer: &mut [u8; OFFER_BYTES], data: Remote, bytes: u32) {
        let terms = OfferTerms { bytes, key: self.grant.key };
        offer[OFFER_TARGET_AT..][..8]
            .copy_from_slice(&data.access(bytes).target.pack().to_le_bytes());
        offer[OFFER_TERMS_AT..][..8].copy_from_slice(&terms.pack().to_le_bytes());
    }

    #[inline]
    fn stage_about(&mut self, receive: &Receive, opcode: Opcode) -> Posted {
        let request = receive.command(opcode, self.matching.seen);
        if !self.sender.commands.has_room(&request) {
            return Posted::RingFull;
        }
        let envelope = Envelope { follows: self.matching.open_posts > 0, ..Envelope::default() };
        self.sender.commands.stage(0, envelope, request, Owner::Receive(receive.name, opcode));
        Posted::Yes
    }
}
