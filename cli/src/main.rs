//! The `verve` command. Each subcommand is a module with its `Args` and a `main` that takes them.

mod error;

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
enum Command {}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {}
}

fn main() -> ExitCode {
    let parsed = Cli::try_parse().map_err(|usage| usage.exit());
    parsed.and_then(|cli| dispatch(cli.command)).unwrap_or_else(|failure| {
        eprint!("{}", error::render(&failure));
        ExitCode::FAILURE
    })
}
