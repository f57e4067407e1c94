//! Starts a job's processes, passes signals on to them, and decides when the job is over.

use std::ffi::c_int;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libc::{SI_KERNEL, SIGCHLD, siginfo_t};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::mpi::{self, Mpi};
use super::plan::Plan;
use super::process::{self, Failure};
use super::progress::Progress;
use super::rank;
use super::scratch::Scratch;

const TICK: Duration = Duration::from_millis(100);
/// How long the others have to notice a rank's failure and say what they know of it.
const GRACE_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// How long a job has to obey a signal that asks it to stop.
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(10);

pub enum Outcome {
    Succeeded,
    Failed(Failure),
    Interrupted { signal: c_int },
}

struct Caught {
    signal: c_int,
    /// Then the whole process group has had it.
    from_terminal: bool,
}

/// The signals that the launcher has caught.
pub struct Signals(Receiver<Caught>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let wanted = process::signals_to_pass_on().chain([SIGCHLD]);
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted)?;
        let (sender, receiver) = mpsc::channel();
        let read = |info: siginfo_t| Caught {
            signal: info.si_signo,
            from_terminal: info.si_code == SI_KERNEL,
        };
        thread::spawn(move || signals.forever().try_for_each(|info| sender.send(read(info))));
        Ok(Self(receiver))
    }
}

pub struct Job {
    /// The ranks, or their `mpiexec`, as long as they run.
    running: Vec<(String, Child)>,
    /// For a job under `mpiexec`, the folder in which its ranks report.
    reports: Option<PathBuf>,
    failure: Option<Failure>,
    stop_signal: Option<c_int>,
    deadline: Option<Instant>,
}

impl Job {
    /// Starts a native program's ranks, and serves them PMI.
    pub fn spawn(plan: &Plan, scratch: &Scratch, progress: &Progress) -> Result<Self> {
        let mut job = Self::new(None);
        let mut server = verve::pmi::Server::new(&plan.placement);
        for rank in 0..plan.placement.len() {
            let mut command = plan.command(rank);
            mpi::disable(&mut command);
            server.attach(rank, &mut command)?;
            if rank > 0 {
                command.stdin(Stdio::null());
            }
            job.start(format!("rank {rank}"), command, scratch, progress)?;
        }
        // A rank that breaks the protocol is cut off, and fails by itself.
        thread::spawn(|| server.serve());
        Ok(job)
    }

    /// Has an MPI program's own launcher start its ranks.
    pub fn launch(mpi: &Mpi, plan: &Plan, scratch: &Scratch, progress: &Progress) -> Result<Self> {
        let mut job = Self::new(Some(scratch.path().into()));
        job.start("mpiexec".into(), mpi.command(plan, scratch.path())?, scratch, progress)?;
        Ok(job)
    }

    fn new(reports: Option<PathBuf>) -> Self {
        Self { running: Vec::new(), reports, failure: None, stop_signal: None, deadline: None }
    }

    fn start(
        &mut self,
        name: String,
        mut command: Command,
        scratch: &Scratch,
        progress: &Progress,
    ) -> Result<()> {
        progress.relay_output_of(&mut command)?;
        let child = process::bind_to_this_thread(scratch.adopt(&mut command)).spawn();
        let child =
            child.with_context(|| format!("cannot run `{}`", command.get_program().display()))?;
        self.running.push((name, child));
        Ok(())
    }

    /// Waits for the job's end, calling `watch` often. An error from that ends the job.
    pub fn wait(
        mut self,
        signals: Signals,
        mut watch: impl FnMut() -> Result<()>,
    ) -> Result<Outcome> {
        while !self.running.is_empty() && self.deadline.is_none_or(|end| Instant::now() < end) {
            let first = signals.0.recv_timeout(TICK).ok();
            for caught in first.into_iter().chain(signals.0.try_iter()) {
                self.pass_on(&caught);
            }
            watch()?;
            self.reap()?;
        }
        // MPI launchers report anything, even success, for a job that they stopped.
        let obeyed_gracefully = self.reports.is_none() && self.running.is_empty();
        Ok(match (self.stop_signal, self.failure.take()) {
            (None, None) => Outcome::Succeeded,
            (None, Some(failure)) => Outcome::Failed(failure),
            (Some(_), None) if obeyed_gracefully => Outcome::Succeeded,
            (Some(_), Some(failure)) if obeyed_gracefully && failure.signal().is_none() => {
                Outcome::Failed(failure)
            }
            (Some(signal), _) => Outcome::Interrupted { signal },
        })
    }

    fn pass_on(&mut self, &Caught { signal, from_terminal }: &Caught) {
        if signal != SIGCHLD && !from_terminal {
            self.signal_all(signal);
        }
        if process::asks_to_stop(signal) {
            self.stop_signal = Some(signal);
            // A native rank may be a debugger, which takes Ctrl-C for a command.
            if !from_terminal || self.reports.is_some() {
                self.end_within(GRACE_AFTER_SIGNAL);
            }
        }
    }

    fn signal_all(&self, signal: c_int) {
        let Some(signal) = Signal::from_named_raw(signal) else { return };
        for (_, child) in &self.running {
            // One that has just ended needs no signal.
            let _ = kill_process(Pid::from_child(child), signal);
        }
    }

    fn reap(&mut self) -> Result<()> {
        let mut failures = Vec::new();
        for (name, mut child) in std::mem::take(&mut self.running) {
            match child.try_wait()? {
                Some(status) => failures.extend(Failure::of(name, status)),
                None => self.running.push((name, child)),
            }
        }
        // Of those that ended together, one that was killed is the likely cause.
        let likeliest = failures.into_iter().min_by_key(|failure| failure.signal().is_none());
        if self.failure.is_none() {
            self.failure = self.reports.as_deref().and_then(rank::first_failure).or(likeliest);
        }
        if self.failure.is_some() {
            self.end_within(GRACE_AFTER_FAILURE);
        }
        Ok(())
    }

    /// The first deadline stands.
    fn end_within(&mut self, grace: Duration) {
        self.deadline.get_or_insert(Instant::now() + grace);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for (_, child) in &mut self.running {
            let _ = child.kill();
        }
        for (_, child) in &mut self.running {
            let _ = child.wait();
        }
    }
}
