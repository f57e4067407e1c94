//! A launcher's side of PMI-1, for ranks that all run on its machine.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use super::line::{Connection, Line};
use super::{MAPPING_KEY, PmiError, inherit, mapping};
use super::{RANK_VARIABLE, SIZE_VARIABLE, SOCKET_VARIABLE};

/// Serves one job's table and barrier.
///
/// ```no_run
/// # use std::process::Command;
/// let mut server = verve::pmi::Server::new(&[0, 0, 1, 1]);
/// let mut ranks = Vec::new();
/// for rank in 0..4 {
///     let mut command = Command::new("./program");
///     server.attach(rank, &mut command)?;
///     ranks.push(command.spawn()?);
/// }
/// server.serve()?;
/// # Ok::<(), verve::pmi::PmiError>(())
/// ```
#[derive(Debug)]
pub struct Server {
    sockets: Vec<Option<UnixStream>>,
    job: Meeting,
}

impl Server {
    /// A server for a job whose rank `i` runs on `nodes[i]`.
    pub fn new(nodes: &[u16]) -> Self {
        let table = HashMap::from([(MAPPING_KEY.into(), mapping::print(nodes))]);
        let state = Mutex::new(State { table, ..State::default() });
        Self {
            sockets: nodes.iter().map(|_| None).collect(),
            job: Meeting { size: nodes.len(), state, changed: Condvar::new() },
        }
    }

    /// Makes the process that `command` starts the job's rank `rank`.
    ///
    /// Drop `command` once it is spawned: it holds the rank's end of the socket, and until that is
    /// closed the server cannot tell that the rank has ended.
    ///
    /// # Panics
    /// If the job has no such rank.
    pub fn attach(&mut self, rank: usize, command: &mut Command) -> io::Result<()> {
        let number = inherit::bequeath(self.socket_for(rank)?, command);
        command.env(SOCKET_VARIABLE, number.to_string());
        command.env(RANK_VARIABLE, rank.to_string());
        command.env(SIZE_VARIABLE, self.job.size.to_string());
        Ok(())
    }

    pub(super) fn socket_for(&mut self, rank: usize) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.sockets[rank] = Some(ours);
        Ok(theirs)
    }

    /// Answers requests until every rank has said goodbye or hung up.
    ///
    /// Once a rank has left, the others' barriers fail and name it. A rank that breaks the protocol
    /// is cut off, and that is the error returned at the end.
    pub fn serve(self) -> Result<(), PmiError> {
        let job = &self.job;
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (rank, socket) in self.sockets.into_iter().enumerate() {
                let thread = thread::Builder::new().spawn_scoped(scope, move || {
                    let outcome = socket.map_or(Ok(()), |socket| job.serve(socket));
                    job.leave(rank);
                    outcome
                });
                threads.push(thread.inspect_err(|_| job.leave(rank))?);
            }
            threads.into_iter().try_for_each(|thread| thread.join().expect("serving cannot panic"))
        })
    }
}

/// What the ranks' threads share.
#[derive(Debug)]
struct Meeting {
    size: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    table: HashMap<String, String>,
    /// How many times any rank has entered any barrier.
    arrivals: usize,
    first_to_leave: Option<usize>,
}

impl Meeting {
    fn serve(&self, socket: UnixStream) -> Result<(), PmiError> {
        let mut connection = Connection::new(socket);
        while let Some(request) = connection.read()? {
            connection.write(&self.answer(&request)?)?;
            if request.command()? == "finalize" {
                break;
            }
        }
        Ok(())
    }

    fn answer(&self, request: &Line) -> Result<Line, PmiError> {
        let success = |command| Line::new(command).succeeded();
        Ok(match request.command()? {
            "init" => success("response_to_init").with("pmi_version", 1).with("pmi_subversion", 1),
            "get_my_kvsname" => success("my_kvsname").with("kvsname", "verve"),
            "put" => {
                let (key, value) = (request.require("key")?, request.require("value")?);
                self.state().table.insert(key.into(), value.into());
                success("put_result")
            }
            "get" => match self.state().table.get(request.require("key")?) {
                Some(value) => success("get_result").with("value", value),
                None => Line::new("get_result").failed("no such key"),
            },
            "barrier_in" => match self.barrier() {
                Ok(()) => success("barrier_out"),
                Err(rank) => Line::new("barrier_out")
                    .failed(&format!("rank {rank} ended before the job had started")),
            },
            "finalize" => success("finalize_ack"),
            _ => return Err(request.unexpected()),
        })
    }

    /// Waits for all ranks, or fails with one that will never come.
    fn barrier(&self) -> Result<(), usize> {
        let mut state = self.state();
        if let Some(rank) = state.first_to_leave {
            return Err(rank);
        }
        state.arrivals += 1;
        let everyone = state.arrivals.next_multiple_of(self.size);
        if state.arrivals == everyone {
            self.changed.notify_all();
        }
        while state.arrivals < everyone {
            if let Some(rank) = state.first_to_leave {
                return Err(rank);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    fn leave(&self, rank: usize) {
        self.state().first_to_leave.get_or_insert(rank);
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
