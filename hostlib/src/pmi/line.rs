//! The wire format: a line of `key=value` words, one of which is `cmd`.

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendFlags, send};

use super::PmiError;

/// The longest line that either side accepts. Launchers limit values to about 1 KiB.
const MAX_LENGTH: u64 = 16 * 1024;

/// A request or a reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Line(String);

impl Line {
    pub fn new(command: &str) -> Self {
        Self(format!("cmd={command}"))
    }

    /// Adds a field, whose value must hold no white space.
    pub fn with(self, key: &str, value: impl Display) -> Self {
        Self(format!("{self} {key}={value}"))
    }

    /// Marks a reply as a success.
    pub fn succeeded(self) -> Self {
        self.with("rc", 0)
    }

    /// Marks a reply as a failure. By custom the reason's spaces travel as underscores.
    pub fn failed(self, reason: &str) -> Self {
        self.with("rc", -1).with("msg", reason.replace(' ', "_"))
    }

    /// The reason, if this reply is a failure. A success may leave out `rc`.
    pub fn failure(&self) -> Option<String> {
        self.get("rc").filter(|&code| code != "0")?;
        Some(self.get("msg").unwrap_or("no reason given").replace('_', " "))
    }

    pub fn command(&self) -> Result<&str, PmiError> {
        self.require("cmd")
    }

    pub fn require(&self, key: &str) -> Result<&str, PmiError> {
        self.get(key).ok_or_else(|| self.unexpected())
    }

    pub fn unexpected(&self) -> PmiError {
        PmiError::Protocol(self.0.clone())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One end of the socket between a process and its launcher.
#[derive(Debug)]
pub(super) struct Connection(BufReader<UnixStream>);

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    /// Sends a line. If the other end has hung up, the next [`read`](Self::read) says so.
    pub fn write(&mut self, line: &Line) -> Result<(), PmiError> {
        let text = format!("{line}\n");
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match retry_on_intr(|| send(self.0.get_ref(), rest, SendFlags::NOSIGNAL)) {
                Ok(sent) => rest = &rest[sent..],
                Err(Errno::PIPE | Errno::CONNRESET) => break,
                Err(errno) => return Err(PmiError::Socket(errno.into())),
            }
        }
        Ok(())
    }

    /// The next line, or `None` once the other end has hung up.
    pub fn read(&mut self) -> Result<Option<Line>, PmiError> {
        let mut bytes = Vec::new();
        match self.0.by_ref().take(MAX_LENGTH).read_until(b'\n', &mut bytes) {
            Ok(0) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
            other => other?,
        };
        let text = String::from_utf8_lossy(&bytes);
        match text.strip_suffix('\n') {
            Some(line) => Ok(Some(Line(line.into()))),
            None => Err(PmiError::Protocol(text.chars().take(80).collect())),
        }
    }
}
