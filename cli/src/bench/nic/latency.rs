//! One message at a time, followed from port to port.

use std::time::Duration;

use anyhow::{Context, Result};
use verve_model::profile::{self, Cycle};
use verve_model::{Event, Record};

use super::rig::{Rig, SENDER};

const MESSAGES: usize = 20;
pub const RECEIVER: usize = SENDER + 1;

/// What a message's way took.
#[derive(Default)]
pub struct Path {
    /// From the last beat of the push to the frame's first.
    pub sending: Cycle,
    /// From the frame's first beat to the last of the write that makes its slot valid.
    pub receiving: Cycle,
    /// By both cards, until the completion.
    pub reads: u64,
    /// From the host's write of the doorbell until the other host can see the slot.
    pub whole: Duration,
}

/// The worst of each part over several messages, the connection's very first among them.
pub fn slowest_path(rig: &mut Rig) -> Result<Path> {
    rig.cluster.lock().start_trace();
    (0..MESSAGES).try_fold(Path::default(), |worst, _| {
        let path = follow_one(rig)?;
        Ok(Path {
            sending: worst.sending.max(path.sending),
            receiving: worst.receiving.max(path.receiving),
            reads: worst.reads.max(path.reads),
            whole: worst.whole.max(path.whole),
        })
    })
}

fn follow_one(rig: &mut Rig) -> Result<Path> {
    let start = rig.cluster.lock().now();
    rig.post(1)?;
    while rig.received < rig.posted {
        let mut cluster = rig.cluster.lock();
        let writes = cluster.memory_writes(RECEIVER);
        cluster.run_until(100_000, |cluster| cluster.memory_writes(RECEIVER) != writes)?;
        drop(cluster);
        rig.poll()?;
    }
    let whole = profile::duration(rig.cluster.lock().now() - start);
    rig.settle()?;

    let trace = rig.cluster.lock().take_trace();
    Ok(Path { whole, ..inside_the_cards(&trace)? })
}

/// The way of a trace's last message, but for [`Path::whole`]. The reads are all of the trace's.
pub fn inside_the_cards(trace: &[Record]) -> Result<Path> {
    let last = |node, wanted: fn(&Event) -> bool| {
        let found = trace.iter().rfind(|record| record.node == node && wanted(&record.event));
        found.map(|record| record.cycle).context("the trace lacks a step of the message")
    };
    let pushed = last(SENDER, |event| matches!(event, Event::BarWrite { .. }))?;
    let sent = last(SENDER, |event| matches!(event, Event::FrameSent(_)))?;
    let arrived = last(RECEIVER, |event| matches!(event, Event::FrameReceived(_)))?;
    let written = last(RECEIVER, |event| matches!(event, Event::DmaWrite { .. }))?;
    let is_read = |record: &&Record| matches!(record.event, Event::DmaRead { .. });
    let reads = trace.iter().filter(is_read).count() as u64;
    Ok(Path { sending: sent - pushed, receiving: written - arrived, reads, ..Path::default() })
}

#[cfg(test)]
mod tests {
    use verve_model::CardKind;

    use super::*;

    #[test]
    fn a_card_that_takes_no_time_shows_only_the_links() {
        let path = |bytes| slowest_path(&mut Rig::alone(CardKind::Reference, 1, bytes)?);
        let (pushed, fetched) = (path(8).unwrap(), path(1000).unwrap());
        assert_eq!((pushed.sending, pushed.receiving), (0, 0));
        // The push and the frame each take 500 ns, and two cycles to pass their links.
        assert_eq!(pushed.whole, Duration::from_nanos(1016));
        assert!(fetched.reads > pushed.reads);
    }
}
