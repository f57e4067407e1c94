//! `verve bench`: the project's benchmarks.

mod host;
mod nic;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Measure the card's RTL in simulated cycles, and the simulator itself
    Nic(nic::Args),
    /// Time an MPI program on this machine, through Verve and through each MPI by itself
    Host(host::Args),
}

pub fn main(args: Args) -> Result<ExitCode> {
    match args {
        Args::Nic(args) => nic::main(args),
        Args::Host(args) => host::main(args),
    }
}
