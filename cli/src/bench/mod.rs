//! `verve bench`: the project's benchmarks.

mod nic;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Measure the card's RTL in simulated cycles, and the simulator itself
    Nic(nic::Args),
}

pub fn main(args: Args) -> Result<ExitCode> {
    match args {
        Args::Nic(args) => nic::main(args),
    }
}
