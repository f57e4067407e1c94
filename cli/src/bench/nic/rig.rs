//! One sender and its peers, each on a card of its own. Every payload is checked on arrival.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};
use verve_driver::{Context, FlowId, Posted, QueueShape};
use verve_model::{CardKind, SharedCluster};

use super::testbed::{JUMBO_MTU, Testbed};

/// The sender's node.
pub const SENDER: usize = 0;
const QUEUE: u8 = 0;
/// More than the sender can have in flight, so that no message is refused.
const SLOTS: usize = 2048;

struct Peer {
    context: Context,
    flow: FlowId,
    /// The number of the message that it should get next.
    expected: u64,
}

/// Messages are numbered from zero, and go to the peers in turn.
pub struct Rig {
    pub cluster: SharedCluster,
    sender: Context,
    peers: Vec<Peer>,
    /// As long as a message.
    buffers: [Vec<u8>; 2],
    pub posted: u64,
    pub received: u64,
    pub completed: u64,
}

impl Rig {
    /// Every other node of the testbed is a peer.
    pub fn new(testbed: &mut Testbed, message_bytes: usize) -> Result<Self> {
        let (cluster, peers) = (testbed.cluster.clone(), testbed.nodes() - 1);
        let mut sender = testbed.open(SENDER)?;
        let open_peer = |index: usize| {
            let mut context = testbed.open(SENDER + 1 + index)?;
            context.open_queue(QUEUE, QueueShape { slots: SLOTS, message_bytes, batched: true })?;
            let flow = sender.flow(context.destination(QUEUE))?;
            Ok(Peer { context, flow, expected: index as u64 })
        };
        let peers = (0..peers).map(open_peer).collect::<Result<_>>()?;
        let buffers = [vec![0; message_bytes], vec![0; message_bytes]];
        testbed.rest()?;
        Ok(Self { cluster, sender, peers, buffers, posted: 0, received: 0, completed: 0 })
    }

    /// A rig on cards of its own.
    pub fn alone(kind: CardKind, peers: usize, message_bytes: usize) -> Result<Self> {
        Self::new(&mut Testbed::new(kind, 1 + peers, JUMBO_MTU)?, message_bytes)
    }

    /// Posts up to `most` messages behind one doorbell, or fewer if the driver takes no more.
    pub fn post(&mut self, most: u64) -> Result<()> {
        let [payload, _] = &mut self.buffers;
        for _ in 0..most {
            let peer = &self.peers[self.posted as usize % self.peers.len()];
            fill(payload, self.posted);
            if self.sender.stage(peer.flow, &[payload], self.posted)? != Posted::Yes {
                break;
            }
            self.posted += 1;
        }
        self.sender.announce();
        Ok(())
    }

    /// Takes every message and completion that has reached memory.
    pub fn poll(&mut self) -> Result<()> {
        let ([expected, got], stride) = (&mut self.buffers, self.peers.len() as u64);
        for peer in &mut self.peers {
            while let Some(slot) = peer.context.peek(QUEUE) {
                ensure!(slot.length() == got.len(), "message {} has a wrong length", peer.expected);
                slot.read(0, got);
                slot.release();
                fill(expected, peer.expected);
                ensure!(got == expected, "message {} has wrong bytes", peer.expected);
                peer.expected += stride;
                self.received += 1;
            }
        }
        while let Some(sent) = self.sender.poll_sent() {
            sent.result?;
            self.completed += 1;
        }
        Ok(())
    }

    /// Lets the cluster come to rest, and checks that each message arrived and completed once.
    pub fn settle(&mut self) -> Result<()> {
        self.cluster.lock().run_until_idle(1_000_000)?;
        self.poll()?;
        let Self { posted, received, completed, .. } = *self;
        ensure!(
            received == posted && completed == posted,
            "of {posted} messages, {received} arrived and {completed} completed"
        );
        Ok(self.cluster.lock().run_until_idle(1_000_000)?)
    }
}

fn fill(payload: &mut [u8], number: u64) {
    Rng::with_seed(number).fill(payload);
}

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("it is not negative")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_out_of_turn_fails_the_benchmark() {
        let mut rig = Rig::alone(CardKind::Reference, 2, 8).unwrap();
        rig.post(10).unwrap();
        rig.settle().unwrap();
        rig.peers[1].expected += 2;
        rig.post(2).unwrap();
        assert_eq!(rig.settle().unwrap_err().to_string(), "message 13 has wrong bytes");
    }
}
