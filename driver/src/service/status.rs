//! What a node service tells of its card.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use verve_spec::control::Counter;
use verve_spec::limits::QUEUES;

use crate::{Card, Result};

/// How many of the nodes with no next hop are named.
const NAMED_NODES: usize = 16;

/// A snapshot of a card that is up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    /// The card's node.
    pub node: u16,
    /// How many nodes the fabric has.
    pub nodes: usize,
    /// The card's address.
    pub address: Ipv4Addr,
    /// The largest IP packet that the network carries.
    pub mtu: usize,
    /// How many nodes have a next hop that has not answered ARP.
    pub unresolved: usize,
    /// The first few of them.
    pub first_unresolved: Vec<u16>,
    /// The value of each [`Counter`], in order.
    pub counters: Vec<u64>,
    /// The users' contexts that are not free. Each travels in a message of its own.
    #[serde(skip)]
    pub contexts: Vec<ContextStatus>,
}

/// A snapshot of a context that is not free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextStatus {
    /// Its number.
    pub context: u8,
    /// The process that opened it, or `None` once that has gone and the context drains.
    pub process: Option<u32>,
    /// A read of its command ring failed, so it takes no more commands.
    pub faulted: bool,
    /// The index of the next command that the card will take.
    pub next_command: u16,
    /// Commands that are announced and not yet taken.
    pub waiting: u16,
    /// Commands that are taken and not yet completed.
    pub in_flight: u16,
    /// Its open receive queues.
    pub queues: Vec<QueueStatus>,
}

/// A snapshot of an open receive queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStatus {
    /// Its number.
    pub queue: u8,
    /// How many slots it has.
    pub slots: u16,
    /// How many of them the card has filled and not been given back.
    pub held: u16,
    /// The index of the next slot that the card will fill.
    pub next_slot: u16,
}

impl NodeStatus {
    pub(super) fn read(card: &Card, unresolved: &[u16]) -> Result<Self> {
        let config = card.config();
        Ok(Self {
            node: config.node,
            nodes: config.fabric.len(),
            address: config.fabric[usize::from(config.node)].ip,
            mtu: config.mtu,
            unresolved: unresolved.len(),
            first_unresolved: unresolved.iter().copied().take(NAMED_NODES).collect(),
            counters: Counter::ALL.iter().map(|&it| card.counter(it)).collect::<Result<_>>()?,
            contexts: Vec::new(),
        })
    }

    /// The value of a counter.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize]
    }
}

impl ContextStatus {
    /// `slots` has the size of each queue, and zero for one that is closed.
    pub(super) fn read(
        card: &Card,
        context: u8,
        process: Option<u32>,
        slots: [u16; QUEUES],
    ) -> Result<Self> {
        let report = card.report(context)?;
        let open = (0..).zip(slots).zip(report.queues).filter(|&((_, slots), _)| slots > 0);
        let queues = open.map(|((queue, slots), progress)| QueueStatus {
            queue,
            slots,
            held: progress.card.wrapping_sub(progress.host),
            next_slot: progress.card,
        });
        let commands = if report.state.enabled { report.commands } else { Default::default() };
        Ok(Self {
            context,
            process,
            faulted: report.state.faulted,
            next_command: commands.card,
            waiting: commands.host.wrapping_sub(commands.card),
            in_flight: report.state.in_flight,
            queues: queues.collect(),
        })
    }
}
