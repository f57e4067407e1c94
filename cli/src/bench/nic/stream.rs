//! As many messages as the sender's driver takes.

use std::time::Duration;

use anyhow::Result;
use verve_model::profile::{self, Cycle};

use super::rig::{Rig, cpu_time};
use super::testbed::POLL_INTERVAL;

/// Several round trips from doorbell to completion, so that every queue has found its level.
pub const WARM_UP: Cycle = 10_000;

/// A stretch of a stream that was under way before it and went on after it.
pub struct Stretch {
    /// The messages that arrived or those that completed, whichever are fewer.
    messages: u64,
    cycles: Cycle,
    busy_cycles: u64,
    cpu_time: Duration,
}

impl Stretch {
    /// Messages per simulated second.
    pub fn rate(&self) -> f64 {
        self.messages as f64 / profile::duration(self.cycles).as_secs_f64()
    }

    /// Cycles of one card per CPU second, with the hosts, the switch and the driver included.
    pub fn speed(&self) -> f64 {
        self.busy_cycles as f64 / self.cpu_time.as_secs_f64()
    }
}

/// Measures `cycles` of a stream, and then checks that all of it arrives.
pub fn run(rig: &mut Rig, cycles: Cycle) -> Result<Stretch> {
    keep_sending(rig, WARM_UP)?;
    let stretch = keep_sending(rig, cycles)?;
    rig.settle()?;
    Ok(stretch)
}

fn keep_sending(rig: &mut Rig, cycles: Cycle) -> Result<Stretch> {
    let (received, completed) = (rig.received, rig.completed);
    let (busy_cycles, started) = (rig.cluster.lock().busy_cycles(), cpu_time());
    let polls = cycles / POLL_INTERVAL;
    for _ in 0..polls {
        rig.post(u64::MAX)?;
        rig.cluster.lock().run_for(POLL_INTERVAL)?;
        rig.poll()?;
    }
    Ok(Stretch {
        messages: (rig.received - received).min(rig.completed - completed),
        cycles: polls * POLL_INTERVAL,
        busy_cycles: rig.cluster.lock().busy_cycles() - busy_cycles,
        cpu_time: cpu_time() - started,
    })
}

#[cfg(test)]
mod tests {
    use verve_model::CardKind;

    use super::*;

    #[test]
    fn a_card_that_takes_no_time_fills_the_wire() {
        // On the wire an 8-byte message takes 100 bytes.
        let rate = run(&mut Rig::alone(CardKind::Reference, 3, 8).unwrap(), 20_000).unwrap().rate();
        assert!((rate / 125e6 - 1.0).abs() < 0.01, "{rate}");
    }
}
