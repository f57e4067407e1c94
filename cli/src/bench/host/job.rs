//! A running copy of the program, which sleeps until it is asked to time a case.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;

use super::Case;
use crate::run::scratch::Scratch;

const RANKS: usize = 2;
/// How long a job may take over anything.
const PATIENCE: Duration = Duration::from_secs(60);

/// A job that is dropped unfinished ends with its scratch folder.
pub struct Job {
    name: String,
    launcher: Child,
    output: NamedTempFile,
    /// In order of rank.
    ranks: Vec<BufReader<UnixStream>>,
}

impl Job {
    /// Starts the command that `command` makes for a control socket, and waits for its ranks.
    pub fn start(
        name: &str,
        scratch: &Scratch,
        command: impl FnOnce(&Path) -> io::Result<Command>,
    ) -> Result<Job> {
        let listener =
            tempfile::Builder::new().make_in(scratch.path(), |at| UnixListener::bind(at))?;
        let output = NamedTempFile::new_in(scratch.path())?;
        let mut command = command(listener.path())?;
        command.stdin(Stdio::null());
        command.stdout(output.as_file().try_clone()?).stderr(output.as_file().try_clone()?);
        let launcher = scratch.adopt(&mut command).spawn();
        let launcher = launcher.with_context(|| format!("cannot start {name}"))?;
        let mut job = Job { name: name.to_owned(), launcher, output, ranks: Vec::new() };
        job.meet_ranks(listener.as_file()).map_err(|error| job.explain(error))?;
        Ok(job)
    }

    /// Runs the case for about `duration`, and returns the seconds per message.
    pub fn time(&mut self, case: &Case, duration: Duration) -> Result<f64> {
        let request = format!("{} {} {}\n", case.pattern, case.bytes, duration.as_secs_f64());
        let mut exchange = || {
            for rank in &mut self.ranks {
                rank.get_mut().write_all(request.as_bytes())?;
            }
            Ok(read_line(&mut self.ranks[0])?.parse()?)
        };
        exchange().map_err(|error| self.explain(error))
    }

    /// Ends the job. `verve run` fails here if the messages did not go through Verve.
    pub fn finish(mut self) -> Result<()> {
        self.ranks.clear();
        let ended = poll(|| Ok(self.launcher.try_wait()?)).and_then(|status| {
            ensure!(status.success(), "it ended with {status}");
            Ok(())
        });
        ended.map_err(|error| self.explain(error))
    }

    fn meet_ranks(&mut self, listener: &UnixListener) -> Result<()> {
        listener.set_nonblocking(true)?;
        let mut ranks = Vec::new();
        while ranks.len() < RANKS {
            let stream = poll(|| match (listener.accept(), self.launcher.try_wait()?) {
                (Ok((stream, _)), _) => Ok(Some(stream)),
                (_, Some(status)) => bail!("it ended with {status}"),
                (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
                (Err(error), _) => Err(error.into()),
            })?;
            stream.set_read_timeout(Some(PATIENCE))?;
            let mut stream = BufReader::new(stream);
            ranks.push((read_line(&mut stream)?.parse::<usize>()?, stream));
        }
        ranks.sort_by_key(|&(rank, _)| rank);
        self.ranks = ranks.into_iter().map(|(_, stream)| stream).collect();
        Ok(())
    }

    fn explain(&self, error: Error) -> Error {
        let output = fs::read(&self.output).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        anyhow!("{}: {error}, and its output was:\n{}", self.name, output.trim_end())
    }
}

fn read_line(stream: &mut impl BufRead) -> Result<String> {
    let line = stream.lines().next().context("a rank has gone")?;
    line.context("a rank does not answer")
}

/// Repeats `attempt` until it yields something, or patience runs out.
fn poll<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "it was stuck for {PATIENCE:?}");
        thread::sleep(Duration::from_millis(10));
    }
}
