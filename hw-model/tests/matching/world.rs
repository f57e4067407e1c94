//! A host, the reference card's list of receives, and the rings between them.

use std::collections::VecDeque;

use verve_model::reference::Receives;
use verve_spec::Layout;
use verve_spec::matching::*;
use verve_spec::rings::*;

use crate::host::{Host, Order};
use crate::list::{Message, Sender, Want};

const FAR: (u16, u8) = (1, 2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Receive(Want),
    Cancel(u8),
    Claim(Want),
    Arrive(Message),
    /// The host gives a receive to the card.
    Post(u8),
    TakeCommand,
    EndFetch(u8),
    ReadSlot,
    ReadCompletion,
}

/// How much may still happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    pub receives: u8,
    pub messages: u8,
    pub cancels: u8,
    pub claims: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub host: Host,
    pub budget: Budget,
    places: usize,
    card: Receives,
    /// A bit for each receive that is being fetched for.
    fetching: u8,
    /// Each with its receive's name, and its message's number.
    slots: VecDeque<(SlotKind, u8, u8, Message)>,
    completions: VecDeque<(Opcode, u8, Status)>,
}

impl World {
    pub fn new(host: Host, budget: Budget, places: usize) -> Self {
        let (card, fetching, slots, completions) = Default::default();
        Self { host, budget, places, card, fetching, slots, completions }
    }

    /// Takes a step, if it is possible.
    pub fn take(&mut self, step: Step) -> Option<()> {
        let Self { host, budget, .. } = self;
        let spend = |left: &mut u8| left.checked_sub(1).map(|rest| *left = rest);
        match step {
            Step::Receive(want) => spend(&mut budget.receives).map(|()| host.receive(want)),
            Step::Cancel(name) => spend(&mut budget.cancels).and_then(|()| host.cancel(name)),
            Step::Claim(want) => spend(&mut budget.claims).map(|()| host.claim(want)),
            Step::Arrive(message) => spend(&mut budget.messages).map(|()| self.arrive(message)),
            Step::Post(name) => {
                let unread = self.slots.iter().filter(|slot| slot.0 == SlotKind::Unexpected);
                host.post(name, unread.count() as u8)
            }
            Step::TakeCommand => host.ring.pop_front().map(|order| self.carry_out(order)),
            Step::EndFetch(name) => (self.fetching >> name & 1 == 1).then(|| {
                self.fetching ^= 1 << name;
                self.completions.push_back((Opcode::Get, name, Status::Accepted));
            }),
            Step::ReadSlot => self
                .slots
                .pop_front()
                .map(|(kind, name, number, message)| host.read_slot(kind, name, number, message)),
            Step::ReadCompletion => self
                .completions
                .pop_front()
                .map(|(opcode, name, status)| host.read_completion(opcode, name, status)),
        }
    }

    /// Whether nothing is owed, and the card holds all that it may or can.
    pub fn is_at_rest(&self) -> bool {
        let host = &self.host;
        let all_posted =
            !host.awaits_post() && !(0..host.receives()).any(|name| host.could_post(name));
        self.slots.is_empty() && host.list.is_owed_nothing() && (all_posted || !self.has_place())
    }

    fn has_place(&self) -> bool {
        self.card.count() + (self.fetching.count_ones() as usize) < self.places
    }

    fn arrive(&mut self, message: Message) {
        let number = self.budget.messages;
        if message.sender == Sender::Near {
            return self.host.match_itself(number, message);
        }
        let terms = OfferTerms { bytes: 1, key: 0 }.pack();
        let body = body(&[(TAG_AT, message.tag.into()), (OFFER_TERMS_AT, terms)]);
        let treatment = if message.large { Treatment::Offer } else { Treatment::Tagged };
        let (kind, name, get) = self.card.arrive(FAR, treatment, &body);
        self.fetching |= u8::from(get.is_some()) << name;
        self.slots.push_back((kind, name as u8, number, message));
    }

    fn carry_out(&mut self, Order { opcode, name, seen, follows }: Order) {
        let Want { sender, tag } = self.host.want(name);
        let (node, context) = if sender.is_some() { FAR } else { (0, 0) };
        let wanted = Wanted {
            node,
            context,
            any_source: sender.is_none(),
            receive: name.into(),
            seen: seen.into(),
        };
        let body = body(&[
            (WANTED_AT, wanted.pack()),
            (TAG_AT, tag.unwrap_or(0).into()),
            (IGNORE_AT, if tag.is_some() { 0 } else { u64::MAX }),
            (LANDING_AT, Landing { bytes: 1 }.pack()),
        ]);
        let envelope = Envelope { follows, ..Envelope::default() };
        let command = Command { body, envelope, header: CommandHeader::default() };
        let status = match opcode {
            Opcode::Post => self.card.post(&command, self.has_place()),
            _ => self.card.cancel(&command),
        };
        self.completions.push_back((opcode, name, status));
    }
}

fn body(words: &[(usize, u64)]) -> [u8; INLINE_BYTES] {
    let mut body = [0; INLINE_BYTES];
    for &(at, word) in words {
        body[at..][..8].copy_from_slice(&word.to_le_bytes());
    }
    body
}
