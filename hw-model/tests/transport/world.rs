//! Two nodes and the network between them, one step at a time.

use std::collections::{BTreeSet, VecDeque};

use verve_model::reference::transport::{Destination, Lanes, Receiver, Sender};
use verve_spec::Layout;
use verve_spec::rings::{Envelope, Status};
use verve_spec::wire::{PacketKind, TransportHeader};

use crate::host::{Host, MessageId};

const WINDOW: usize = 2;
/// Sequence numbers and incarnations both wrap at once.
const FIRST: u32 = u32::MAX;

/// How many more times each mishap may occur. Loss, duplication and reordering have no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mishaps {
    pub full_queues: u8,
    pub failed_reads: u8,
    pub give_ups: u8,
    pub sender_restarts: u8,
    pub receiver_restarts: u8,
}

/// A mistake that a card might make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bug {
    IgnoresFollows,
    AlwaysOldest,
    NeverOldest,
    RunSpansVerdicts,
    DuplicatesAreAccepted,
    IgnoresEchoedIncarnation,
    KeepsItsKey,
}

/// A promise that has been broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Breach {
    DeliveredTwice,
    Overtaken,
    FalseVerdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Command {
    id: MessageId,
    envelope: Envelope,
    void: bool,
}

/// A packet in the network, packed as on the wire.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Packet {
    header: u128,
    message: Option<(MessageId, u64)>,
}

impl std::fmt::Debug for Packet {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let message = self.message.map(|(id, envelope)| (id, Envelope::unpack(envelope)));
        write!(out, "{:?} {message:?}", TransportHeader::unpack(self.header))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Post { flow: u8 },
    Transmit,
    TransmitVoid,
    TimeOut,
    GiveUp,
    Lose(Packet),
    Deliver { packet: Packet, leave_copy: bool, queue_full: bool },
    RestartSender,
    RestartReceiver,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub host: Host,
    pub network: BTreeSet<Packet>,
    pub mishaps: Mishaps,
    pub breach: Option<Breach>,
    bug: Option<Bug>,
    ring: VecDeque<Command>,
    incarnation: u32,
    sender: Sender<Command, WINDOW>,
    receiver: Receiver<WINDOW>,
    lanes: Lanes,
    key: u32,
    delivered: BTreeSet<MessageId>,
    /// The verdicts given to the commands that are in flight.
    verdicts: BTreeSet<(MessageId, Status)>,
}

impl World {
    pub fn new(flow_lengths: &[u8], mishaps: Mishaps, bug: Option<Bug>) -> Self {
        Self {
            host: Host::new(flow_lengths),
            network: BTreeSet::new(),
            mishaps,
            breach: None,
            bug,
            ring: VecDeque::new(),
            incarnation: FIRST,
            sender: Sender::new(FIRST, FIRST),
            receiver: Receiver::default(),
            lanes: Lanes::default(),
            key: 0,
            delivered: BTreeSet::new(),
            verdicts: BTreeSet::new(),
        }
    }

    /// Takes a step. After `None`, which says that it is not possible, the world is as it was.
    pub fn take(&mut self, step: Step) -> Option<()> {
        match step {
            Step::Post { flow } => {
                let (id, envelope) = self.host.post(flow, self.key)?;
                self.ring.push_back(Command { id, envelope, void: false });
            }
            Step::Transmit => self.transmit(false)?,
            Step::TransmitVoid => {
                self.sender.is_going_back().then_some(())?;
                spend(&mut self.mishaps.failed_reads)?;
                self.transmit(true)?;
            }
            Step::TimeOut => {
                (!self.sender.is_idle()).then_some(())?;
                self.sender.go_back();
            }
            Step::GiveUp => {
                (!self.sender.is_idle()).then_some(())?;
                spend(&mut self.mishaps.give_ups)?;
                for command in self.sender.give_up().collect::<Vec<_>>() {
                    self.complete(command.id, Status::Unreachable);
                }
            }
            Step::Lose(packet) => self.network.remove(&packet).then_some(())?,
            Step::Deliver { packet, leave_copy, queue_full } => {
                if queue_full {
                    self.meets_queue(packet).then_some(())?;
                    spend(&mut self.mishaps.full_queues)?;
                }
                if !leave_copy {
                    self.network.remove(&packet);
                }
                match TransportHeader::unpack(packet.header) {
                    answer @ TransportHeader { kind: PacketKind::Ack | PacketKind::Nak, .. } => {
                        self.hear(answer);
                    }
                    header => self.receive(header, packet.message, queue_full),
                }
            }
            Step::RestartSender => {
                spend(&mut self.mishaps.sender_restarts)?;
                self.host.restart();
                self.ring.clear();
                self.incarnation = self.incarnation.wrapping_add(1);
                self.sender = Sender::new(self.incarnation, FIRST);
            }
            Step::RestartReceiver => {
                spend(&mut self.mishaps.receiver_restarts)?;
                (self.receiver, self.lanes) = Default::default();
                self.key += u32::from(!self.has(Bug::KeepsItsKey));
            }
        }
        Some(())
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn transmit(&mut self, read_fails: bool) -> Option<()> {
        let (mut header, command) = match self.sender.resend() {
            Some((header, command)) => {
                command.void |= read_fails;
                (header, *command)
            }
            None => {
                self.sender.has_room().then_some(())?;
                let command = self.ring.pop_front()?;
                (self.sender.send(command), command)
            }
        };
        header.oldest |= self.has(Bug::AlwaysOldest);
        header.oldest &= !(self.has(Bug::NeverOldest) && header.psn != FIRST);
        let message = (!command.void).then_some((command.id, command.envelope.pack()));
        self.network.insert(Packet { header: header.pack(), message });
        Some(())
    }

    /// Whether the packet would be judged, so that a full queue can matter to it.
    fn meets_queue(&self, packet: Packet) -> bool {
        let mut judged = false;
        if packet.message.is_some() {
            self.receiver.clone().receive(TransportHeader::unpack(packet.header), || {
                judged = true;
                Status::Accepted
            });
        }
        judged
    }

    fn receive(&mut self, header: TransportHeader, message: Option<(MessageId, u64)>, full: bool) {
        let mut judged = None;
        let keeps_follows = !self.has(Bug::IgnoresFollows);
        let (_, answer) = self.receiver.receive(header, || {
            let Some((id, envelope)) = message else { return Status::Accepted };
            let mut envelope = Envelope::unpack(envelope);
            envelope.follows &= keeps_follows;
            let queue = Destination::Open { capacity: 0, full };
            let destination = if envelope.key == self.key { queue } else { Destination::Nobody };
            judged.insert((id, self.lanes.judge(envelope, destination))).1
        });
        if let Some((id, verdict)) = judged {
            self.verdicts.insert((id, verdict));
            if verdict == Status::Accepted {
                self.deliver(id);
            }
        }
        let Some(mut answer) = answer else { return };
        if self.has(Bug::RunSpansVerdicts) {
            answer.run = u8::MAX;
        }
        if self.has(Bug::DuplicatesAreAccepted) && judged.is_none() {
            answer.verdict = Status::Accepted;
        }
        self.network.insert(Packet { header: answer.pack(), message: None });
    }

    fn deliver(&mut self, id: MessageId) {
        if self.delivered.iter().any(|other| other.flow == id.flow && other.place > id.place) {
            self.breach = Some(Breach::Overtaken);
        }
        if !self.delivered.insert(id) {
            self.breach = Some(Breach::DeliveredTwice);
        }
    }

    fn hear(&mut self, mut answer: TransportHeader) {
        if self.has(Bug::IgnoresEchoedIncarnation) {
            answer.incarnation = self.incarnation;
        }
        for command in self.sender.hear(answer).collect::<Vec<_>>() {
            if !command.void && !self.verdicts.contains(&(command.id, answer.verdict)) {
                self.breach = Some(Breach::FalseVerdict);
            }
            self.complete(
                command.id,
                if command.void { Status::BadAddress } else { answer.verdict },
            );
        }
    }

    fn complete(&mut self, id: MessageId, status: Status) {
        self.verdicts.retain(|&(judged, _)| judged != id);
        self.host.complete(id, status);
    }
}

fn spend(budget: &mut u8) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}
