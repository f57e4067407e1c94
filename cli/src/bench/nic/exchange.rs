//! One rank on each node exchanges a tagged message with every other, and may compute meanwhile.

#![allow(unsafe_code)]

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use verve::raw::{Config, Envelope, Mode, Peer, Selector, Sent};
use verve_model::CardKind;
use verve_model::profile::{self, Cycle};

use super::end::End;
use super::testbed::{JUMBO_MTU, POLL_INTERVAL, Testbed};

/// A wait that has not ended by then is stuck.
const PATIENCE: Cycle = 5_000_000;

/// Who pairs messages with receives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matcher {
    Card,
    Host,
}

/// How long the slowest rank took, without computing and with it.
pub struct Times {
    pub alone: Duration,
    pub together: Duration,
    /// What each rank sent.
    bytes: usize,
}

impl Times {
    /// The share of the exchange that computing hides.
    pub fn overlap(&self) -> f64 {
        2.0 - self.together.div_duration_f64(self.alone)
    }

    /// The goodput of the exchange alone, out of each node.
    pub fn gbps(&self) -> f64 {
        self.bytes as f64 * 8e-9 / self.alone.as_secs_f64()
    }
}

/// Its buffer holds an inbox and then an outbox for each of its peers.
struct Rank {
    end: End,
    node: usize,
    /// Each with its node.
    peers: Vec<(usize, Peer)>,
    bytes: usize,
}

impl Rank {
    fn post(&mut self, round: u64) -> Result<()> {
        self.end.completed = 0;
        for (index, &(_, peer)) in self.peers.iter().enumerate() {
            let inbox = self.end.part(self.inbox_at(index), self.bytes);
            let selector = Selector::tagged(Some(peer), round, 0);
            // SAFETY: the buffer outlives the endpoint, and each part of it is lent once a round.
            unsafe { self.end.endpoint.receive(selector, inbox, round.into()) }?;
        }
        for (index, &(node, peer)) in self.peers.iter().enumerate() {
            let at = self.inbox_at(index) + self.bytes;
            self.end.buffer.write(at, &self.payload(round, [self.node, node]));
            let (outbox, envelope) = (self.end.part(at, self.bytes), Envelope::tagged(round));
            // SAFETY: as above.
            let sent = unsafe {
                self.end.endpoint.send(peer, envelope, outbox, Mode::Standard, round.into())
            }?;
            self.end.completed += usize::from(sent == Sent::Complete);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.end.completed == 2 * self.peers.len()
    }

    fn is_intact(&self, round: u64) -> bool {
        let mut got = vec![0; self.bytes];
        self.peers.iter().enumerate().all(|(index, &(node, _))| {
            self.end.buffer.read(self.inbox_at(index), &mut got);
            got == self.payload(round, [node, self.node])
        })
    }

    fn inbox_at(&self, index: usize) -> usize {
        2 * index * self.bytes
    }

    fn payload(&self, round: u64, [from, to]: [usize; 2]) -> Vec<u8> {
        let mut payload = vec![0; self.bytes];
        Rng::with_seed(round << 32 | (from << 16 | to) as u64).fill(&mut payload);
        payload
    }
}

/// A rank's part in one round.
struct Turn {
    started: Cycle,
    computes_until: Cycle,
    took: Option<Cycle>,
}

pub struct Exchange {
    ranks: Vec<Rank>,
    testbed: Testbed,
    round: u64,
}

impl Exchange {
    pub fn new(kind: CardKind, nodes: usize, bytes: usize, matcher: Matcher) -> Result<Self> {
        let mut testbed = Testbed::new(kind, nodes, JUMBO_MTU)?;
        let config = Config { host_matching: matcher == Matcher::Host, ..Config::default() };
        let total = 2 * (nodes - 1) * bytes;
        let open = |node| {
            let mut end = End::open(&mut testbed, &config, node, total, 0)?;
            end.register(total)?;
            Ok(Rank { end, node, peers: Vec::new(), bytes })
        };
        let mut ranks = (0..nodes).map(open).collect::<Result<Vec<_>>>()?;
        let addresses = Vec::from_iter(ranks.iter().map(|rank| rank.end.endpoint.address()));
        for rank in &mut ranks {
            for node in (1..nodes).map(|distance| (rank.node + distance) % nodes) {
                rank.peers.push((node, rank.end.endpoint.add_peer(&addresses[node])?));
            }
        }
        Ok(Self { ranks, testbed, round: 0 })
    }

    pub fn measure(mut self) -> Result<Times> {
        // The first round also introduces the ranks to each other.
        self.run(0)?;
        let alone = self.run(0)?;
        let [alone, together] = [alone, self.run(alone)?].map(profile::duration);
        Ok(Times { alone, together, bytes: self.ranks[0].bytes * self.ranks[0].peers.len() })
    }

    /// The cycles that the slowest rank takes to post, compute and wait.
    fn run(&mut self, computing: Cycle) -> Result<Cycle> {
        self.testbed.rest()?;
        self.round += 1;
        // Posting takes simulated time and one thread plays all ranks, so each has its own start.
        let mut turns = Vec::new();
        for rank in &mut self.ranks {
            let started = self.testbed.now();
            rank.post(self.round)?;
            turns.push(Turn {
                started,
                computes_until: self.testbed.now() + computing,
                took: None,
            });
        }
        self.wait(&mut turns)?;
        let is_intact = self.ranks.iter().all(|rank| rank.is_intact(self.round));
        ensure!(is_intact, "an exchange left wrong bytes");
        Ok(turns.iter().filter_map(|turn| turn.took).fold(0, Cycle::max))
    }

    /// A rank makes no call while it computes.
    fn wait(&mut self, turns: &mut [Turn]) -> Result<()> {
        while turns.iter().any(|turn| turn.took.is_none()) {
            let (now, mut step) = (self.testbed.now(), POLL_INTERVAL);
            for (rank, turn) in self.ranks.iter_mut().zip(&mut *turns) {
                if now < turn.computes_until {
                    step = step.min(turn.computes_until - now);
                    continue;
                }
                ensure!(now - turn.computes_until < PATIENCE, "an exchange does not end");
                rank.end.progress()?;
                if rank.is_done() {
                    turn.took.get_or_insert(self.testbed.now() - turn.started);
                }
            }
            self.testbed.run_for(step)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_an_earlier_round_do_not_pass() {
        let mut exchange = Exchange::new(CardKind::Reference, 3, 20_000, Matcher::Card).unwrap();
        exchange.run(0).unwrap();
        assert!(exchange.ranks.iter().all(|rank| rank.is_intact(1) && !rank.is_intact(2)));
    }
}
