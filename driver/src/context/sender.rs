//! Sends on many flows through one pair of rings, and repeats what is refused.

use std::collections::HashMap;
use std::time::Duration;

use verve_spec::rings::{Envelope, Status};

use super::commands::{Commands, Ended};
use crate::flow::{Flow, Lanes, Ticket};
use crate::{Backend, SendError};

/// A receive queue anywhere in the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// Its node.
    pub node: u16,
    /// Its context.
    pub context: u8,
    /// That context's key.
    pub key: u32,
    /// Its number in the context.
    pub queue: u8,
}

impl Destination {
    fn envelope(self, Ticket { lane, follows }: Ticket, length: usize) -> Envelope {
        Envelope {
            key: self.key,
            length: length as u16,
            context: self.context,
            queue: self.queue,
            lane,
            follows,
        }
    }
}

/// Names the messages from one context to one destination, which arrive in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowId(u32);

/// Whether the driver took a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Posted {
    /// It has a copy, and will report the outcome.
    Yes,
    /// This flow must wait for earlier messages. Other flows need not.
    FlowBusy,
    /// The rings or buffers are full until a completion is taken.
    RingFull,
}

/// The outcome of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent {
    /// The flow that it was posted on.
    pub flow: FlowId,
    /// The number that it was posted with.
    pub cookie: u64,
    /// `Ok` once the message has its slot.
    pub result: Result<(), SendError>,
}

/// Who waits for a command's completion.
#[derive(Clone, Copy)]
pub enum Owner {
    Message { flow: FlowId, cookie: u64 },
    Fence,
    Frame,
}

/// What a completion meant.
pub enum Outcome {
    Sent(Sent),
    /// The message will be repeated.
    Refused,
    Fenced,
    FrameLeft,
}

struct Repeat {
    cookie: u64,
    payload: Box<[u8]>,
}

pub struct Sender {
    pub commands: Commands<Owner>,
    flows: Vec<(Destination, Flow<Repeat>)>,
    ids: HashMap<Destination, FlowId>,
    /// By node.
    lanes: Vec<Lanes>,
    /// The flows that have messages to repeat.
    behind: Vec<FlowId>,
}

impl Sender {
    pub fn new(commands: Commands<Owner>, nodes: u16) -> Self {
        let lanes = vec![Lanes::default(); nodes.into()];
        Self { commands, flows: Vec::new(), ids: HashMap::new(), lanes, behind: Vec::new() }
    }

    pub fn flow(&mut self, destination: Destination) -> FlowId {
        *self.ids.entry(destination).or_insert_with(|| {
            self.flows.push((destination, Flow::default()));
            FlowId(self.flows.len() as u32 - 1)
        })
    }

    #[inline]
    pub fn stage(&mut self, id: FlowId, parts: &[&[u8]], length: usize, cookie: u64) -> Posted {
        if !self.commands.has_room(length) {
            return Posted::RingFull;
        }
        let (to, flow) = &mut self.flows[id.0 as usize];
        let Some(ticket) = flow.admit(&mut self.lanes[usize::from(to.node)]) else {
            return Posted::FlowBusy;
        };
        self.commands.stage(
            to.node,
            to.envelope(ticket, length),
            parts,
            Owner::Message { flow: id, cookie },
        );
        Posted::Yes
    }

    /// Stages an empty message to `nobody`, outside every flow. Returns whether there was room.
    pub fn stage_fence(&mut self, nobody: Destination) -> bool {
        let room = self.commands.has_room(0);
        if room {
            self.commands.stage(nobody.node, nobody.envelope(Ticket::ALONE, 0), &[], Owner::Fence);
        }
        room
    }

    #[inline]
    pub fn take_outcome(&mut self, device: &Backend) -> Option<Outcome> {
        let Ended { owner, status, refused } = self.commands.take_ended()?;
        let (id, cookie) = match owner {
            Owner::Message { flow, cookie } => (flow, cookie),
            Owner::Fence => return Some(Outcome::Fenced),
            Owner::Frame => return Some(Outcome::FrameLeft),
        };
        let (to, flow) = &mut self.flows[id.0 as usize];
        let lanes = &mut self.lanes[usize::from(to.node)];
        if let Some(payload) = refused {
            if !flow.has_backlog() {
                self.behind.push(id);
            }
            flow.refused(Repeat { cookie, payload }, lanes, device.now());
            return Some(Outcome::Refused);
        }
        flow.finished(lanes);
        let result = match status {
            Status::Accepted => Ok(()),
            Status::NoReceiver => Err(SendError::NoReceiver),
            Status::TooLong => Err(SendError::TooLong),
            Status::Unreachable => Err(SendError::Unreachable),
            other => Err(SendError::Card(other)),
        };
        Some(Outcome::Sent(Sent { flow: id, cookie, result }))
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Stages every repeat that is due and has room.
    pub fn stage_repeats(&mut self, now: Duration) {
        self.behind.retain(|&id| {
            let (to, flow) = &mut self.flows[id.0 as usize];
            while flow
                .next_repeat()
                .is_some_and(|(repeat, _)| self.commands.has_room(repeat.payload.len()))
                && let Some((ticket, repeat)) =
                    flow.repeat(&mut self.lanes[usize::from(to.node)], now)
            {
                let owner = Owner::Message { flow: id, cookie: repeat.cookie };
                self.commands.stage(
                    to.node,
                    to.envelope(ticket, repeat.payload.len()),
                    &[&repeat.payload],
                    owner,
                );
            }
            flow.has_backlog()
        });
    }

    /// When the next repeat is due, among those that wait for nothing but time.
    pub fn next_repeat_at(&self) -> Option<Duration> {
        let repeats = self.behind.iter().filter_map(|id| self.flows[id.0 as usize].1.next_repeat());
        repeats
            .filter(|(repeat, _)| self.commands.has_room(repeat.payload.len()))
            .map(|(_, due)| due)
            .min()
    }
}
