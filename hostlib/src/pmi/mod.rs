//! PMI-1: how the processes of a job find each other through their launcher.
//!
//! The launcher gives each process a connected socket, and on it serves a table of strings and a
//! barrier. MPICH's hydra does so, and `verve run` does with [`Server`], so a job starts in the same
//! way under both.

mod client;
mod inherit;
mod line;
mod mapping;
mod server;
#[cfg(test)]
mod tests;

use std::io;
use std::time::Duration;

pub use client::Client;
pub use server::Server;

const SOCKET_VARIABLE: &str = "PMI_FD";
const RANK_VARIABLE: &str = "PMI_RANK";
const SIZE_VARIABLE: &str = "PMI_SIZE";
const TIMEOUT_VARIABLE: &str = "VERVE_JOIN_TIMEOUT";

/// The key under which the launcher says which ranks share a node.
const MAPPING_KEY: &str = "PMI_process_mapping";

/// A failure between a process and its launcher.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PmiError {
    /// A variable that the launcher or the user sets is missing or wrong.
    #[error("{name} should be {expected}, but is {value:?}\nhelp: {START_HELP}")]
    Variable {
        /// The variable's name.
        name: &'static str,
        /// What it holds.
        value: String,
        /// What it should hold.
        expected: &'static str,
    },
    /// The process has a launcher, which offers no PMI-1 socket.
    #[error("the launcher that set {0} does not offer PMI-1 on a socket\nhelp: {START_HELP}")]
    UnsupportedLauncher(&'static str),
    /// The launcher's socket serves one job, and is already taken.
    #[error("this process has already joined its job\nhelp: join once, and share the `Job`")]
    AlreadyJoined,
    /// The other end closed the socket.
    #[error("the launcher went away during start-up\nhelp: look in its output for the reason")]
    LauncherGone,
    /// The launcher did not answer in time.
    #[error(
        "the job did not finish starting within {0:?}\n\
         help: check that every rank runs and joins, or set {TIMEOUT_VARIABLE} to more seconds"
    )]
    TimedOut(Duration),
    /// The launcher answered with a failure.
    #[error(
        "the launcher failed `{command}`: {reason}\nhelp: look in the job's output for an earlier error"
    )]
    Refused {
        /// The request's command.
        command: String,
        /// The launcher's explanation.
        reason: String,
    },
    /// The other end said something that makes no sense at this point.
    #[error("unexpected PMI-1 text {0:?}\nhelp: {START_HELP}")]
    Protocol(String),
    /// The socket failed.
    #[error("the PMI-1 socket failed: {0}")]
    Socket(#[from] io::Error),
}

const START_HELP: &str = "start the program with `verve run` or MPICH's `mpiexec`";
