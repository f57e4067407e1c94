//! The `verve` command. Each subcommand is a module with its `Args` and a `main` that takes them.

mod bench;
mod error;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Runs MPI and native programs on Verve, the open network card for MPI clusters.
#[derive(Parser)]
#[command(name = "verve", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an MPI or native program on one or more nodes
    Run(run::Args),
    /// Measure the card or the host software
    #[command(subcommand)]
    Bench(bench::Args),

    // The processes that `verve run` starts.
    #[command(hide = true)]
    Rank { folder: PathBuf },
    #[command(hide = true)]
    Simulate(run::simulator::Args),
    #[command(hide = true)]
    Sweep { folder: PathBuf },
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::main(args),
        Command::Bench(args) => bench::main(args),
        Command::Rank { folder } => run::rank::main(&folder),
        Command::Simulate(args) => run::simulator::main(&args),
        Command::Sweep { folder } => run::scratch::main(&folder),
    }
}

fn main() -> ExitCode {
    dispatch(Cli::parse().command).unwrap_or_else(|failure| {
        eprint!("{}", error::render(&failure));
        ExitCode::FAILURE
    })
}
