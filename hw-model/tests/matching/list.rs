//! What is asked for and what is sent, and the plain ordered list that judges their pairing.

/// A process on another node, or one on this node, whose messages never pass the card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sender {
    Far,
    Near,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub sender: Sender,
    pub tag: u8,
    /// It is an offer, whose data the card fetches.
    pub large: bool,
}

/// `None` stands for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Want {
    pub sender: Option<Sender>,
    pub tag: Option<u8>,
}

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

impl Want {
    pub fn takes(self, message: Message) -> bool {
        self.overlaps(Self { sender: Some(message.sender), tag: Some(message.tag) })
    }

    pub fn overlaps(self, other: Self) -> bool {
        agree(self.sender, other.sender) && agree(self.tag, other.tag)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fate {
    Waiting,
    /// Until a message takes it or passes it by, either may happen.
    AskedToCancel,
    /// With a message's number, or cancelled.
    Decided(Option<u8>),
    Completed,
}

/// Sees a message arrive when the host first looks at it. Receives and messages are named by number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PlainList {
    receives: Vec<(Want, Fate)>,
    unmatched: Vec<(u8, Message)>,
    pub mispaired: bool,
    pub completed_twice: bool,
}

impl PlainList {
    /// A receive was posted, and `took` this waiting message.
    pub fn post(&mut self, want: Want, took: Option<u8>) {
        self.claim(want, took);
        self.receives
            .push((want, if took.is_some() { Fate::Decided(took) } else { Fate::Waiting }));
    }

    /// A probe `found` this message, and claimed it.
    pub fn claim(&mut self, want: Want, found: Option<u8>) {
        let oldest = self.unmatched.iter().position(|&(_, message)| want.takes(message));
        let due = oldest.map(|place| self.unmatched.remove(place).0);
        self.mispaired |= found != due;
    }

    /// A message arrived, and `took` this receive.
    pub fn arrive(&mut self, number: u8, message: Message, took: Option<u8>) {
        let mut due = None;
        for (name, (want, fate)) in (0..).zip(&mut self.receives) {
            match fate {
                _ if due.is_some() || !want.takes(message) => {}
                Fate::AskedToCancel if took != Some(name) => *fate = Fate::Decided(None),
                Fate::Waiting | Fate::AskedToCancel => {
                    (*fate, due) = (Fate::Decided(Some(number)), Some(name))
                }
                Fate::Decided(_) | Fate::Completed => {}
            }
        }
        self.unmatched.extend(due.is_none().then_some((number, message)));
        self.mispaired |= took != due;
    }

    pub fn ask_to_cancel(&mut self, name: u8) {
        self.receives[usize::from(name)].1 = Fate::AskedToCancel;
    }

    /// A receive completed with a message, or as cancelled.
    pub fn complete(&mut self, name: u8, message: Option<u8>) {
        match std::mem::replace(&mut self.receives[usize::from(name)].1, Fate::Completed) {
            Fate::Completed => self.completed_twice = true,
            Fate::AskedToCancel => self.mispaired |= message.is_some(),
            fate => self.mispaired |= fate != Fate::Decided(message),
        }
    }

    /// Whether every receive that has a message, or was to be cancelled, has completed.
    pub fn is_owed_nothing(&self) -> bool {
        self.receives.iter().all(|(_, fate)| matches!(fate, Fate::Waiting | Fate::Completed))
    }
}
