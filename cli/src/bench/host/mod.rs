//! `verve bench host`: one MPI program on one node, through Verve and through each MPI by itself.
//!
//! A machine's speed drifts from second to second, so the contenders all stay running and take
//! short turns at each case. A speed-up compares turns of the same round.

mod job;
mod mpi;
mod report;

use std::{fmt, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use self::{job::Job, mpi::Installation, report::Report};
use crate::run::scratch::Scratch;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,

    /// How many times to start the jobs afresh; each start gives seven rounds
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    starts: u16,
}

const ROUNDS_PER_START: usize = 7;
const TURN: Duration = Duration::from_millis(8);

const CASES: [Case; 9] = [
    Case { pattern: Pattern::PingPong, bytes: 8 },
    Case { pattern: Pattern::PingPong, bytes: 256 },
    Case { pattern: Pattern::PingPong, bytes: 4 << 10 },
    Case { pattern: Pattern::PingPong, bytes: 64 << 10 },
    Case { pattern: Pattern::PingPong, bytes: 1 << 20 },
    Case { pattern: Pattern::Stream, bytes: 8 },
    Case { pattern: Pattern::Stream, bytes: 256 },
    Case { pattern: Pattern::Stream, bytes: 4 << 10 },
    Case { pattern: Pattern::Stream, bytes: 64 << 10 },
];

#[derive(Clone, Copy)]
struct Case {
    pattern: Pattern,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    PingPong,
    Stream,
}

/// Its name in `program.c`.
impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Pattern::PingPong => "ping-pong",
            Pattern::Stream => "stream",
        })
    }
}

/// One way of running the program, and what it achieved.
struct Contender {
    name: String,
    through_verve: bool,
    /// Seconds per message, by case and then by round.
    times: Vec<Vec<f64>>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let scratch = Scratch::new()?;
    let (installations, missing) = mpi::find(scratch.path());
    ensure!(
        !installations.is_empty(),
        "there is no MPI to measure: {}\nhelp: {}",
        missing.join("; "),
        mpi::HOW_TO_INSTALL
    );
    let contenders = measure(&installations, &scratch, args.starts.into())?;
    let report = Report::new(&CASES, &contenders, missing);
    if args.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print!("{report}");
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(mpis: &[Installation], scratch: &Scratch, starts: usize) -> Result<Vec<Contender>> {
    let alone = mpis.iter().map(|mpi| (mpi, false));
    let carried = mpis.iter().filter(|mpi| mpi.has_libfabric).map(|mpi| (mpi, true));
    let ways: Vec<_> = alone.chain(carried).collect();
    let mut contenders: Vec<_> = (ways.iter())
        .map(|&(mpi, through_verve)| Contender {
            name: if through_verve {
                format!("Verve under {}", mpi.name)
            } else {
                mpi.name.clone()
            },
            through_verve,
            times: vec![Vec::new(); CASES.len()],
        })
        .collect();

    let progress = ProgressBar::new((starts * ROUNDS_PER_START) as u64);
    // Where a job's memory happens to lie colours all its rounds, so one start is not enough.
    for _ in 0..starts {
        let mut jobs = Vec::new();
        for (&(mpi, through_verve), contender) in ways.iter().zip(&contenders) {
            let command = |socket: &Path| mpi.command(through_verve, socket);
            jobs.push(Job::start(&contender.name, scratch, command)?);
        }
        for _ in 0..ROUNDS_PER_START {
            round(&mut jobs, &mut contenders)?;
            progress.inc(1);
        }
        jobs.into_iter().try_for_each(Job::finish)?;
    }
    progress.finish_and_clear();
    Ok(contenders)
}

/// Gives each job one turn at each case. The order is shuffled so that no place in it is favoured.
fn round(jobs: &mut [Job], contenders: &mut [Contender]) -> Result<()> {
    let mut turns: Vec<_> = jobs.iter_mut().zip(contenders).collect();
    for (index, case) in CASES.iter().enumerate() {
        fastrand::shuffle(&mut turns);
        for (job, contender) in &mut turns {
            let failed = || format!("{} of {} bytes failed", case.pattern, case.bytes);
            contender.times[index].push(job.time(case, TURN).with_context(failed)?);
        }
    }
    Ok(())
}
