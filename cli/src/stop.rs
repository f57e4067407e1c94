//! How a server hears that it should stop.

use std::io::{self, PipeReader};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::pipe;

/// A pipe that becomes readable on Ctrl-C or `kill`.
pub fn on_signal() -> io::Result<PipeReader> {
    let (stopped, stop) = io::pipe()?;
    pipe::register(SIGINT, stop.try_clone()?)?;
    pipe::register(SIGTERM, stop)?;
    Ok(stopped)
}
