//! A run's temporary folder, and the guarantee that neither it nor any process outlives the run.
//!
//! Every process of a run has the folder's path in its environment. That finds them all again,
//! although `mpiexec` scatters them over sessions and process groups. A sweeper process stands by
//! to clean up if the launcher is killed, and if both are, the next run does it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::process;

const PREFIX: &str = "verve-run-";
const MARK: &str = "VERVE_RUN";
/// Appears once the launcher has locked the folder.
const IN_USE: &str = "in-use";

pub struct Scratch {
    path: PathBuf,
    sweeper: Child,
    _lock: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = plain_temporary_folder();
        sweep_abandoned(&parent);
        Self::create_in(&parent).with_context(|| {
            format!(
                "cannot make a folder in `{}`\nhelp: set TMPDIR to a folder that you may write in",
                parent.display()
            )
        })
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        File::create(folder.path().join(IN_USE))?;

        // Its own process group spares it the signals that are aimed at the job.
        let mut sweeper = process::verve("sweep");
        sweeper.arg(folder.path()).env_remove(MARK).process_group(0).stdin(Stdio::piped());
        Ok(Self { sweeper: sweeper.spawn()?, path: folder.keep(), _lock: lock })
    }

    /// The path, which is short and needs no quoting.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the command's process, and all that descend from it, part of the run.
    pub fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env(MARK, &self.path)
    }

    /// A name for one of the run's sockets.
    pub fn socket(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        sweep(&self.path);
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}

/// `verve sweep`: cleans up once the launcher's end of standard input has closed.
pub fn main(folder: &Path) -> Result<ExitCode> {
    anyhow::ensure!(is_scratch(folder), "`{}` is not a run's folder", folder.display());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    sweep(folder);
    Ok(ExitCode::SUCCESS)
}

/// MPI puts sockets in here, whose paths must be short, and splits lists of paths at punctuation.
fn plain_temporary_folder() -> PathBuf {
    let folder = env::temp_dir();
    let bytes = folder.as_os_str().as_bytes();
    let plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte));
    if plain && folder.is_absolute() && bytes.len() <= 40 { folder } else { "/tmp".into() }
}

fn is_scratch(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
        && folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw())
        && folder.join(IN_USE).exists()
}

fn sweep_abandoned(parent: &Path) {
    for folder in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_scratch(&folder) && File::open(&folder).is_ok_and(|lock| lock.try_lock().is_ok()) {
            sweep(&folder);
        }
    }
}

fn sweep(folder: &Path) {
    kill_marked(folder);
    // Someone else may be sweeping too, and there is nobody to tell of a failure.
    let _ = fs::remove_dir_all(folder);
}

/// Repeats until none is left, since one may fork just before it is killed. A process stuck in the
/// kernel is given up on.
fn kill_marked(folder: &Path) {
    let mark = [MARK.as_bytes(), b"=", folder.as_os_str().as_bytes()].concat();
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        let killed = marked(&mark).filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count();
        if killed == 0 || Instant::now() > deadline {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

fn marked(mark: &[u8]) -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment.split(|&byte| byte == 0).any(|variable| variable == mark).then_some(pid)
    })
}
