//! Random posts, arrivals, cancels and probes, against a plain ordered list.
//!
//! One sender's messages and one process's receives pair in the same way however the two streams
//! interleave. So the list needs no timing: it is told only which receives were cancelled, and which
//! sender an any-source receive heard from.

use std::collections::VecDeque;

use fastrand::Rng;
use verve::raw::{Message, Mode, Outcome, Peer, Selector};
use verve_spec::control::Counter;
use verve_spec::matching::CONTEXT_RECEIVES;

use crate::offload::LARGE;
use crate::world::{Fabric, Op, World, bytes};

/// Endpoint 0 receives. Endpoints 1 and 3 are on the other node, and 2 is on its own.
const SENDERS: [usize; 3] = [1, 3, 2];
const MASKS: [u64; 6] = [0, 0, 0, 0, 3, u64::MAX];

enum Step {
    Receive(Selector, Op),
    Probe(Selector, Message),
}

struct Sent {
    source: Peer,
    tag: u64,
    length: usize,
    seed: u64,
}

struct Round {
    world: World,
    random: Rng,
    tags: u64,
    steps: Vec<Step>,
    sent: VecDeque<Sent>,
}

impl Round {
    fn selector(&mut self, may_be_any: bool) -> Selector {
        let source = self.world.peer(0, SENDERS[self.random.usize(..5) % 3]);
        let is_any = may_be_any && self.random.usize(..30) == 0;
        let ignore = if may_be_any { MASKS[self.random.usize(..MASKS.len())] } else { 0 };
        Selector::tagged((!is_any).then_some(source), self.random.u64(..self.tags), ignore)
    }

    fn post(&mut self, selector: Selector, room: usize) {
        self.steps.push(Step::Receive(selector, self.world.receive_with(0, selector, room)));
    }

    fn send(&mut self) {
        let from = SENDERS[self.random.usize(..5) % 3];
        let length = if self.random.usize(..6) == 0 { LARGE } else { self.random.usize(8..100) };
        let mode = if self.random.bool() { Mode::Standard } else { Mode::Synchronous };
        let (tag, seed, to) =
            (self.random.u64(..self.tags), self.random.u64(..), self.world.peer(from, 0));
        self.world.send(from, to, tag, bytes(seed, length), mode);
        self.sent.push_back(Sent { source: self.world.peer(0, from), tag, length, seed });
    }

    fn cancel(&mut self) {
        let recent = self.steps.iter().rev().nth(self.random.usize(..8));
        if let Some(&Step::Receive(_, op)) = recent {
            self.world.at(0).cancel(op.0);
        }
    }

    fn probe(&mut self, selector: Selector) {
        let found = self.world.at(0).probe(selector).unwrap();
        self.steps.extend(found.map(|message| Step::Probe(selector, message)));
    }

    fn claim(&mut self, selector: Selector) {
        if let Some((_, claim)) = self.world.at(0).claim(selector).unwrap() {
            let (op, token, buffer) = self.world.lend(vec![0; LARGE]);
            // SAFETY: the world keeps the buffer.
            unsafe { self.world.at(0).receive_claimed(claim, buffer, token) }.unwrap();
            self.steps.push(Step::Receive(selector, op));
        }
    }

    fn act(&mut self) {
        let selector = self.selector(true);
        match self.random.usize(..20) {
            0..6 => self.post(selector, LARGE),
            6 => self.post(selector, 100),
            7..16 => self.send(),
            16 | 17 => self.cancel(),
            18 => self.probe(selector),
            _ => self.claim(selector),
        }
        if self.random.usize(..3) == 0 {
            let awake = self.random.u8(..);
            self.world.step_only(|index| awake >> index & 1 == 1);
        }
    }

    /// Takes every message that is left, and cancels the receives that then still wait.
    fn finish(&mut self) {
        let receives = |steps: &[Step]| -> Vec<Op> {
            steps
                .iter()
                .filter_map(|step| if let Step::Receive(_, op) = step { Some(*op) } else { None })
                .collect()
        };
        (0..self.sent.len()).for_each(|_| self.post(Selector::tagged(None, 0, u64::MAX), 100));
        let (ops, messages) = (receives(&self.steps), self.sent.len());
        self.world.until(|world| {
            (0..20).for_each(|_| world.step());
            let is_received = |op: &&Op| matches!(world.outcomes(**op), [Outcome::Received(_)]);
            (ops.iter().filter(is_received).count() == messages).then_some(())
        });
        for op in ops {
            if self.world.outcomes(op).is_empty() {
                self.world.at(0).cancel(op.0);
            }
            self.world.finish(op);
        }
    }

    fn check(&mut self) {
        let oldest = |sent: &VecDeque<Sent>, selector: Selector, seen: Message| {
            assert!(selector.source.is_none_or(|source| source == seen.source));
            let fits = |it: &Sent| {
                it.source == seen.source && (it.tag ^ selector.tag) & !selector.ignore == 0
            };
            let at = sent.iter().position(fits).expect("the list has such a message");
            assert_eq!((sent[at].tag, sent[at].length), (seen.envelope.tag, seen.length));
            at
        };
        for step in &self.steps {
            match *step {
                Step::Probe(selector, seen) => _ = oldest(&self.sent, selector, seen),
                Step::Receive(selector, op) => match self.world.finish(op) {
                    Outcome::Received(received) => {
                        let sent = self
                            .sent
                            .remove(oldest(&self.sent, selector, received.message))
                            .unwrap();
                        assert!(
                            self.world.received(op)
                                == bytes(sent.seed, sent.length)[..received.stored]
                        );
                    }
                    other => assert_eq!(other, Outcome::Cancelled),
                },
            }
        }
        assert!(self.sent.is_empty());
    }
}

/// Runs rounds until they have made `actions` random calls. Every fourth begins by overfilling the card.
fn campaign(fabric: Fabric, actions: usize) {
    let (mut done, mut matches, mut fetches) = (0, 0, 0);
    for seed in 0.. {
        println!("{fabric:?}, seed {seed}");
        let (world, random) = (World::new(fabric, 4), Rng::with_seed(seed));
        let mut round = Round {
            world,
            random,
            tags: 4 << (seed % 7),
            steps: Vec::new(),
            sent: VecDeque::new(),
        };
        let (flood, calls) = if seed % 4 == 1 { (2 * CONTEXT_RECEIVES, 3000) } else { (0, 500) };
        for _ in 0..flood {
            let selector = round.selector(false);
            round.post(selector, LARGE);
        }
        assert_eq!(round.world.places(0), flood.min(CONTEXT_RECEIVES));
        (0..calls).for_each(|_| round.act());
        round.finish();
        round.check();
        matches += round.world.counter(0, Counter::Matches);
        fetches += round.world.counter(0, Counter::Fetches);
        done += flood + calls;
        if done >= actions {
            break;
        }
    }
    println!("{done} calls, {matches} matches on the card, {fetches} fetches");
    assert!(matches as usize > done / 20 && fetches as usize > done / 200);
}

/// `VERVE_DEEP` asks for the long campaign of `make test-suites`.
fn scale() -> usize {
    if std::env::var_os("VERVE_DEEP").is_some() { 40 } else { 1 }
}

#[test]
fn reference_cards_pair_as_a_plain_list_does() {
    campaign(Fabric::Cards, 25_000 * scale());
}

#[test]
fn an_rtl_card_on_a_faulty_wire_pairs_as_a_plain_list_does() {
    campaign(Fabric::Mixed, 6000 * scale());
}
