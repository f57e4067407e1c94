//! The command ring, the completion ring, and the buffers that longer payloads are fetched from.

use verve_spec::Layout;
use verve_spec::doorbell::{
    COMMAND_RING, COMMAND_TAIL, COMPLETION_RING, PUSH_OFFSET, RingIndex, RingSetup,
};
use verve_spec::limits::{FIRST_INDEX, LINE_BYTES, MAX_PAYLOAD};
use verve_spec::rings::{
    COMPLETION_BYTES, Command, CommandHeader, Completion, Envelope, INLINE_BYTES, Opcode, Source,
    Status,
};

use super::window::{Doorbell, Mapped, Window};
use crate::Result;

/// Enough commands to cover the time from doorbell to completion at the card's full rate.
const ENTRIES: usize = 1024;
const BUFFERS: usize = 128;

const COMPLETIONS_AT: usize = ENTRIES * LINE_BYTES;
const BUFFERS_AT: usize = COMPLETIONS_AT + ENTRIES * COMPLETION_BYTES;

/// A push saves a read, but takes eight uncached writes. With more commands than this in flight the
/// process is streaming, and cares about rate.
const PUSH_LIMIT: usize = 8;

/// What the driver remembers of a command in flight.
#[derive(Clone, Copy)]
struct InFlight<T> {
    owner: T,
    length: u16,
    payload: Payload,
}

#[derive(Clone, Copy)]
enum Payload {
    Inline([u8; INLINE_BYTES]),
    Buffer(u16),
}

/// A command that has ended.
pub struct Ended<T> {
    pub owner: T,
    pub status: Status,
    /// The payload, if it was refused. Its place in the rings is free at once, so that a full queue
    /// holds nothing that other flows need.
    pub refused: Option<Box<[u8]>>,
}

/// The rings. Each command in flight carries a `T` for its owner.
pub struct Commands<T> {
    mapped: Mapped,
    /// By token.
    in_flight: Vec<Option<InFlight<T>>>,
    free_tokens: Vec<u16>,
    free_buffers: Vec<u16>,
    tail: u16,
    announced: u16,
    next_completion: u16,
}

impl<T: Copy> Commands<T> {
    pub fn open(window: &mut Window, doorbell: &Doorbell) -> Result<Self> {
        let mapped = window.map(BUFFERS_AT + BUFFERS * MAX_PAYLOAD)?;
        let entries_log2 = ENTRIES.ilog2() as u8;
        doorbell.set(COMMAND_RING, RingSetup { page: mapped.page(0), entries_log2 });
        doorbell
            .set(COMPLETION_RING, RingSetup { page: mapped.page(COMPLETIONS_AT), entries_log2 });
        Ok(Self {
            mapped,
            in_flight: vec![None; ENTRIES],
            free_tokens: (0..ENTRIES as u16).rev().collect(),
            free_buffers: (0..BUFFERS as u16).rev().collect(),
            tail: FIRST_INDEX,
            announced: FIRST_INDEX,
            next_completion: FIRST_INDEX,
        })
    }

    pub fn in_flight(&self) -> usize {
        ENTRIES - self.free_tokens.len()
    }

    #[inline]
    pub fn has_room(&self, length: usize) -> bool {
        !self.free_tokens.is_empty() && (length <= INLINE_BYTES || !self.free_buffers.is_empty())
    }

    /// Writes a command that sends `parts`, which are as long together as the envelope says. The
    /// caller has checked for room.
    #[inline]
    pub fn stage(&mut self, node: u16, envelope: Envelope, parts: &[&[u8]], owner: T) {
        self.stage_as(Opcode::SendFetched, node, envelope, parts, owner);
    }

    /// Like [`Commands::stage`], for a whole Ethernet frame, which is too long to be inline.
    pub fn stage_frame(&mut self, frame: &[u8], owner: T) {
        let envelope = Envelope { length: frame.len() as u16, ..Envelope::default() };
        self.stage_as(Opcode::SendFrame, 0, envelope, &[frame], owner);
    }

    #[inline]
    fn stage_as(
        &mut self,
        fetching: Opcode,
        node: u16,
        envelope: Envelope,
        parts: &[&[u8]],
        owner: T,
    ) {
        let token = self.free_tokens.pop().expect("there is room");
        let (opcode, body, payload) = if usize::from(envelope.length) <= INLINE_BYTES {
            let mut body = [0; INLINE_BYTES];
            gather(parts, |at, part| body[at..][..part.len()].copy_from_slice(part));
            (Opcode::SendInline, body, Payload::Inline(body))
        } else {
            let buffer = self.free_buffers.pop().expect("there is room");
            gather(parts, |at, part| self.mapped.memory.write(buffer_at(buffer) + at, part));
            let source = Source { offset: self.mapped.offset + buffer_at(buffer) as u64 };
            (fetching, Command::fetching(source), Payload::Buffer(buffer))
        };
        let command = Command {
            body,
            envelope,
            header: CommandHeader { opcode, node, token, index: self.tail },
        };
        self.mapped.memory.write(command_at(self.tail), &command.to_bytes());
        self.tail = self.tail.wrapping_add(1);
        self.in_flight[usize::from(token)] =
            Some(InFlight { owner, length: envelope.length, payload });
    }

    /// Tells the card of the staged commands.
    #[inline]
    pub fn announce(&mut self, doorbell: &Doorbell) {
        match self.tail.wrapping_sub(self.announced) {
            0 => return,
            1 if self.in_flight() <= PUSH_LIMIT => {
                let mut command = [0; LINE_BYTES];
                self.mapped.memory.read(command_at(self.announced), &mut command);
                doorbell.write(PUSH_OFFSET, &command);
            }
            _ => doorbell.set(COMMAND_TAIL, RingIndex { index: self.tail }),
        }
        self.announced = self.tail;
    }

    /// Takes the next completion.
    #[inline]
    pub fn take_ended(&mut self) -> Option<Ended<T>> {
        let Completion { token, status, .. } = self.completion(self.next_completion)?;
        self.next_completion = self.next_completion.wrapping_add(1);
        let command = self.in_flight[usize::from(token)]
            .take()
            .expect("the card completes each command once");
        let refused = (status == Status::Refused).then(|| self.copy_payload(&command));
        self.free_tokens.push(token);
        if let Payload::Buffer(buffer) = command.payload {
            self.free_buffers.push(buffer);
        }
        Some(Ended { owner: command.owner, status, refused })
    }

    /// Whether a completion waits to be taken.
    pub fn has_ended(&self) -> bool {
        self.completion(self.next_completion).is_some()
    }

    #[inline]
    fn completion(&self, index: u16) -> Option<Completion> {
        let at = COMPLETIONS_AT + usize::from(index) % ENTRIES * COMPLETION_BYTES;
        Some(Completion::unpack(self.mapped.memory.read_mark(at)))
            .filter(|completion| completion.status != Status::Empty && completion.index == index)
    }

    fn copy_payload(&self, command: &InFlight<T>) -> Box<[u8]> {
        let length = usize::from(command.length);
        match command.payload {
            Payload::Inline(body) => body[..length].into(),
            Payload::Buffer(buffer) => {
                let mut payload = vec![0; length];
                self.mapped.memory.read(buffer_at(buffer), &mut payload);
                payload.into()
            }
        }
    }
}

/// Calls `place` with each part and its offset in the whole.
#[inline]
fn gather(parts: &[&[u8]], mut place: impl FnMut(usize, &[u8])) {
    let mut at = 0;
    for part in parts {
        place(at, part);
        at += part.len();
    }
}

fn command_at(index: u16) -> usize {
    usize::from(index) % ENTRIES * LINE_BYTES
}

fn buffer_at(buffer: u16) -> usize {
    BUFFERS_AT + usize::from(buffer) * MAX_PAYLOAD
}
