//! `verve rank`: what `mpiexec` starts in place of the program.
//!
//! It gives each rank its own environment, and keeps the user's arguments away from `mpiexec`,
//! which would read `:` and some options as its own. It also tells the launcher which rank failed
//! first and how, which `mpiexec` does not do reliably.

use std::ffi::OsString;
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
/// The name of the library in the run's folder that ranks preload, if there is one.
pub const LAYER: &str = "libverve-mpi.so";

/// Leaves the plan in the run's folder, and returns the command that carries out a rank's part.
pub fn prepare(plan: &Plan, folder: &Path) -> io::Result<[PathBuf; 3]> {
    fs::write(folder.join(PLAN), serde_json::to_vec(plan)?)?;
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
    if folder.join(LAYER).exists() {
        command.env("LD_PRELOAD", preloading(&folder.join(LAYER)));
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

/// The user's own libraries come first, so that a profiler sees each call as the program made it.
fn preloading(layer: &Path) -> OsString {
    match env::var_os("LD_PRELOAD") {
        Some(theirs) => [&theirs, layer.as_os_str()].join(":".as_ref()),
        None => layer.into(),
    }
}
