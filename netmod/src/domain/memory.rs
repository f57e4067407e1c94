//! Reading and writing a peer's memory.
//!
//! The engine's puts tell their target nothing. So a write with CQ data is a put and then a
//! *notice*: an empty message of a class of its own, whose tag is the length that was written.

#![allow(unsafe_code, reason = "the engine is lent the application's buffers")]

use verve::raw::{
    Class, Envelope, Key, Mode, Outcome, Peer, Place, Reach, Received, Selector, Sent,
};

use super::{
    Buffer, Endpoint, Entry, Sinks, Transfer,
    completion::Fault,
    operation::{Held, Operation},
    transfer::SEND_FLAGS,
};
use crate::{
    error::{Result, require},
    info::IN_FLIGHT_LIMIT,
    sys::*,
};

const NOTICES: Class = Class(1);

/// A byte in a region of the transfer's peer.
#[derive(Clone, Copy)]
pub struct Target {
    pub offset: u64,
    pub key: u64,
}

pub(super) struct Notice {
    peer: Peer,
    envelope: Envelope,
}

impl Endpoint {
    /// The start of every call on remote memory: its flags, its operation and its place.
    pub(super) fn start_access(
        &self,
        target: Target,
        transfer: Transfer,
        direction: u64,
    ) -> Result<(u64, Operation, Place)> {
        let (flags, operation) = transfer.start(&self.sends, direction, SEND_FLAGS)?;
        let peer = self.peer(transfer.peer)?;
        require(self.in_flight < IN_FLIGHT_LIMIT, FI_EAGAIN)?;
        Ok((flags, operation, Place { peer, key: Key(target.key), offset: target.offset }))
    }

    pub fn read(
        &mut self,
        sinks: &mut Sinks,
        buffer: Buffer,
        target: Target,
        transfer: Transfer,
    ) -> Result {
        let (_, operation, place) = self.start_access(target, transfer, FI_READ)?;
        // SAFETY: a `Buffer` lasts until the operation completes.
        let started = unsafe { self.engine.get(place, buffer.0, operation.into()) };
        self.started(sinks, operation, started)
    }

    pub fn write(
        &mut self,
        sinks: &mut Sinks,
        buffer: Buffer,
        target: Target,
        transfer: Transfer,
    ) -> Result {
        let (flags, mut operation, place) = self.start_access(target, transfer, FI_WRITE)?;
        let injected = (flags & FI_INJECT != 0).then(|| buffer.injectable()).transpose()?;
        if transfer.data.is_some() {
            let envelope =
                Envelope { class: NOTICES, tag: buffer.0.len() as u64, data: transfer.data };
            let notice = Notice { peer: place.peer, envelope };
            operation.held = Some(self.held.insert(Held::Notice(notice)));
        }
        let delivered = flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE) != 0;
        let reach = if delivered { Reach::Remote } else { Reach::Local };
        let started = match injected {
            Some(bytes) => self.engine.put_copy(place, bytes, reach, operation.into()),
            // SAFETY: a `Buffer` lasts until the operation completes.
            None => unsafe { self.engine.put(place, buffer.0, reach, operation.into()) },
        };
        self.started(sinks, operation, started)
    }

    fn started(
        &mut self,
        sinks: &mut Sinks,
        operation: Operation,
        started: verve::raw::Result<()>,
    ) -> Result {
        match started {
            Ok(()) => self.in_flight += 1,
            Err(verve::raw::Error::Failed(failure)) => {
                self.abandon(sinks, operation, Fault::Failed(failure));
            }
            Err(error) => return self.refuse(sinks, operation, error),
        }
        Ok(())
    }

    /// Takes the completion of a put, a get, an atomic or a notice.
    #[inline(never)]
    pub(super) fn complete_access(
        &mut self,
        sinks: &mut Sinks,
        operation: Operation,
        outcome: Outcome,
    ) {
        if operation.flags & FI_REMOTE_WRITE != 0 {
            // Only a lost card fails this receive, and then no notice can come.
            if let Outcome::Received(notice) = outcome {
                self.noticed(sinks, operation, &notice);
            }
            return;
        }
        self.in_flight -= 1;
        if operation.flags & FI_ATOMIC != 0 {
            return self.complete_word(sinks, operation, outcome);
        }
        let held = self.release(operation);
        let operation = Operation { held: None, ..operation };
        match (outcome, held) {
            (Outcome::Failed(failure), _) => self.abandon(sinks, operation, Fault::Failed(failure)),
            (_, Some(Held::Notice(notice))) => self.send_notice(sinks, operation, notice),
            _ => self.sends.succeed(sinks, operation, operation.entry()),
        }
    }

    /// A message sees the puts that have completed, so the data is there when this arrives.
    fn send_notice(&mut self, sinks: &mut Sinks, operation: Operation, notice: Notice) {
        let Notice { peer, envelope } = notice;
        // SAFETY: there are no bytes.
        match unsafe { self.engine.send(peer, envelope, &[], Mode::Standard, operation.into()) } {
            Ok(Sent::Complete) => self.sends.succeed(sinks, operation, operation.entry()),
            // The peer is known to the engine, so the one refusal is that it is lost.
            sent => _ = self.started(sinks, operation, sent.map(drop)),
        }
    }

    pub(super) fn await_notice(&mut self) {
        let selector = Selector { class: NOTICES, source: None, tag: 0, ignore: u64::MAX };
        // No application has this context, so none can cancel the receive.
        let operation =
            Operation { context: usize::MAX, flags: FI_RMA | FI_REMOTE_WRITE, held: None };
        // SAFETY: there are no bytes. A refusal means that the card is lost, which others report.
        _ = unsafe { self.engine.receive(selector, &mut [], operation.into()) };
    }

    fn noticed(&mut self, sinks: &mut Sinks, operation: Operation, notice: &Received) {
        let entry = self.describe(operation, &notice.message);
        let entry = Entry { context: 0, length: entry.tag as usize, tag: 0, ..entry };
        self.receives.post(sinks, entry, None);
        self.await_notice();
    }
}
