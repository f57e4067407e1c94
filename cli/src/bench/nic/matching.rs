//! Exact receives with random tags on one card, and a sender that picks among them at random.

use anyhow::{Result, ensure};
use fastrand::Rng;
use verve_driver::{Context, FlowId, News, Posted, QueueShape, Receive};
use verve_model::CardKind;
use verve_model::profile::{self, Cycle};
use verve_spec::matching::{TAG_AT, TAGGED_BYTES};
use verve_spec::rings::{SlotKind, Treatment};

use super::latency::{RECEIVER, inside_the_cards};
use super::rig::SENDER;
use super::stream::WARM_UP;
use super::testbed::{JUMBO_MTU, POLL_INTERVAL, Testbed};

const QUEUE: u8 = 0;
/// The most receives between being picked and being posted again. Without a limit the sender would
/// take each as it came back, in order, and the table would run empty.
const IN_TRANSIT: usize = 500;

struct Receiver {
    context: Context,
    flow: FlowId,
    /// By name.
    tags: Vec<u64>,
}

impl Receiver {
    fn post(&mut self, name: u16, tag: u64, sender: &Context) -> Result<()> {
        self.tags[usize::from(name)] = tag;
        let source = Some((sender.grant().node, sender.grant().context));
        let receive = Receive { name, source, tag, ignore: 0, buffer: None };
        ensure!(self.context.post(&receive) == Posted::Yes, "the driver has no room for a receive");
        Ok(())
    }

    /// The receive that the next message has matched.
    fn take_match(&mut self) -> Result<Option<u16>> {
        let Some(slot) = self.context.peek(QUEUE) else { return Ok(None) };
        let (name, mut got) = (slot.receive(), [0; TAGGED_BYTES]);
        ensure!(slot.kind() == SlotKind::Matched, "a message has missed its receive");
        ensure!(slot.length() == got.len(), "receive {name} got a wrong length");
        slot.read(0, &mut got);
        slot.release();
        ensure!(got == message(self.tags[usize::from(name)]), "receive {name} got wrong bytes");
        Ok(Some(name))
    }
}

/// Eight bytes that follow from the tag, and the tag.
fn message(tag: u64) -> [u8; TAGGED_BYTES] {
    let mut message = [0; TAGGED_BYTES];
    Rng::with_seed(tag).fill(&mut message[..TAG_AT]);
    message[TAG_AT..].copy_from_slice(&tag.to_le_bytes());
    message
}

pub struct Table {
    sender: Context,
    receivers: Vec<Receiver>,
    testbed: Testbed,
    receives: usize,
    /// Those that the card has accepted and the sender has not picked, by receiver and name.
    waiting: Vec<(usize, u16)>,
    random: Rng,
    matched: u64,
}

impl Table {
    /// Posts `each` receives in so many contexts.
    pub fn new(kind: CardKind, contexts: usize, each: u16) -> Result<Self> {
        let mut testbed = Testbed::new(kind, 2, JUMBO_MTU)?;
        let (mut sender, mut random) = (testbed.open(SENDER)?, Rng::with_seed(0));
        let shape = QueueShape { slots: 2048, message_bytes: TAGGED_BYTES, batched: true };
        let open = |_| {
            let mut context = testbed.open(RECEIVER)?;
            context.open_queue(QUEUE, shape)?;
            let flow = sender.flow(context.destination(QUEUE))?;
            let mut receiver = Receiver { context, flow, tags: vec![0; each.into()] };
            (0..each).try_for_each(|name| receiver.post(name, random.u64(..), &sender))?;
            Ok(receiver)
        };
        let receivers = (0..contexts).map(open).collect::<Result<_>>()?;
        let (receives, waiting) = (contexts * usize::from(each), Vec::new());
        let mut table = Self { sender, receivers, testbed, receives, waiting, random, matched: 0 };
        table.settle()?;
        Ok(table)
    }

    /// Matches per simulated second, over `cycles` of a stream.
    pub fn rate(&mut self, cycles: Cycle) -> Result<f64> {
        self.keep_sending(WARM_UP)?;
        let (matched, start) = (self.matched, self.testbed.now());
        self.keep_sending(cycles)?;
        let time = profile::duration(self.testbed.now() - start);
        let rate = (self.matched - matched) as f64 / time.as_secs_f64();
        self.settle()?;
        Ok(rate)
    }

    /// The most cycles that any of so many lone messages spends in the two cards.
    pub fn slowest_pipeline(&mut self, messages: usize) -> Result<Cycle> {
        self.testbed.cluster.lock().start_trace();
        (0..messages).try_fold(0, |slowest: Cycle, _| {
            self.send(1)?;
            self.testbed.rest()?;
            let path = inside_the_cards(&self.testbed.cluster.lock().take_trace())?;
            self.settle()?;
            Ok(slowest.max(path.sending + path.receiving))
        })
    }

    fn keep_sending(&mut self, cycles: Cycle) -> Result<()> {
        for _ in 0..cycles / POLL_INTERVAL {
            self.send(IN_TRANSIT - (self.receives - self.waiting.len()))?;
            self.testbed.run_for(POLL_INTERVAL)?;
            self.poll()?;
        }
        Ok(())
    }

    /// Sends up to `most` messages behind one doorbell, or fewer if the driver takes no more.
    fn send(&mut self, most: usize) -> Result<()> {
        for _ in 0..most {
            let pick = self.random.usize(..self.waiting.len());
            let (index, name) = self.waiting[pick];
            let Receiver { flow, tags, .. } = &self.receivers[index];
            let message = message(tags[usize::from(name)]);
            if self.sender.stage_for(Treatment::Tagged, *flow, &[&message], 0)? != Posted::Yes {
                break;
            }
            self.waiting.swap_remove(pick);
        }
        self.sender.announce();
        Ok(())
    }

    /// Takes what has reached memory, and posts each matched receive again with a new tag.
    fn poll(&mut self) -> Result<()> {
        while let Some(sent) = self.sender.poll_sent() {
            sent.result?;
        }
        for (index, receiver) in self.receivers.iter_mut().enumerate() {
            ensure!(receiver.context.poll_sent().is_none(), "a send that nobody made has ended");
            while let Some((name, news)) = receiver.context.take_news() {
                ensure!(news == News::Posted, "a post ended as {news:?}");
                self.waiting.push((index, name));
            }
            while let Some(name) = receiver.take_match()? {
                receiver.post(name, self.random.u64(..), &self.sender)?;
                self.matched += 1;
            }
            receiver.context.announce();
        }
        Ok(())
    }

    /// Lets messages arrive and then posts, and checks that every receive is back on the card.
    fn settle(&mut self) -> Result<()> {
        for _ in 0..2 {
            self.testbed.rest()?;
            self.poll()?;
        }
        let (back, receives) = (self.waiting.len(), self.receives);
        ensure!(back == receives, "of {receives} receives, {back} are on the card");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_in_the_wrong_receive_fails_the_benchmark() {
        let mut table = Table::new(CardKind::Reference, 1, 2).unwrap();
        table.receivers[0].tags.swap(0, 1);
        let error = table.slowest_pipeline(1).unwrap_err();
        assert!(error.to_string().ends_with("got wrong bytes"), "{error}");
    }
}
