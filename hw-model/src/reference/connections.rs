//! The sending ends of one sequence space, towards every node, with their time-outs.

use std::collections::BTreeMap;

use verve_spec::control::{Counter, Retry};
use verve_spec::limits::{FIRST_PSN, MAX_BACKOFF};
use verve_spec::wire::TransportHeader;

use super::Counters;
use super::transport::Sender;

struct Connection<T> {
    sender: Sender<T>,
    /// When the wait for progress began.
    since: u64,
    /// How many time-outs there have been in a row.
    timeouts: u8,
}

impl<T> Connection<T> {
    fn deadline(&self, retry: Retry) -> Option<u64> {
        let patience = u64::from(retry.timeout) << MAX_BACKOFF.min(self.timeouts.into());
        (!self.sender.is_idle()).then(|| self.since + patience)
    }
}

/// Keeps a `T` for each packet until it is settled.
pub(super) struct Connections<T>(BTreeMap<u16, Connection<T>>);

impl<T> Default for Connections<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Connections<T> {
    pub fn deadline(&self, retry: Retry) -> Option<u64> {
        self.0.values().filter_map(|to| to.deadline(retry)).min()
    }

    pub fn has_room(&self, node: u16) -> bool {
        self.0.get(&node).is_none_or(|to| to.sender.has_room())
    }

    /// Numbers a packet for `node`, which must have room.
    pub fn send(&mut self, node: u16, packet: T, incarnation: u32, now: u64) -> TransportHeader {
        let to = self.0.entry(node).or_insert_with(|| Connection {
            sender: Sender::new(incarnation, FIRST_PSN),
            since: now,
            timeouts: 0,
        });
        if to.sender.is_idle() {
            (to.since, to.timeouts) = (now, 0);
        }
        to.sender.send(packet)
    }

    pub fn resend(&mut self) -> Option<(TransportHeader, &mut T)> {
        self.0.values_mut().find_map(|to| to.sender.resend())
    }

    /// Returns the packets that an `Ack` or a `Nak` settles.
    pub fn hear(&mut self, answer: TransportHeader, now: u64) -> Vec<T> {
        let Some(to) = self.0.get_mut(&answer.node) else { return Vec::new() };
        let settled: Vec<T> = to.sender.hear(answer).collect();
        if !settled.is_empty() {
            (to.since, to.timeouts) = (now, 0);
        }
        settled
    }

    /// Goes back where a time-out is due. Returns the packets that are given up.
    pub fn time_out(&mut self, retry: Retry, now: u64, counters: &mut Counters) -> Vec<T> {
        let mut given_up = Vec::new();
        for to in self.0.values_mut() {
            if to.deadline(retry).is_some_and(|deadline| deadline <= now) {
                counters.count(Counter::Timeouts);
                (to.since, to.timeouts) = (now, to.timeouts + 1);
                if to.timeouts < retry.limit {
                    to.sender.go_back();
                } else {
                    given_up.extend(to.sender.give_up());
                }
            }
        }
        given_up
    }
}
