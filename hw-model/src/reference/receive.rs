//! From an arriving frame to a slot and an answer.

use verve_spec::control::Counter;
use verve_spec::limits::{CONTEXTS, SERVICE_CONTEXT};
use verve_spec::rings::{SlotKind, SlotMark, Status};
use verve_spec::wire::{BadFrame, DESTINATION_MAC_AT, Packet, PacketKind, TransportHeader};

use super::context::Context;
use super::transport::{Destination, Fate, Lanes, Receiver};
use super::{Counters, HostMemory, ReferenceCard};

const BROADCAST: [u8; 6] = [0xff; 6];

/// How many answers may wait for a blocked wire. Any more are lost, as if on the way.
const WAITING_ANSWERS: usize = 1 << 16;

/// The connection from one node.
pub(super) struct Incoming {
    receiver: Receiver,
    /// By sending context.
    lanes: [Lanes; CONTEXTS],
}

impl Default for Incoming {
    fn default() -> Self {
        Self { receiver: Receiver::default(), lanes: [Lanes::default(); CONTEXTS] }
    }
}

/// An `Ack` or a `Nak`, and the node that it is for.
pub(super) struct Answer {
    pub node: u16,
    pub header: TransportHeader,
}

impl ReferenceCard {
    /// Takes a frame from the wire. The next [`ReferenceCard::transmit`] answers it.
    pub fn receive(&mut self, now: u64, frame: &[u8], host: &mut impl HostMemory) {
        if !self.settings.switch.enabled {
            return;
        }
        self.counters.count(Counter::FramesReceived);
        let dropped = match Packet::parse(frame) {
            Ok(packet) if self.is_for_this_card(&packet) => match packet.header.kind {
                PacketKind::Ack | PacketKind::Nak => self.hear(now, packet.header, host),
                _ => self.receive_numbered(&packet, host),
            },
            Err(BadFrame::Foreign) => self.receive_foreign(frame, host),
            Err(BadFrame::Crc) => Err(Counter::BadCrcs),
            Ok(_) | Err(BadFrame::Size | BadFrame::Malformed) => Err(Counter::Strays),
        };
        if let Err(cause) = dropped {
            self.counters.count(cause);
        }
    }

    fn is_for_this_card(&self, packet: &Packet) -> bool {
        packet.destination == self.settings.own()
            && self.settings.has_node(packet.header.node)
            && self.settings.peer(packet.header.node).ip == packet.source.ip
    }

    fn receive_numbered(
        &mut self,
        packet: &Packet,
        host: &mut impl HostMemory,
    ) -> Result<(), Counter> {
        let Packet { header, envelope, .. } = *packet;
        let Incoming { receiver, lanes } = self.incoming.entry(header.node).or_default();
        let (fate, answer) = receiver.receive(header, || match header.kind {
            PacketKind::Void => Status::Accepted,
            _ => {
                let context = &mut self.contexts[usize::from(envelope.context)];
                let lanes = &mut lanes[usize::from(header.context)];
                judge(packet, lanes, context, host, &mut self.counters)
            }
        });
        if let Some(answer) = answer {
            self.queue_answer(Answer { node: header.node, header: answer });
        }
        match fate {
            Fate::Judged => Ok(()),
            Fate::Duplicate => Err(Counter::Duplicates),
            Fate::OutOfOrder => Err(Counter::OutOfOrder),
            Fate::Stale => Err(Counter::Strays),
        }
    }

    fn queue_answer(&mut self, answer: Answer) {
        self.answers.pop_back_if(|last| answer.covers(last));
        if self.answers.len() < WAITING_ANSWERS {
            self.answers.push_back(answer);
        }
    }

    fn receive_foreign(&mut self, frame: &[u8], host: &mut impl HostMemory) -> Result<(), Counter> {
        let addressee = &frame[DESTINATION_MAC_AT..][..BROADCAST.len()];
        let addressed = addressee == self.settings.own().mac || addressee == BROADCAST;
        let service = &mut self.contexts[usize::from(SERVICE_CONTEXT)];
        let fits = matches!(
            service.queues[0].destination(),
            Destination::Open { capacity, full: false } if frame.len() <= capacity
        );
        if !(addressed && service.is_on() && fits) {
            return Err(Counter::Strays);
        }
        let mark = SlotMark { kind: SlotKind::Frame, ..SlotMark::default() };
        service.deliver(0, mark, frame, &mut service.dma(host, &mut self.counters));
        Ok(())
    }
}

impl Answer {
    /// Whether this `Ack` says all that the `earlier` one does.
    fn covers(&self, earlier: &Answer) -> bool {
        let (new, old) = (self.header, earlier.header);
        let extended = TransportHeader { psn: old.psn.wrapping_add(1), run: new.run, ..old };
        self.node == earlier.node && new == extended && new.run > old.run
    }
}

/// Gives a message its verdict, and its slot if it is accepted.
fn judge(
    packet: &Packet,
    lanes: &mut Lanes,
    context: &mut Context,
    host: &mut impl HostMemory,
    counters: &mut Counters,
) -> Status {
    let Packet { header, envelope, payload, .. } = *packet;
    let destination = if context.is_on() && context.key == envelope.key {
        context.queues[usize::from(envelope.queue)].destination()
    } else {
        Destination::Nobody
    };
    let verdict = lanes.judge(envelope, destination);
    match verdict {
        Status::Accepted => {
            let (kind, node) = (SlotKind::Message, header.node);
            let mark = SlotMark { kind, node, context: header.context, ..SlotMark::default() };
            context.deliver(envelope.queue, mark, payload, &mut context.dma(host, counters));
            counters.count(Counter::MessagesDelivered);
            counters.add(Counter::BytesDelivered, payload.len());
        }
        Status::Refused => counters.count(Counter::Refusals),
        _ => counters.count(Counter::Rejections),
    }
    verdict
}
