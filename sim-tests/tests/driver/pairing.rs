//! Random posts, messages, cancels and probes, all racing, under faults and with the card overfull.
//!
//! The receiver keeps a plain ordered list, and each slot must say what that list says.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use verve_driver::{Context, Mapped, News, Posted, QueueShape, Receive, RegionKey, Remote, Rights};
use verve_model::CardKind;
use verve_spec::matching::{CONTEXT_RECEIVES, OFFER_BYTES, TAG_AT};
use verve_spec::rings::{SlotKind, Treatment, word_at};

use crate::{Pair, outcome};

const USUAL_MASK: u64 = 0xff << 56;
const NAMES: usize = 1000;
/// Each offer stands for one of so many words, which holds its own place.
const WORDS: u64 = 512;

#[derive(Clone, Copy, Debug)]
struct Message {
    source: (u16, u8),
    tag: u64,
}

fn wants(receive: &Receive, message: Message) -> bool {
    receive.source.is_none_or(|source| source == message.source)
        && (receive.tag ^ message.tag) & !receive.ignore == 0
}

fn overlap(one: &Receive, other: &Receive) -> bool {
    let sources_agree =
        one.source.is_none() || other.source.is_none() || one.source == other.source;
    sources_agree && (one.tag ^ other.tag) & !(one.ignore | other.ignore) == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Whereabouts {
    /// It may be posted from this round on.
    Host(u64),
    OnItsWay,
    Card,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Cancelled,
    MatchedOnHost,
    MatchedOnCard,
    /// With the word that its buffer must come to hold.
    Fetching(u64),
}

#[derive(Debug)]
struct Entry {
    whereabouts: Whereabouts,
    cancelling: bool,
    fetched: bool,
    fate: Option<Fate>,
}

struct Receiver {
    context: Context,
    landing: Mapped,
    /// By name, until all its news has come.
    entries: Vec<Option<Entry>>,
    free_names: Vec<u16>,
    list: VecDeque<Receive>,
    held: VecDeque<Message>,
    /// The number of the next message from each source.
    next: BTreeMap<(u16, u8), u64>,
    /// How often each kind of slot and news has come.
    tally: BTreeMap<String, usize>,
    round: u64,
}

impl Receiver {
    fn open(pair: &mut Pair) -> Self {
        let mut context = pair.open(0);
        context
            .open_queue(0, QueueShape { slots: 256, message_bytes: OFFER_BYTES, batched: true })
            .unwrap();
        context.set_usual_mask(USUAL_MASK);
        let landing = context.allocate(8 * NAMES).unwrap();
        let (entries, free_names) =
            ((0..NAMES).map(|_| None).collect(), (0..NAMES as u16).collect());
        let (list, held, next, tally) = Default::default();
        Self { context, landing, entries, free_names, list, held, next, tally, round: 0 }
    }

    fn entry(&mut self, name: u16) -> &mut Entry {
        self.entries[usize::from(name)]
            .as_mut()
            .unwrap_or_else(|| panic!("receive {name} has ended"))
    }

    fn claim(&mut self, receive: &Receive) -> Option<Message> {
        let oldest = self.held.iter().position(|&message| wants(receive, message))?;
        self.held.remove(oldest)
    }

    fn receive(&mut self, receive: Receive, whereabouts: Whereabouts) {
        if self.claim(&receive).is_none() {
            let name = self.free_names.pop().unwrap();
            self.landing.memory.write(8 * usize::from(name), &[0xff; 8]);
            let receive = Receive {
                name,
                buffer: Some((self.landing.at(8 * usize::from(name)), 8)),
                ..receive
            };
            self.list.push_back(receive);
            let entry = Entry { whereabouts, cancelling: false, fetched: false, fate: None };
            self.entries[usize::from(name)] = Some(entry);
        }
    }

    fn cancel(&mut self, receive: Receive) {
        match self.entry(receive.name) {
            Entry { cancelling: true, .. } => {}
            Entry { whereabouts: Whereabouts::Host(_), .. } => {
                self.decide(receive.name, Fate::Cancelled)
            }
            _ => self.entry(receive.name).cancelling = self.context.cancel(&receive) == Posted::Yes,
        }
    }

    /// Gives the card the receives that no earlier one holds back.
    fn post(&mut self) {
        let mut staying: Vec<&Receive> = Vec::new();
        for receive in &self.list {
            let entry = self.entries[usize::from(receive.name)].as_mut().unwrap();
            let (Whereabouts::Host(due), false) = (entry.whereabouts, entry.cancelling) else {
                continue;
            };
            if due > self.round || staying.iter().any(|earlier| overlap(earlier, receive)) {
                staying.push(receive);
            } else if self.context.post(receive) == Posted::Yes {
                entry.whereabouts = Whereabouts::OnItsWay;
            } else {
                break;
            }
            if staying.len() > 64 {
                break;
            }
        }
        self.context.announce();
    }

    fn read_slot(&mut self) -> Option<()> {
        let slot = self.context.peek(0)?;
        let (kind, body, source) = (slot.kind(), slot.to_vec(), (slot.node(), slot.context()));
        let named = (kind != SlotKind::Unexpected).then_some(slot.receive());
        slot.release();
        *self.tally.entry(format!("{kind:?}")).or_default() += 1;
        let (number, message) =
            (word_at(&body, 0), Message { source, tag: word_at(&body, TAG_AT) });
        assert_eq!(
            self.next.insert(source, number + 1).unwrap_or(0),
            number,
            "{message:?} is out of order"
        );

        let due = loop {
            match self
                .list
                .iter()
                .find(|receive| wants(receive, message))
                .map(|receive| receive.name)
            {
                Some(name) if named != Some(name) && self.entry(name).cancelling => {
                    self.decide(name, Fate::Cancelled)
                }
                due => break due,
            }
        };
        assert!(named.is_none() || named == due, "{message:?} took {named:?} instead of {due:?}");
        match (due, kind) {
            (None, _) => self.held.push_back(message),
            (Some(name), SlotKind::Unexpected) => self.decide(name, Fate::MatchedOnHost),
            (Some(name), SlotKind::Fetching) => self.decide(name, Fate::Fetching(number % WORDS)),
            (Some(name), _) => self.decide(name, Fate::MatchedOnCard),
        }
        Some(())
    }

    fn read_news(&mut self) -> Option<()> {
        assert_eq!(self.context.poll_sent(), None);
        let (name, news) = self.context.take_news()?;
        *self.tally.entry(format!("{news:?}")).or_default() += 1;
        let round = self.round;
        let entry = self.entry(name);
        match news {
            News::Posted => entry.whereabouts = Whereabouts::Card,
            News::Raced => entry.whereabouts = Whereabouts::Host(round),
            News::NoPlace => entry.whereabouts = Whereabouts::Host(round + 20),
            News::Fetched(result) => entry.fetched = result.map(|()| true).unwrap(),
            News::Cancelled | News::NotPosted => {
                let matched = news == News::NotPosted && entry.whereabouts == Whereabouts::Card;
                if matched {
                    while self.entry(name).fate.is_none() {
                        self.read_slot().expect("the slot lands before the cancel completes");
                    }
                } else if entry.fate.is_none() {
                    self.decide(name, Fate::Cancelled);
                }
                let entry = self.entry(name);
                assert_eq!(entry.fate == Some(Fate::Cancelled), !matched, "{news:?} for {entry:?}");
                entry.cancelling = false;
            }
        }
        self.retire(name);
        Some(())
    }

    /// Takes a receive from the list, which can happen only once.
    fn decide(&mut self, name: u16, fate: Fate) {
        self.list.remove(self.list.iter().position(|receive| receive.name == name).unwrap());
        self.entry(name).fate = Some(fate);
        self.retire(name);
    }

    /// Frees a name if nothing more is to come, and checks that the card agreed.
    fn retire(&mut self, name: u16) {
        let word = self.landing.memory.read_mark(8 * usize::from(name));
        let entry = self.entry(name);
        let Entry { fate: Some(fate), whereabouts, cancelling: false, fetched, .. } = *entry else {
            return;
        };
        match (fate, whereabouts, fetched) {
            (_, Whereabouts::OnItsWay, _) | (Fate::Fetching(_), _, false) => return,
            (Fate::Fetching(due), Whereabouts::Card, true) => assert_eq!(word, due),
            (Fate::Cancelled, _, false)
            | (Fate::MatchedOnHost, Whereabouts::Host(_), false)
            | (Fate::MatchedOnCard, Whereabouts::Card, false) => assert_eq!(word, u64::MAX),
            _ => panic!("card and list disagree about receive {name}: {entry:?}"),
        }
        self.entries[usize::from(name)] = None;
        self.free_names.push(name);
    }
}

struct Sender {
    context: Context,
    region: RegionKey,
    sent: u64,
}

impl Sender {
    fn open(pair: &mut Pair) -> Self {
        let mut context = pair.open(1);
        let mut data = context.allocate(8 * WORDS as usize).unwrap();
        data.memory.write(0, &Vec::from_iter((0..WORDS).flat_map(u64::to_le_bytes)));
        let rights = Rights { read: true, ..Rights::default() };
        let region = context.open_region(data.at(0), 8 * WORDS, rights, 0).unwrap();
        outcome(&mut context).unwrap();
        Self { context, region, sent: 0 }
    }

    fn source(&self) -> (u16, u8) {
        (self.context.grant().node, self.context.grant().context)
    }

    fn send(&mut self, to: &Context, treatment: Treatment, tag: u64) -> Posted {
        let mut body = [0; OFFER_BYTES];
        body[..16].copy_from_slice([self.sent, tag].map(u64::to_le_bytes).as_flattened());
        self.context.describe_offer(
            &mut body,
            Remote { key: self.region, offset: self.sent % WORDS * 8 },
            8,
        );
        let flow = self.context.flow(to.destination(0)).unwrap();
        let posted = self.context.stage_for(treatment, flow, &[&body], 0).unwrap();
        self.sent += u64::from(posted == Posted::Yes);
        posted
    }
}

struct Run {
    random: Rng,
    pair: Pair,
    receiver: Receiver,
    senders: [Sender; 2],
}

impl Run {
    /// Mostly for a receive in the list or a message that is held, so that both come and go.
    fn message_like(&mut self, like: Option<(Option<(u16, u8)>, u64)>) -> Message {
        let random = &mut self.random;
        let (source, tag) =
            like.filter(|_| random.u8(..16) > 0).unwrap_or((None, random.u64(..512)));
        let source = source.unwrap_or(self.senders[random.usize(..2)].source());
        Message { source, tag: tag ^ random.u64(..) & USUAL_MASK }
    }

    fn any_receive(&mut self) -> Receive {
        let like =
            self.random.choice(&self.receiver.held).map(|held| (Some(held.source), held.tag));
        let Message { source, tag } = self.message_like(like);
        let exact =
            Receive { name: 0, source: Some(source), tag, ignore: USUAL_MASK, buffer: None };
        match self.random.u8(..20) {
            0 => Receive { source: None, ..exact },
            1 => Receive { ignore: USUAL_MASK | 3, ..exact },
            _ => exact,
        }
    }

    /// Does one thing at random, if it can be done. `posts` in 16 are posts.
    fn operate(&mut self, posts: u8) -> Option<()> {
        let list = &self.receiver.list;
        let front = list.len() >> self.random.u8(..6);
        let listed = list.get(self.random.usize(..=front)).copied();
        match self.random.u8(..16) {
            0 => self.receiver.cancel(listed?),
            1 => {
                let probe = self.any_receive();
                self.receiver.claim(&probe);
            }
            choice if choice < 2 + posts => {
                self.receiver.free_names.last()?;
                // A few stay on the host, as one does that a process on this node could satisfy.
                let due = if self.random.u8(..64) == 0 { u64::MAX } else { 0 };
                let receive = self.any_receive();
                self.receiver.receive(receive, Whereabouts::Host(due));
            }
            _ => {
                let Message { source, tag } =
                    self.message_like(listed.map(|it| (it.source, it.tag)));
                let treatment =
                    if self.random.u8(..4) == 0 { Treatment::Offer } else { Treatment::Tagged };
                let is_ahead = |sender: &Sender| {
                    sender.sent > 100 + self.receiver.next.get(&source).unwrap_or(&0)
                };
                let sender = self
                    .senders
                    .iter_mut()
                    .find(|sender| sender.source() == source && !is_ahead(sender))?;
                (sender.send(&self.receiver.context, treatment, tag) == Posted::Yes)
                    .then_some(())?;
            }
        }
        Some(())
    }

    /// Lets time pass, and reads some of each ring.
    fn progress(&mut self) {
        let Self { random, pair, receiver, senders } = self;
        for Sender { context, .. } in senders {
            std::iter::from_fn(|| context.poll_sent()).for_each(|sent| sent.result.unwrap());
            context.announce();
        }
        receiver.round += 1;
        receiver.post();
        pair.cluster.lock().run_for(random.u64(1..800)).unwrap();
        std::iter::from_fn(|| receiver.read_news()).take(1 << random.u8(..12)).for_each(drop);
        std::iter::from_fn(|| receiver.read_slot()).take(1 << random.u8(..12)).for_each(drop);
    }

    fn is_finished(&self) -> bool {
        let arrived =
            |sender: &Sender| self.receiver.next.get(&sender.source()) == Some(&sender.sent);
        self.senders.iter().all(arrived) && self.receiver.free_names.len() == NAMES
    }
}

/// Leaves the next context 512 places, which is fewer than `NAMES`.
fn hog(pair: &mut Pair) -> Context {
    let mut hog = pair.open(0);
    for name in 0..CONTEXT_RECEIVES as u16 {
        let receive =
            Receive { name, source: Some((1, 0)), tag: name.into(), ignore: 0, buffer: None };
        assert_eq!(hog.post(&receive), Posted::Yes);
    }
    hog.announce();
    hog
}

/// `VERVE_OPERATIONS` asks for another number than `usual`, and is the seed too.
fn assert_pairs_as_a_plain_list(kind: CardKind, usual: usize) {
    let operations =
        std::env::var("VERVE_OPERATIONS").map_or(usual, |text| text.parse().expect("a number"));
    let mut pair = Pair::new(kind);
    let (_hog, receiver) = (hog(&mut pair), Receiver::open(&mut pair));
    let senders = [(); 2].map(|()| Sender::open(&mut pair));
    pair.cluster.lock().set_faults("loss=0.01,dup=0.01,reorder=0.01,corrupt=0.01".parse().unwrap());
    let mut run = Run { random: Rng::with_seed(operations as u64), pair, receiver, senders };
    let mut done = 0;
    while done < operations {
        let posts = [11, 7, 4, 7][done / 5000 % 4];
        done += (0..run.random.usize(..64)).filter_map(|_| run.operate(posts)).count();
        run.progress();
    }
    let finished = (0..10_000).any(|_| {
        Vec::from(run.receiver.list.clone())
            .into_iter()
            .for_each(|receive| run.receiver.cancel(receive));
        run.progress();
        run.is_finished()
    });
    assert!(finished, "stuck with {:?}", run.receiver.entries.iter().flatten().next());
    let tally = &run.receiver.tally;
    println!("{done} operations: {tally:?}");
    assert_eq!(tally.len(), 9, "some kind of slot or news never came");
    run.pair.assert_no_dma_fault();
}

#[test]
fn a_million_operations_pair_as_in_a_plain_list_on_reference_cards() {
    assert_pairs_as_a_plain_list(CardKind::Reference, 1_000_000);
}

#[test]
fn operations_pair_as_in_a_plain_list_on_rtl_cards() {
    assert_pairs_as_a_plain_list(CardKind::Rtl, 60_000);
}
