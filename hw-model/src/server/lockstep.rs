//! Keeps the cluster in step with the processes that keep simulated time.
//!
//! Such a process either waits for a moment, or runs. The cluster passes no moment that one waits
//! for, and none at which one that runs could still act.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use verve_driver::sim::protocol::{Reply, Wait, Woken};
use verve_spec::control::CONTROL_BAR;

use super::{Server, Token};
use crate::Result;
use crate::profile::{self, Cycle};

/// How often the kernel is asked what the silent processes are doing.
pub(super) const INQUIRY_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Lockstep {
    processes: BTreeMap<Token, Process>,
    /// By node, the client whose read of a register is on its way.
    readers: BTreeMap<usize, Token>,
    inquired: Option<Instant>,
}

struct Process {
    node: usize,
    /// The thread that waited last.
    thread: u32,
    /// How many writes had reached its node's memory at its last poll.
    writes_seen: u64,
    /// Another process on its node has acted since then.
    nudged: bool,
    state: State,
}

enum State {
    /// It goes on at `until`. Before a poll it goes on with news after that, or at `latest`.
    Waiting { until: Cycle, latest: Option<Cycle> },
    /// It went on at `since`, and will not act before `horizon`.
    Running { since: Cycle, horizon: Cycle, silence: Silence },
}

/// For how long a running process has asked nothing.
#[derive(Clone, Copy)]
enum Silence {
    Short,
    SinceLastInquiry,
    /// Since its thread had used this many ticks of CPU time.
    Since(u64),
}

impl State {
    fn running(since: Cycle) -> Self {
        Self::Running { since, horizon: since, silence: Silence::Short }
    }
}

impl Process {
    fn has_news(&self, writes: u64) -> bool {
        self.nudged || writes != self.writes_seen
    }

    /// The cycle that the cluster must not pass.
    fn horizon(&self, writes: u64) -> Cycle {
        match self.state {
            State::Waiting { latest: Some(latest), .. } if !self.has_news(writes) => latest,
            State::Waiting { until, .. } => until,
            State::Running { horizon, .. } => horizon,
        }
    }

    /// A thread that computes will find its clock moved by its CPU time, so the cluster may go that
    /// far. One that only lacks a core, or is stopped in a debugger, holds the cluster.
    ///
    /// One that is blocked may be waiting for a process that needs time to pass. It then passes, but
    /// no faster than on the wall, so that nobody's time-out comes early.
    fn inquire(&mut self, since_last: Duration) {
        let State::Running { since, horizon, silence } = &mut self.state else { return };
        if let Silence::Short = silence {
            *silence = Silence::SinceLastInquiry;
            return;
        }
        let Some(ticks) = ticks_unless_blocked(self.thread) else {
            *horizon += profile::cycle_at(since_last.as_nanos() as u64);
            return;
        };
        let first = if let Silence::Since(first) = *silence { first } else { ticks };
        *silence = Silence::Since(first);
        // User and system time are each rounded down.
        let sure = ticks.saturating_sub(first + 2);
        let nanos = sure * (1_000_000_000 / rustix::param::clock_ticks_per_second());
        *horizon = (*since + profile::cycle_at(nanos)).max(*horizon);
    }
}

/// The CPU time of a thread that neither sleeps nor has ended.
fn ticks_unless_blocked(thread: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{thread}/task/{thread}/stat")).ok()?;
    // proc_pid_stat(5): the fields from the third on follow the name, which is in parentheses.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ticks = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    (!matches!(fields[0], "S" | "Z" | "X")).then_some(ticks(14)? + ticks(15)?)
}

impl Lockstep {
    pub fn is_in_use(&self) -> bool {
        !self.processes.is_empty()
    }

    /// A process that makes a request is not blocked elsewhere, even if it sleeps for the reply.
    pub fn heard(&mut self, token: Token, now: Cycle) {
        if let Some(Process { state: state @ State::Running { .. }, .. }) =
            self.processes.get_mut(&token)
        {
            *state = State::running(now);
        }
    }

    pub fn forget(&mut self, token: Token) {
        self.processes.remove(&token);
    }

    pub fn wait(&mut self, token: Token, node: usize, wait: Wait) {
        if wait.acted {
            let others = self.processes.iter_mut().filter(|(other, _)| **other != token);
            others.for_each(|(_, other)| other.nudged |= other.node == node);
        }
        let latest = wait.patience.map(|patience| wait.until.saturating_add(patience));
        let state = State::Waiting {
            until: profile::cycle_at(wait.until),
            latest: latest.map(profile::cycle_at),
        };
        let (writes_seen, nudged) =
            self.processes.get(&token).map_or((0, false), |old| (old.writes_seen, old.nudged));
        let process = Process { node, thread: wait.thread, writes_seen, nudged, state };
        self.processes.insert(token, process);
    }

    /// Finds out what the silent processes do. Their sockets must be read before time passes.
    pub fn inquire(&mut self) {
        if !self.is_in_use() {
            return;
        }
        let since_last = self.inquired.map_or(INQUIRY_INTERVAL, |at| at.elapsed());
        if since_last >= INQUIRY_INTERVAL {
            self.processes.values_mut().for_each(|process| process.inquire(since_last));
            self.inquired = Some(Instant::now());
        }
    }
}

impl Server {
    /// The cycle that the cluster must not pass, if any process holds it back.
    pub(super) fn horizon(&self) -> Option<Cycle> {
        let processes = self.lockstep.processes.values();
        processes.map(|it| it.horizon(self.cluster.memory_writes(it.node))).min()
    }

    /// Answers the waits and the reads that have ended. A client that has gone is dropped when it
    /// is next heard.
    pub(super) fn release(&mut self) -> Result<()> {
        let now = self.cluster.now();
        for (token, process) in &mut self.lockstep.processes {
            let writes = self.cluster.memory_writes(process.node);
            if let State::Waiting { latest, .. } = process.state
                && process.horizon(writes) <= now
            {
                let news = latest.is_some() && process.has_news(writes);
                if news {
                    (process.writes_seen, process.nudged) = (writes, false);
                }
                process.state = State::running(now);
                let woken = Woken { now: profile::duration(now).as_nanos() as u64, news };
                let _ = self.clients[token].socket.send(&woken, &[]);
            }
        }
        let readers = self.lockstep.readers.keys().copied();
        let answered: Vec<_> = readers.filter(|&node| self.cluster.has_answer(node)).collect();
        answered.into_iter().try_for_each(|node| self.finish_read(node))
    }

    /// Starts a read that ends as time passes. To run until its answer would pass the horizon.
    pub(super) fn start_read(&mut self, token: Token, node: usize, offset: u64) {
        self.cluster.start_read(node, CONTROL_BAR, offset, size_of::<u32>());
        self.lockstep.readers.insert(node, token);
    }

    /// Ends a node's read, if one is on its way, since a host makes one at a time.
    pub(super) fn finish_read(&mut self, node: usize) -> Result<()> {
        let Some(token) = self.lockstep.readers.remove(&node) else { return Ok(()) };
        let reply: Reply = Ok(self.cluster.finish_read(node)? as u32);
        if let Some(client) = self.clients.get(&token) {
            let _ = client.socket.send(&reply, &[]);
        }
        Ok(())
    }
}
