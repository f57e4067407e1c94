//! The conformance suite: every promise of the `verve` library, checked on whatever route the job has.
//!
//! It is a native program for an even number of ranks. Each rank in the first half sends to its
//! partner in the second, so on two nodes every pair talks through the cards.

mod atomics;
mod case;
mod guest;
mod huge;
mod matching;
mod messages;
mod peers;
mod queues;
mod remote;
mod resources;
mod scopes;
mod threads;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use verve::{Job, Vpid};

use case::{Case, Entry};

/// `resources` comes last, because its last case cannot be undone.
const TOPICS: &[&[Entry]] = &[
    messages::CASES,
    matching::CASES,
    scopes::CASES,
    threads::CASES,
    queues::CASES,
    remote::CASES,
    atomics::CASES,
    peers::CASES,
    resources::CASES,
];

/// Cases that need gigabytes, and run only when a filter is their whole name.
const ON_REQUEST: &[Entry] = huge::CASES;

/// Checks every promise of the verve library. Start an even number of ranks with `verve run` or
/// MPICH's `mpiexec`.
#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these
    filters: Vec<String>,
    /// Leave out the cases whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Print the names of the cases, and run none
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    guest: Option<guest::Arguments>,
}

fn main() -> ExitCode {
    sim_tests::exit_with(run())
}

fn run() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(guest) = arguments.guest {
        return guest.run();
    }
    let mut cases = select(&arguments.filters)?;
    cases.retain(|entry| !arguments.skip.iter().any(|filter| entry.name.contains(filter)));
    if arguments.list {
        cases.iter().for_each(|entry| println!("{}", entry.name));
        return Ok(());
    }

    let job = Job::join()?;
    ensure!(job.size() % 2 == 0, "the suite needs an even number of ranks, not {}", job.size());
    let mut case = Case::new(&job)?;
    let report = |line| (job.vpid() == Vpid(0)).then(|| println!("{line}"));
    for entry in &cases {
        let start = Instant::now();
        case.port = job.tagged_port()?;
        (entry.run)(&case)
            .and_then(|()| Ok(job.barrier()?))
            .with_context(|| format!("{} failed at VPID {}", entry.name, job.vpid()))?;
        report(format!("ok {} ({:.2?})", entry.name, start.elapsed()));
    }
    report(format!("{} cases passed in {}", cases.len(), job.capability()));
    Ok(())
}

fn select(filters: &[String]) -> Result<Vec<&'static Entry>> {
    let requested = |entry: &&Entry| filters.iter().any(|filter| filter == entry.name);
    let all = || ON_REQUEST.iter().filter(requested).chain(TOPICS.iter().copied().flatten());
    for filter in filters {
        let known = all().any(|entry| entry.name.contains(filter));
        ensure!(known, "no case's name contains `{filter}`\nhelp: --list prints the names");
    }
    let wanted = |name: &str| filters.is_empty() || filters.iter().any(|f| name.contains(f));
    Ok(all().filter(|entry| wanted(entry.name)).collect())
}
