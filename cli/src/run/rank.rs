//! `verve rank`: what `mpiexec` starts in place of the program.
//!
//! It gives each rank its own environment, and keeps the user's arguments away from `mpiexec`,
//! which would read `:` and some options as its own. It also tells the launcher which rank failed
//! first and how, which `mpiexec` does not do reliably.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::plan::Plan;
use super::process::{self, Failure};

const PLAN: &str = "plan.json";
const FAILURE: &str = "failure.json";
const PLACEMENT: &str = "placement";

/// Leaves the plan in the run's folder, and returns the command that carries out a rank's part.
pub fn prepare(plan: &Plan, folder: &Path) -> io::Result<[PathBuf; 3]> {
    fs::write(folder.join(PLAN), serde_json::to_vec(plan)?)?;
    let nodes: Vec<_> = plan.placement.iter().map(u16::to_string).collect();
    fs::write(folder.join(PLACEMENT), nodes.join(","))?;
    let verve = folder.join("verve");
    symlink(env::current_exe()?, &verve)?;
    Ok([verve, "rank".into(), folder.into()])
}

pub fn first_failure(folder: &Path) -> Option<Failure> {
    serde_json::from_slice(&fs::read(folder.join(FAILURE)).ok()?).ok()
}

pub fn main(folder: &Path) -> Result<ExitCode> {
    let plan: Plan = serde_json::from_slice(&fs::read(folder.join(PLAN))?)?;
    let rank = own_rank().filter(|&rank| rank < plan.placement.len());
    let rank = rank.context("mpiexec gave this process no rank of the job")?;
    let mut command = plan.command(rank);
    if !plan.services.is_empty() {
        // Open MPI names a window's file after the machine, which simulated nodes share.
        let windows = folder.join(format!("windows-{}", plan.placement[rank]));
        fs::create_dir_all(&windows)?;
        command.env("OMPI_MCA_osc_rdma_backing_directory", &windows);
        command.env("OMPI_MCA_osc_sm_backing_directory", &windows);
    }
    if let Ok(job) = env::var("PMIX_NAMESPACE") {
        // The MPI layer looks for a job's placement under its name. Any one rank can put it there.
        let _ = symlink(PLACEMENT, folder.join(format!("{PLACEMENT}-{job}")));
    }

    // `mpiexec` signals the whole process group, so the program gets these by itself.
    let mut signals = Signals::new(process::signals_to_pass_on())?;
    let status = process::bind_to_this_thread(&mut command).status();
    let status = status.with_context(|| format!("cannot run `{}`", plan.program.path.display()))?;
    let Some(failure) = Failure::of(format_args!("rank {rank}"), status) else {
        return Ok(ExitCode::SUCCESS);
    };

    let was_stopped = signals.pending().any(process::asks_to_stop);
    if !was_stopped && let Ok(first) = File::create_new(folder.join(FAILURE)) {
        serde_json::to_writer(first, &failure)?;
    }
    if let Some(signal) = failure.signal() {
        // This process's core would overwrite the program's.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        let _ = emulate_default_handler(signal);
    }
    Ok(failure.exit_code())
}

fn own_rank() -> Option<usize> {
    super::mpi::RANK_VARIABLES.into_iter().find_map(|name| env::var(name).ok())?.parse().ok()
}
