//! A context's gets and atomics that wait for their replies.

use std::collections::BTreeMap;

use verve_spec::Layout;
use verve_spec::control::{Counter, Retry};
use verve_spec::limits::MAX_BACKOFF;
use verve_spec::remote::{ACCESS_BYTES, Access, AtomicSetup, Extent, LOCAL_AT, SETUP_AT};
use verve_spec::rings::{Command, Opcode, Source, Status, word_at};
use verve_spec::wire::{Packet, PacketKind};

use super::HostMemory;
use super::dma::Dma;

struct Ticket {
    node: u16,
    token: u16,
    /// Its serial, and how many bytes it waits for.
    extent: Extent,
    /// Where they go in the window. None for an atomic that does not fetch.
    into: Option<u64>,
    /// When it was opened, or last had a reply.
    since: u64,
}

#[derive(Default)]
pub(super) struct Tickets(BTreeMap<u8, Ticket>);

impl Tickets {
    pub fn open(&mut self, command: &Command, now: u64) {
        let Command { body, header, .. } = command;
        let stores =
            header.opcode == Opcode::Get || AtomicSetup::unpack(word_at(body, SETUP_AT)).fetch;
        let into = stores.then(|| Source::unpack(word_at(body, LOCAL_AT)).offset);
        let extent = Access::from_body(body).extent;
        self.0.insert(
            extent.ticket,
            Ticket { node: header.node, token: header.token, extent, into, since: now },
        );
    }

    /// Closes the ticket that `extent` names, if it is open for that use. Returns its token.
    pub fn close(&mut self, node: u16, extent: Extent) -> Option<u16> {
        self.find(node, extent)?;
        self.0.remove(&extent.ticket).map(|ticket| ticket.token)
    }

    /// Takes a response. Returns the token and status of the command that it ends.
    pub fn hear(
        &mut self,
        response: &Packet,
        now: u64,
        dma: &mut Dma<impl HostMemory>,
    ) -> Option<(u16, Status)> {
        let (node, data) = (response.header.node, &response.payload[ACCESS_BYTES..]);
        let Access { target, extent } = Access::from_body(response.payload);
        let ticket = self.find(node, extent)?;
        if target.offset + data.len() as u64 > ticket.extent.remaining.into() {
            return None;
        }
        ticket.since = now;
        if let Some(into) = ticket.into {
            dma.write(into + target.offset, data);
            dma.counters.add(Counter::BytesPlaced, data.len());
        }
        let status = match response.header.kind {
            PacketKind::Failure => Status::TargetFault,
            _ if data.len() == extent.remaining as usize => Status::Accepted,
            _ => return None,
        };
        Some((self.close(node, extent)?, status))
    }

    pub fn deadline(&self, retry: Retry) -> Option<u64> {
        self.0.values().map(|ticket| ticket.since + patience(retry)).min()
    }

    /// Closes the tickets that have waited too long, and returns their tokens.
    pub fn time_out(&mut self, retry: Retry, now: u64) -> Vec<u16> {
        let late = self.0.extract_if(.., |_, ticket| ticket.since + patience(retry) <= now);
        late.map(|(_, ticket)| ticket.token).collect()
    }

    fn find(&mut self, node: u16, extent: Extent) -> Option<&mut Ticket> {
        let ticket = self.0.get_mut(&extent.ticket)?;
        (ticket.node == node && ticket.extent.serial == extent.serial).then_some(ticket)
    }
}

/// Longer than the target's card takes to give up on its replies.
fn patience(retry: Retry) -> u64 {
    (2 * u64::from(retry.limit) * u64::from(retry.timeout)) << MAX_BACKOFF
}
