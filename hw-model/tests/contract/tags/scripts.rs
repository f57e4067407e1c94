//! Seeded bursts of posts, cancels and messages for several contexts, against plain lists.
//!
//! A burst is all commands or all messages, so each outcome is known. Few tags and many receives
//! make long chains of equal keys, and fill the card.

use fastrand::Rng;

use super::*;

const SOURCES: [(u16, u8); 3] = [PEER, (1, 41), (5, 9)];
const USUAL_MASKS: [u64; 3] = [0, 0xff << 56, 1 << 31 | 1];

struct Listed {
    matcher: Matcher,
    usual_mask: u64,
    list: Vec<Receive>,
}

impl Listed {
    fn is_wild(&self, receive: &Receive) -> bool {
        receive.source.is_none() || receive.ignore != self.usual_mask
    }

    fn wild(&self) -> usize {
        self.list.iter().filter(|receive| self.is_wild(receive)).count()
    }
}

struct Script {
    random: Rng,
    contexts: [Listed; 3],
    peers: [Peer; 2],
    names: std::ops::RangeFrom<u16>,
    /// How often each outcome was due.
    matched: usize,
    turned_away: usize,
}

impl Script {
    fn new(kind: CardKind, seed: u64) -> Self {
        let (node, mut random) = (Node::alone(kind), Rng::with_seed(seed));
        let numbers = random.choose_multiple(FIRST_USER_CONTEXT..CONTEXTS as u8, 3);
        let contexts = [0, 1, 2].map(|which| {
            let (matcher, usual_mask) = (Matcher::open(&node, numbers[which]), USUAL_MASKS[which]);
            matcher.set_usual_mask(usual_mask);
            Listed { matcher, usual_mask, list: Vec::new() }
        });
        let peers = [1, 5].map(|id| Peer::new(&node, id));
        Self { random, contexts, peers, names: 1.., matched: 0, turned_away: 0 }
    }

    fn tag(&mut self, usual_mask: u64) -> u64 {
        let random = &mut self.random;
        (random.u64(..256) >> random.u8(..8)) << [1, 33][random.usize(..2)]
            | random.u64(..) & usual_mask
    }

    fn receive(&mut self, usual_mask: u64) -> Receive {
        let exact =
            Receive::new(self.names.next().unwrap(), self.tag(usual_mask)).ignoring(usual_mask);
        let exact = Receive { source: self.random.choice(SOURCES), ..exact };
        match self.random.u8(..24) {
            0 => exact.any_source(),
            1 => exact.ignoring(usual_mask ^ self.random.u64(1..16) << 1),
            _ => exact,
        }
    }

    fn has_place(&self, which: usize, receive: &Receive) -> bool {
        let (own, all) = (&self.contexts[which], self.contexts.iter());
        let free = RECEIVES - all.clone().map(|context| context.list.len()).sum::<usize>();
        let has_wild_place = || {
            let kept = if own.wild() == 0 { 0 } else { SPARE_WILD_RECEIVES };
            WILD_RECEIVES - all.map(Listed::wild).sum::<usize>() > kept
        };
        own.list.len() < free && (!own.is_wild(receive) || has_wild_place())
    }

    /// A post or a cancel, and how it must end.
    fn command(&mut self, which: usize) -> (Command, Status) {
        let receive = self.receive(self.contexts[which].usual_mask);
        let has_place = self.has_place(which, &receive);
        let Listed { matcher, list, .. } = &mut self.contexts[which];
        match self.random.u8(..16) {
            0 => (receive.cancel(), NotPosted),
            1 => (receive.post(matcher.seen + 1, false), Raced),
            2..4 if !list.is_empty() => {
                (list.remove(self.random.usize(..list.len())).cancel(), Accepted)
            }
            _ => {
                list.extend(has_place.then_some(receive));
                self.turned_away += usize::from(!has_place);
                (receive.post(matcher.seen, false), if has_place { Accepted } else { NoPlace })
            }
        }
    }

    /// Sends a message, and says what must become of it.
    fn message(&mut self, which: usize) -> (SlotKind, u16) {
        let (tag, source) =
            (self.tag(self.contexts[which].usual_mask), self.random.choice(SOURCES).unwrap());
        let Listed { matcher, list, .. } = &mut self.contexts[which];
        let peer = self.peers.iter_mut().find(|peer| peer.id == source.0).unwrap();
        peer.context = source.1;
        peer.send(matcher.queue, &tagged(tag).repeat(1 + self.random.usize(..8) / 7 * 5));
        let wants = |receive: &Receive| {
            receive.source.is_none_or(|named| named == source)
                && receive.tag | receive.ignore == tag | receive.ignore
        };
        let Some(oldest) = list.iter().position(wants) else { return (Unexpected, 0) };
        self.matched += 1;
        (Matched, list.remove(oldest).name)
    }

    fn burst(&mut self, filling: bool) {
        let (which, count) = (self.random.usize(..3), self.random.usize(1..100));
        if (self.random.u8(..5) > 0) == filling {
            let (commands, due): (Vec<_>, Vec<_>) = (0..count).map(|_| self.command(which)).unzip();
            assert_eq!(self.contexts[which].matcher.run(commands), due);
        } else {
            let due = Vec::from_iter((0..count).map(|_| self.message(which)));
            assert_eq!(self.contexts[which].matcher.outcomes(), due);
        }
    }
}

#[apply(each_card)]
fn random_bursts_end_as_in_plain_lists(kind: CardKind) {
    for seed in seeds(0..2) {
        let mut script = Script::new(kind, seed);
        (0..400).for_each(|burst| script.burst(burst / 100 % 2 == 0));
        for Listed { matcher, list, .. } in &script.contexts {
            assert_eq!(matcher.places(), list.len());
        }
        let Script { matched, turned_away, .. } = script;
        assert!(matched > 1000 && turned_away > 1000, "too tame: {matched} and {turned_away}");
    }
}
