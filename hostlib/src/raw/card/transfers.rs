//! Puts, gets and atomics that the card carries out.

use verve_driver::{Context, FlowId, Local, Posted, Remote};

use super::local::{PinId, Slot};
use super::{Card, Job, destination};
use crate::raw::protocol::{COPY_LIMIT, Contact, Errand, Protocol, Started, Transfer};
use crate::raw::{Atomic, Cause, Peer, Reach, Route};
use crate::sys::span::Span;

/// A transfer that has started.
pub(super) struct Running {
    peer: Peer,
    errand: Errand,
    hold: Hold,
    /// How many of its requests have yet to end.
    requests: u8,
    result: Result<(), Cause>,
}

/// What a transfer needs of this process's memory until it ends.
#[derive(Clone, Copy)]
enum Hold {
    Nothing,
    Pin(PinId),
    /// With how many bytes to take from it at the end.
    Slot(Slot, usize),
}

#[derive(Clone, Copy)]
enum Command {
    PutInline(Remote, [u8; Context::INLINE_PUT_BYTES], usize),
    Put(Remote, Local, u32),
    Get(Remote, Local, u32),
    Atomic(Remote, Local, Atomic),
    Flush,
}

/// A request that the driver has had no room for.
pub(super) struct Request {
    flow: FlowId,
    command: Command,
    job: usize,
}

impl Request {
    fn stage(&self, context: &mut Context) -> bool {
        let (flow, cookie) = (self.flow, self.job as u64);
        let posted = match self.command {
            Command::PutInline(to, data, bytes) => {
                context.put_inline(flow, &data[..bytes], to, cookie)
            }
            Command::Put(to, from, bytes) => context.put(flow, from, to, bytes, cookie),
            Command::Get(from, into, bytes) => context.get(flow, from, into, bytes, cookie),
            Command::Atomic(word, old, Atomic { op, width, operand, compare }) => {
                let (bytes, old) = (width as u8, Some(old));
                context.atomic(
                    flow,
                    word,
                    verve_driver::Atomic { op, bytes, operand, compare, old },
                    cookie,
                )
            }
            Command::Flush => context.flush(flow, cookie),
        };
        posted == Posted::Yes
    }
}

impl Card {
    pub(in crate::raw) fn start(
        &mut self,
        to: &Contact,
        errand: Errand,
        transfer: Transfer<'_>,
    ) -> Started {
        let flow = self.memory_flow(to);
        if self.unstaged.iter().any(|request| Some(request.flow) == flow) {
            return Started::Busy;
        }
        let mut running =
            Running { peer: to.peer, errand, hold: Hold::Nothing, requests: 1, result: Ok(()) };
        let Some(flow) = flow else {
            self.stillborn.push(self.jobs.insert(Job::Transfer(running)));
            return Started::Yes;
        };
        let command;
        (command, running.hold) = match self.prepare(transfer) {
            Ok(prepared) => prepared,
            Err(refusal) => return refusal,
        };
        let flush = matches!(transfer, Transfer::Put(.., Reach::Remote)).then_some(Command::Flush);
        running.requests += u8::from(flush.is_some());
        let job = self.jobs.insert(Job::Transfer(running));
        self.unstaged.extend([command].into_iter().chain(flush).map(|command| Request {
            flow,
            command,
            job,
        }));
        self.stage_requests();
        Started::Yes
    }

    fn memory_flow(&mut self, to: &Contact) -> Option<FlowId> {
        if self.link(to.peer).memory_flow.is_none() {
            let flow = self.context.memory_flow(destination(&to.address, 0)?).ok();
            self.link(to.peer).memory_flow = flow;
        }
        self.link(to.peer).memory_flow.filter(|_| !self.is_gone)
    }

    fn prepare(&mut self, transfer: Transfer<'_>) -> Result<(Command, Hold), Started> {
        Ok(match transfer {
            Transfer::Put(to, bytes, _) if bytes.len() <= Context::INLINE_PUT_BYTES => {
                let mut data = [0; Context::INLINE_PUT_BYTES];
                bytes.copy_to(&mut data);
                (Command::PutInline(to, data, bytes.len()), Hold::Nothing)
            }
            Transfer::Put(to, bytes, _) => {
                let (hold, from) = self.reach(bytes, false)?;
                (Command::Put(to, from, bytes.len() as u32), hold)
            }
            Transfer::Get(from, room) => {
                let (hold, into) = self.reach(room.span(), true)?;
                (Command::Get(from, into, room.len() as u32), hold)
            }
            Transfer::Atomic(word, atomic) => {
                let (slot, old) = self.local.take_slot().ok_or(Started::Busy)?;
                (Command::Atomic(word, old, atomic), Hold::Slot(slot, atomic.width as usize))
            }
            Transfer::Flush => (Command::Flush, Hold::Nothing),
        })
    }

    /// Lets the card read or write a buffer, in the cheapest way.
    fn reach(&mut self, bytes: Span<'_>, writable: bool) -> Result<(Hold, Local), Started> {
        u32::try_from(bytes.len()).map_err(|_| Started::Unable)?;
        let shared = self.local.share(bytes, writable);
        if shared.is_some() || bytes.len() > COPY_LIMIT {
            let pin = shared.or_else(|| self.local.pin(&mut self.context, bytes, writable));
            return pin.map(|(pin, start)| (Hold::Pin(pin), start)).ok_or(Started::Unable);
        }
        let (slot, start) = self.local.take_slot().ok_or(Started::Busy)?;
        if !writable {
            self.local.fill_slot(slot, bytes);
        }
        Ok((Hold::Slot(slot, if writable { bytes.len() } else { 0 }), start))
    }

    /// Gives the driver what it has room for, each flow's requests in order. True if that was any.
    pub(super) fn stage_requests(&mut self) -> bool {
        let (before, mut busy) = (self.unstaged.len(), Vec::new());
        self.unstaged.retain(|request| {
            let stays = busy.contains(&request.flow) || !request.stage(&mut self.context);
            busy.extend(stays.then_some(request.flow));
            stays
        });
        self.context.announce();
        self.unstaged.len() < before
    }

    pub(super) fn end_transfer(&mut self, running: Running, protocol: &mut Protocol) {
        let Running { peer, errand, hold, result, .. } = running;
        // A peer on this node is given up by shared memory, which first takes its last frames.
        if let Err(cause @ (Cause::PeerGone | Cause::NodeUnreachable)) = result
            && protocol.peers[peer].contact.route == Route::Card
        {
            self.lose(peer, cause, protocol);
        }
        let bounced = match hold {
            Hold::Nothing => &[],
            Hold::Slot(slot, length) => self.local.empty_slot(slot, length),
            Hold::Pin(pin) => {
                self.local.unpin(&mut self.context, pin);
                &[]
            }
        };
        protocol.on_errand(errand, result.map(|()| bounced.into()));
    }
}

impl Running {
    /// Notes the end of one request. True if it was the last.
    pub(super) fn note(&mut self, result: Result<(), Cause>) -> bool {
        self.result = self.result.and(result);
        self.requests -= 1;
        self.requests == 0
    }
}
