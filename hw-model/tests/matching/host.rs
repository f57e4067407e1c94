//! A host that keeps the rules of "One order across card and host", unless it has a bug.

use std::collections::VecDeque;

use verve_spec::rings::{Opcode, SlotKind, Status};

use crate::list::{Message, PlainList, Sender, Want};

/// A rule that the host breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bug {
    SeesWhatItHasNotRead,
    NeverFollows,
    OvertakesItsOwnReceives,
    PostsWhatANeighbourCouldSatisfy,
    MatchesWhatItIsCancelling,
    CancelsWithoutWaiting,
    TakesNotPostedForAMatch,
    RepostsAtOnce,
}

/// A `Post` or a `Cancel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    pub opcode: Opcode,
    pub name: u8,
    pub seen: u8,
    pub follows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Whereabouts {
    Host,
    OnItsWay,
    Card,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Receive {
    want: Want,
    whereabouts: Whereabouts,
    /// It has no message, and has not been cancelled.
    listed: bool,
    cancelling: bool,
    /// The offer whose slot has been read, and whether the fetch has ended. Either may come first.
    fetching: Option<u8>,
    fetched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Host {
    pub bug: Option<Bug>,
    pub has_neighbour: bool,
    pub ring: VecDeque<Order>,
    pub list: PlainList,
    receives: Vec<Receive>,
    held: Vec<(u8, Message)>,
    seen: u8,
    /// A post has failed, and those that follow it are still on their way.
    failing: bool,
}

/// What the program asks for.
impl Host {
    pub fn receives(&self) -> u8 {
        self.receives.len() as u8
    }

    pub fn want(&self, name: u8) -> Want {
        self.receives[usize::from(name)].want
    }

    pub fn receive(&mut self, want: Want) {
        let (name, took) = (self.receives(), self.take_held(want));
        self.receives.push(Receive {
            want,
            whereabouts: Whereabouts::Host,
            listed: true,
            cancelling: false,
            fetching: None,
            fetched: false,
        });
        self.list.post(want, took);
        if took.is_some() {
            self.complete(name, took);
        }
    }

    pub fn claim(&mut self, want: Want) {
        let found = self.take_held(want);
        self.list.claim(want, found);
    }

    pub fn cancel(&mut self, name: u8) -> Option<()> {
        let receive = &mut self.receives[usize::from(name)];
        (receive.listed && !receive.cancelling).then(|| receive.cancelling = true)?;
        self.list.ask_to_cancel(name);
        let asks_card = receive.whereabouts != Whereabouts::Host;
        if asks_card {
            self.ring.push_back(Order { opcode: Opcode::Cancel, name, seen: 0, follows: false });
        }
        if !asks_card || self.has(Bug::CancelsWithoutWaiting) {
            self.complete(name, None);
        }
        Some(())
    }

    fn take_held(&mut self, want: Want) -> Option<u8> {
        let oldest = self.held.iter().position(|&(_, message)| want.takes(message))?;
        Some(self.held.remove(oldest).0)
    }

    fn complete(&mut self, name: u8, message: Option<u8>) {
        self.receives[usize::from(name)].listed = false;
        self.list.complete(name, message);
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }
}

/// Its dealings with the card.
impl Host {
    /// Whether a receive is not on the card, and the rules let it go there.
    pub fn could_post(&self, name: u8) -> bool {
        let (earlier, receive) = (&self.receives[..name.into()], self.receives[usize::from(name)]);
        let stays = |other: &Receive| {
            other.listed && !other.cancelling && other.whereabouts == Whereabouts::Host
        };
        let held_back =
            earlier.iter().any(|other| stays(other) && other.want.overlaps(receive.want));
        let is_near = self.has_neighbour && receive.want.sender != Some(Sender::Far);
        stays(&receive)
            && (!held_back || self.has(Bug::OvertakesItsOwnReceives))
            && (!is_near || self.has(Bug::PostsWhatANeighbourCouldSatisfy))
    }

    pub fn awaits_post(&self) -> bool {
        self.receives.iter().any(|receive| receive.whereabouts == Whereabouts::OnItsWay)
    }

    /// `unread` is how many `Unexpected` slots wait in the queue.
    pub fn post(&mut self, name: u8, unread: u8) -> Option<()> {
        (self.could_post(name) && (!self.failing || self.has(Bug::RepostsAtOnce))).then_some(())?;
        let follows = self.awaits_post() && !self.has(Bug::NeverFollows);
        let seen = self.seen + if self.has(Bug::SeesWhatItHasNotRead) { unread } else { 0 };
        self.ring.push_back(Order { opcode: Opcode::Post, name, seen, follows });
        self.receives[usize::from(name)].whereabouts = Whereabouts::OnItsWay;
        Some(())
    }

    /// Matches a message that the card has not.
    pub fn match_itself(&mut self, number: u8, message: Message) {
        let oldest = self.receives.iter().position(|receive| {
            let passed_by = receive.cancelling && !self.has(Bug::MatchesWhatItIsCancelling);
            receive.listed && !passed_by && receive.want.takes(message)
        });
        let took = oldest.map(|name| name as u8);
        self.list.arrive(number, message, took);
        match took {
            Some(name) => self.complete(name, Some(number)),
            None => self.held.push((number, message)),
        }
    }

    pub fn read_slot(&mut self, kind: SlotKind, name: u8, number: u8, message: Message) {
        if kind == SlotKind::Unexpected {
            self.seen += 1;
            return self.match_itself(number, message);
        }
        self.list.arrive(number, message, Some(name));
        let receive = &mut self.receives[usize::from(name)];
        (receive.listed, receive.fetching) = (false, Some(number));
        if kind == SlotKind::Matched || receive.fetched {
            self.complete(name, Some(number));
        }
    }

    /// Reads the completion of a `Post`, a `Cancel`, or a fetch's `Get`.
    pub fn read_completion(&mut self, opcode: Opcode, name: u8, status: Status) {
        let trusts_not_posted = self.has(Bug::TakesNotPostedForAMatch);
        let (receive, accepted) =
            (&mut self.receives[usize::from(name)], status == Status::Accepted);
        match opcode {
            Opcode::Post => {
                receive.whereabouts = if accepted { Whereabouts::Card } else { Whereabouts::Host };
                self.failing = !accepted && self.awaits_post();
            }
            Opcode::Cancel => {
                let never_posted = receive.whereabouts == Whereabouts::Host && !trusts_not_posted;
                if receive.listed && (accepted || never_posted) {
                    self.complete(name, None);
                }
            }
            _ => match receive.fetching {
                Some(number) => self.complete(name, Some(number)),
                None => receive.fetched = true,
            },
        }
    }
}
