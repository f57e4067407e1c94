//! From a command to a frame, and from an answer or a time-out to a completion.

use std::borrow::Cow;

use verve_spec::control::{Counter, Retry};
use verve_spec::limits::{FIRST_PSN, LINE_BYTES, MAX_BACKOFF, MAX_PAYLOAD, SERVICE_CONTEXT};
use verve_spec::rings::{Command, Envelope, INLINE_BYTES, Opcode, Status};
use verve_spec::wire::{MIN_FRAME_BYTES, Packet, PacketKind, TransportHeader, WIRE_VERSION};

use super::dma::Dma;
use super::registers::Settings;
use super::transport::Sender;
use super::{HostMemory, ReadFailed, ReferenceCard};

/// A command that has been taken.
#[derive(Clone, Copy)]
struct Job {
    context: usize,
    command: Command,
    /// Its payload could not be read again, so a `Void` stands in for it.
    void: bool,
}

/// The connection to one node.
pub(super) struct Outgoing {
    sender: Sender<Job>,
    /// When the wait for progress began.
    since: u64,
    /// How many time-outs there have been in a row.
    timeouts: u8,
}

impl Outgoing {
    fn deadline(&self, retry: Retry) -> Option<u64> {
        let patience = u64::from(retry.timeout) << MAX_BACKOFF.min(self.timeouts.into());
        (!self.sender.is_idle()).then(|| self.since + patience)
    }
}

enum Frame {
    ForWire(Vec<u8>),
    LoopedBack(Vec<u8>),
}

impl ReferenceCard {
    /// When the next time-out is due. Nothing else happens by itself.
    pub fn deadline(&self) -> Option<u64> {
        self.outgoing.values().filter_map(|to| to.deadline(self.settings.retry)).min()
    }

    pub(super) fn next_for_wire(
        &mut self,
        now: u64,
        host: &mut impl HostMemory,
    ) -> Option<Vec<u8>> {
        loop {
            let frame = self
                .next_answer()
                .or_else(|| self.next_resend(host))
                .or_else(|| self.next_new(now, host))?;
            if !self.settings.switch.enabled {
                continue;
            }
            self.counters.count(Counter::FramesSent);
            match frame {
                Frame::ForWire(frame) => return Some(frame),
                Frame::LoopedBack(frame) => self.receive(now, &frame, host),
            }
        }
    }

    fn next_answer(&mut self) -> Option<Frame> {
        let answer = self.answers.pop_front()?;
        Some(frame(&self.settings, answer.node, answer.header, Envelope::default(), &[]))
    }

    fn next_resend(&mut self, host: &mut impl HostMemory) -> Option<Frame> {
        let (header, job) = self.outgoing.values_mut().find_map(|to| to.sender.resend())?;
        self.counters.count(Counter::Retransmits);
        let mut dma = self.contexts[job.context].dma(host, &mut self.counters);
        if !job.void {
            if let Ok(payload) = payload(&job.command, &mut dma) {
                return Some(message(&self.settings, header, job, &payload));
            }
            job.void = true;
        }
        let header = TransportHeader { kind: PacketKind::Void, ..header };
        Some(frame(&self.settings, job.command.header.node, header, Envelope::default(), &[]))
    }

    fn next_new(&mut self, now: u64, host: &mut impl HostMemory) -> Option<Frame> {
        loop {
            let job = self.take_job(host)?;
            match self.start(job, now, host) {
                Ok(frame) => return Some(frame),
                Err(status) => self.complete(job, status, host),
            }
        }
    }

    /// Takes a command from the context that has waited longest, of those whose window has room.
    fn take_job(&mut self, host: &mut impl HostMemory) -> Option<Job> {
        let has_room = |command: &Command| {
            command.header.opcode == Opcode::SendFrame
                || self.outgoing.get(&command.header.node).is_none_or(|to| to.sender.has_room())
        };
        let (place, job) = self.turns.iter().enumerate().find_map(|(place, &number)| {
            let context = &mut self.contexts[number];
            let mut dma = context.dma(host, &mut self.counters);
            let command = context.take_command(&mut dma, has_room)?;
            Some((place, Job { context: number, command, void: false }))
        })?;
        self.turns.remove(place);
        self.turns.push_back(job.context);
        Some(job)
    }

    /// Builds a job's first frame, or says why it never reaches the wire.
    fn start(&mut self, job: Job, now: u64, host: &mut impl HostMemory) -> Result<Frame, Status> {
        if !is_allowed(&job, &self.settings) {
            return Err(Status::BadCommand);
        }
        let mut dma = self.contexts[job.context].dma(host, &mut self.counters);
        let payload = payload(&job.command, &mut dma).map_err(|ReadFailed| Status::BadAddress)?;
        if job.command.header.opcode == Opcode::SendFrame {
            self.complete(job, Status::Accepted, host);
            return Ok(Frame::ForWire(payload.into_owned()));
        }
        let to = self.outgoing.entry(job.command.header.node).or_insert_with(|| Outgoing {
            sender: Sender::new(self.settings.incarnation, FIRST_PSN),
            since: now,
            timeouts: 0,
        });
        if to.sender.is_idle() {
            (to.since, to.timeouts) = (now, 0);
        }
        Ok(message(&self.settings, to.sender.send(job), &job, &payload))
    }

    /// Hears an `Ack` or a `Nak`.
    pub(super) fn hear(
        &mut self,
        now: u64,
        answer: TransportHeader,
        host: &mut impl HostMemory,
    ) -> Result<(), Counter> {
        let is_verdict = (Status::Accepted..=Status::TooLong).contains(&answer.verdict);
        if answer.kind == PacketKind::Ack && !is_verdict {
            return Err(Counter::Strays);
        }
        let Some(to) = self.outgoing.get_mut(&answer.node) else { return Ok(()) };
        let settled: Vec<Job> = to.sender.hear(answer).collect();
        if !settled.is_empty() {
            (to.since, to.timeouts) = (now, 0);
        }
        for job in settled {
            self.complete(job, if job.void { Status::BadAddress } else { answer.verdict }, host);
        }
        Ok(())
    }

    pub(super) fn time_out(&mut self, now: u64, host: &mut impl HostMemory) {
        let retry = self.settings.retry;
        let mut unreachable = Vec::new();
        for to in self.outgoing.values_mut() {
            if to.deadline(retry).is_some_and(|deadline| deadline <= now) {
                self.counters.count(Counter::Timeouts);
                (to.since, to.timeouts) = (now, to.timeouts + 1);
                if to.timeouts < retry.limit {
                    to.sender.go_back();
                } else {
                    unreachable.extend(to.sender.give_up());
                }
            }
        }
        for job in unreachable {
            self.complete(job, Status::Unreachable, host);
        }
    }

    fn complete(&mut self, job: Job, status: Status, host: &mut impl HostMemory) {
        let context = &mut self.contexts[job.context];
        let mut dma = context.dma(host, &mut self.counters);
        context.complete(job.command.header.token, status, &mut dma);
    }
}

fn is_allowed(job: &Job, settings: &Settings) -> bool {
    let length = usize::from(job.command.envelope.length);
    let node_exists = settings.has_node(job.command.header.node);
    let aligned = job.command.source().offset.is_multiple_of(LINE_BYTES as u64);
    let is_service = job.context == usize::from(SERVICE_CONTEXT);
    match job.command.header.opcode {
        Opcode::Invalid => false,
        Opcode::SendInline => node_exists && length <= INLINE_BYTES,
        Opcode::SendFetched => node_exists && aligned && (1..=MAX_PAYLOAD).contains(&length),
        Opcode::SendFrame => {
            is_service && aligned && (MIN_FRAME_BYTES..=MAX_PAYLOAD).contains(&length)
        }
    }
}

fn payload<'a>(
    command: &'a Command,
    dma: &mut Dma<impl HostMemory>,
) -> Result<Cow<'a, [u8]>, ReadFailed> {
    let length = usize::from(command.envelope.length);
    if command.header.opcode == Opcode::SendInline {
        return Ok(command.body[..length].into());
    }
    let mut lines = dma.read(command.source().offset, length.next_multiple_of(LINE_BYTES))?;
    lines.truncate(length);
    Ok(lines.into())
}

fn message(settings: &Settings, header: TransportHeader, job: &Job, payload: &[u8]) -> Frame {
    let header = TransportHeader { context: job.context as u8, ..header };
    frame(settings, job.command.header.node, header, job.command.envelope, payload)
}

fn frame(
    settings: &Settings,
    node: u16,
    header: TransportHeader,
    envelope: Envelope,
    payload: &[u8],
) -> Frame {
    let header = TransportHeader { version: WIRE_VERSION, node: settings.position.node, ..header };
    let (source, destination) = (settings.own(), settings.peer(node));
    let frame = Packet { source, destination, header, envelope, payload }.to_frame();
    if node == settings.position.node { Frame::LoopedBack(frame) } else { Frame::ForWire(frame) }
}
