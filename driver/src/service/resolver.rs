//! Speaks ARP through the service's own context, and keeps the card's peer table up to date.

use std::os::fd::BorrowedFd;

use verve_spec::limits::{LINE_BYTES, NODES};
use verve_spec::wire::Station;

use super::arp::{Arp, Gateway};
use crate::{Card, Context, QueueShape, Result};

/// Where the card puts frames of other protocols.
const FRAME_QUEUE: u8 = 0;

/// Room for an answer from every node. The card drops longer frames, none of which is ARP.
const FRAMES: QueueShape = QueueShape { slots: NODES, message_bytes: LINE_BYTES, batched: true };

pub struct Resolver {
    pub arp: Arp,
    context: Context,
}

impl Resolver {
    pub fn open(card: &mut Card, gateway: Option<Gateway>) -> Result<Self> {
        let grant = card.open_service_context()?;
        let mut context = Context::open(card.device().clone(), grant)?;
        context.open_queue(FRAME_QUEUE, FRAMES)?;
        Ok(Self { arp: Arp::new(card.config(), gateway), context })
    }

    /// Becomes readable when there is more to do.
    pub fn interrupt(&self) -> BorrowedFd<'_> {
        self.context.interrupt()
    }

    /// Does a bounded amount of work, so that a flood of frames cannot starve the service's clients.
    /// Returns whether it may now sleep.
    pub fn work(&mut self, card: &Card) -> bool {
        let now = card.device().now();
        self.context.poll_sent();
        for _ in 0..FRAMES.slots {
            let Some(slot) = self.context.peek(FRAME_QUEUE) else { break };
            let frame = slot.to_vec();
            slot.release();
            let reply = self.arp.hear(&frame, now, |node, mac| {
                card.set_peer(node, Station { mac, ..card.config().fabric[usize::from(node)] });
            });
            // Whoever gets no reply asks again.
            if let Some(reply) = reply.filter(|_| self.context.has_room_for_frame()) {
                self.context.stage_frame(&reply);
            }
        }
        let mut requests = self.arp.requests(now);
        while self.context.has_room_for_frame()
            && let Some(request) = requests.next()
        {
            self.context.stage_frame(&request);
        }
        self.context.arm().is_none() && self.context.peek(FRAME_QUEUE).is_none()
    }
}
