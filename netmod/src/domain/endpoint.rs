//! An endpoint's bindings and peers, and the way from the engine's completions to libfabric's.

use std::collections::HashMap;

use slab::Slab;
use verve::raw::{
    self, Address, Claim, Completion, Config, Message, Outcome, Peer, Received, Sleep, Token,
};

use super::{
    Resource,
    completion::{Entry, Fault, Sinks},
};
use crate::{
    error::{Errno, Result, announce, require},
    info::{self, Attributes},
    sys::*,
};

pub struct Endpoint {
    pub(super) engine: raw::Endpoint,
    pub(super) caps: u64,
    pub(super) sends: Side,
    pub(super) receives: Side,
    /// Claimed messages, by the context of the peek.
    pub(super) claims: HashMap<usize, (Message, Claim)>,
    pub(super) held: Slab<Held>,
    /// A multi-receive buffer is released once it has fewer bytes left than this.
    pub min_multi_receive: usize,
    vector: Option<usize>,
    /// The engine's peer for each name in the address vector, and the reverse.
    peers: Vec<Option<Peer>>,
    names: Vec<fi_addr_t>,
    enabled: bool,
    announced: bool,
}

/// Where the operations of one direction are reported.
#[derive(Default)]
pub(super) struct Side {
    /// Whether operations may start.
    pub open: bool,
    /// The flags of the calls that take none.
    pub defaults: u64,
    /// `FI_COMPLETION`, unless completion is selective.
    pub implied: u64,
    queue: Option<usize>,
    counter: Option<usize>,
}

/// What an operation needs kept for it.
pub(super) enum Held {
    /// The copy that an `FI_INJECT` send goes from.
    Copy(#[expect(dead_code, reason = "the engine reads it through a pointer")] Vec<u8>),
    /// The address of a multi-receive buffer.
    Base(usize),
}

/// An operation in flight. It travels through the engine as a [`Token`].
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub context: usize,
    /// Its kind and direction, and `FI_COMPLETION` if its success is to be reported.
    pub flags: u64,
    /// Its place in [`Endpoint::held`].
    pub held: Option<usize>,
}

impl From<Operation> for Token {
    #[inline]
    fn from(Operation { context, flags, held }: Operation) -> Token {
        let held = held.map_or(0, |index| index as u64 + 1);
        Token { id: context as u64, flags: held << 32 | flags }
    }
}

impl From<Token> for Operation {
    #[inline]
    fn from(Token { id, flags }: Token) -> Operation {
        let held = ((flags >> 32) as usize).checked_sub(1);
        Operation { context: id as usize, flags: u64::from(flags as u32), held }
    }
}

impl Operation {
    #[inline]
    pub fn entry(self) -> Entry {
        Entry::bare(self.context, self.flags & !FI_COMPLETION)
    }
}

impl Endpoint {
    const DEFAULT_MIN_MULTI_RECEIVE: usize = 64;
    /// MPI aborts on a lost peer. The launcher should first hear how that peer ended, or the job
    /// would be blamed on a bystander.
    const LAUNCHERS_HEAD_START: std::time::Duration = std::time::Duration::from_millis(500);

    pub fn open(attributes: &Attributes) -> Result<Endpoint> {
        let engine = Config::from_env().and_then(|config| raw::Endpoint::open(&config));
        let engine = engine.inspect_err(|error| announce(error)).map_err(|e| Errno::from(&e))?;
        Ok(Endpoint {
            engine,
            caps: info::caps(attributes.caps),
            sends: Side { defaults: attributes.tx.op_flags, ..Side::default() },
            receives: Side { defaults: attributes.rx.op_flags, ..Side::default() },
            claims: HashMap::new(),
            held: Slab::new(),
            min_multi_receive: Self::DEFAULT_MIN_MULTI_RECEIVE,
            vector: None,
            peers: Vec::new(),
            names: Vec::new(),
            enabled: false,
            announced: false,
        })
    }

    pub fn address(&self) -> Address {
        self.engine.address()
    }

    pub(super) fn bind(&mut self, resource: Resource, flags: u64) -> Result {
        const REMOTE_MEMORY: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
        require(!self.enabled, FI_EOPBADSTATE)?;
        let sides = [(FI_SEND, &mut self.sends), (FI_RECV, &mut self.receives)];
        let mut sides = sides.into_iter().filter(|(flag, _)| flags & flag != 0);
        match resource {
            Resource::AddressVector(index) => bind_once(&mut self.vector, index),
            Resource::Queue(index) => {
                require(flags & !(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION) == 0, FI_EBADFLAGS)?;
                sides.try_for_each(|(_, side)| {
                    bind_once(&mut side.queue, index)?;
                    let selective = flags & FI_SELECTIVE_COMPLETION != 0;
                    side.implied = if selective { 0 } else { FI_COMPLETION };
                    Ok(())
                })
            }
            // MPICH binds a counter for remote memory even to an endpoint that has none.
            Resource::Counter(index) => {
                require(flags & !(FI_SEND | FI_RECV | REMOTE_MEMORY) == 0, FI_EBADFLAGS)?;
                sides.try_for_each(|(_, side)| bind_once(&mut side.counter, index))
            }
        }
    }

    pub(super) fn is_bound_to(&self, resource: Resource) -> bool {
        let sides = [&self.sends, &self.receives];
        match resource {
            Resource::AddressVector(index) => self.vector == Some(index),
            Resource::Queue(index) => sides.iter().any(|side| side.queue == Some(index)),
            Resource::Counter(index) => sides.iter().any(|side| side.counter == Some(index)),
        }
    }

    pub fn enable(&mut self) -> Result {
        let (sends, receives) = (self.caps & FI_SEND != 0, self.caps & FI_RECV != 0);
        require(!sends || self.sends.queue.is_some(), FI_ENOCQ)?;
        require(!receives || self.receives.queue.is_some(), FI_ENOCQ)?;
        require(self.vector.is_some(), FI_ENOAV)?;
        (self.sends.open, self.receives.open, self.enabled) = (sends, receives, true);
        Ok(())
    }

    /// The default flags of the one direction that `flags` names.
    pub fn defaults(&mut self, flags: u64) -> Result<u64> {
        Ok(self.side_named(flags)?.0.defaults)
    }

    pub fn set_defaults(&mut self, flags: u64) -> Result {
        let (side, allowed) = self.side_named(flags)?;
        let defaults = flags & !(FI_SEND | FI_RECV);
        require(defaults & !allowed == 0, FI_EBADFLAGS)?;
        side.defaults = defaults;
        Ok(())
    }

    fn side_named(&mut self, flags: u64) -> Result<(&mut Side, u64)> {
        match flags & (FI_SEND | FI_RECV) {
            FI_SEND => Ok((&mut self.sends, info::SEND_DEFAULTS)),
            FI_RECV => Ok((&mut self.receives, info::RECEIVE_DEFAULTS)),
            _ => Err(Errno(FI_EINVAL)),
        }
    }

    pub(super) fn learn(&mut self, name: fi_addr_t, address: &Address) -> Result {
        let peer = self.engine.add_peer(address).map_err(|error| self.refusal(&error))?;
        store(&mut self.peers, name as usize, Some(peer), None);
        store(&mut self.names, peer.index(), name, fi_addr_t::MAX);
        Ok(())
    }

    pub(super) fn forget(&mut self, name: fi_addr_t) {
        if let Some(peer) = self.peers.get_mut(name as usize).and_then(Option::take) {
            self.names[peer.index()] = fi_addr_t::MAX;
        }
    }

    #[inline]
    pub(super) fn peer(&self, name: fi_addr_t) -> Result<Peer> {
        self.peers.get(name as usize).copied().flatten().ok_or(Errno(FI_EINVAL))
    }

    /// The number for an error of the engine. Only the first error is announced: a lost peer or
    /// card fails many operations for one reason.
    #[cold]
    pub(super) fn refusal(&mut self, error: &raw::Error) -> Errno {
        if !std::mem::replace(&mut self.announced, true) {
            if matches!(error, raw::Error::Failed(_)) {
                std::thread::sleep(Self::LAUNCHERS_HEAD_START);
            }
            announce(error);
        }
        error.into()
    }

    pub(super) fn rest(&mut self) -> Option<Sleep> {
        self.engine.rest()
    }

    #[inline]
    pub(super) fn progress(&mut self, sinks: &mut Sinks) {
        self.engine.progress();
        while let Some(Completion { token, outcome }) = self.engine.next_completion() {
            self.complete(sinks, token.into(), outcome);
        }
    }

    #[inline]
    pub(super) fn complete(&mut self, sinks: &mut Sinks, operation: Operation, outcome: Outcome) {
        match outcome {
            Outcome::Received(received) => self.received(sinks, operation, &received),
            Outcome::Sent => {
                self.release(operation);
                self.sends.succeed(sinks, operation, operation.entry());
            }
            Outcome::Released => {
                self.release(operation);
                self.receives.post(sinks, Entry::bare(operation.context, FI_MULTI_RECV), None);
            }
            Outcome::Cancelled => self.abandon(sinks, operation, Fault::Cancelled),
            Outcome::Failed(failure) => {
                self.refusal(&failure.into());
                self.abandon(sinks, operation, Fault::Failed(failure));
            }
        }
    }

    #[inline]
    fn received(&mut self, sinks: &mut Sinks, operation: Operation, received: &Received) {
        let mut entry = self.describe(operation, &received.message);
        entry.length = received.stored;
        if let Some(Held::Base(base)) = operation.held.map(|index| &self.held[index]) {
            entry.buffer = base + received.offset;
        }
        if received.is_truncated() {
            let overflow = received.message.length - received.stored;
            self.receives.fail(sinks, entry, Fault::Truncated(overflow));
        } else {
            self.receives.succeed(sinks, operation, entry);
        }
    }

    /// The entry of an operation that found `message`.
    #[inline]
    pub(super) fn describe(&self, operation: Operation, message: &Message) -> Entry {
        let Message { source, envelope, length } = *message;
        let entry = operation.entry();
        Entry {
            flags: entry.flags | envelope.data.map_or(0, |_| FI_REMOTE_CQ_DATA),
            length,
            data: envelope.data.unwrap_or(0).into(),
            tag: envelope.tag,
            source: self.names.get(source.index()).copied().unwrap_or(fi_addr_t::MAX),
            ..entry
        }
    }

    #[cold]
    fn abandon(&mut self, sinks: &mut Sinks, operation: Operation, fault: Fault) {
        let mut entry = operation.entry();
        let is_send = operation.flags & FI_SEND != 0;
        // A multi-receive buffer outlives the failure of one of its messages.
        let is_last = is_send || matches!(fault, Fault::Cancelled);
        if is_last && let Some(Held::Base(_)) = self.release(operation) {
            entry.flags |= FI_MULTI_RECV;
        }
        if is_send { &self.sends } else { &self.receives }.fail(sinks, entry, fault);
    }

    #[inline]
    pub(super) fn release(&mut self, operation: Operation) -> Option<Held> {
        operation.held.map(|index| self.held.remove(index))
    }
}

impl Side {
    #[inline]
    pub fn count_success(&self, sinks: &mut Sinks) {
        if let Some(counter) = self.counter {
            let counter = &mut sinks.counters[counter];
            counter.successes = counter.successes.wrapping_add(1);
        }
    }

    #[inline]
    pub fn succeed(&self, sinks: &mut Sinks, operation: Operation, entry: Entry) {
        self.count_success(sinks);
        if operation.flags & FI_COMPLETION != 0 {
            self.post(sinks, entry, None);
        }
    }

    #[cold]
    fn fail(&self, sinks: &mut Sinks, entry: Entry, fault: Fault) {
        if let Some(counter) = self.counter {
            let counter = &mut sinks.counters[counter];
            counter.errors = counter.errors.wrapping_add(1);
        }
        self.post(sinks, entry, Some(fault));
    }

    #[inline]
    pub fn post(&self, sinks: &mut Sinks, entry: Entry, fault: Option<Fault>) {
        if let Some(queue) = self.queue {
            sinks.queues[queue].push(entry, fault);
        }
    }
}

fn bind_once(binding: &mut Option<usize>, index: usize) -> Result {
    require(binding.is_none(), FI_EINVAL)?;
    *binding = Some(index);
    Ok(())
}

/// Stores `value` at `index`, and fills any gap before it with `blank`.
fn store<T: Copy>(table: &mut Vec<T>, index: usize, value: T, blank: T) {
    table.resize(table.len().max(index + 1), blank);
    table[index] = value;
}
