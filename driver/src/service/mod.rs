//! The node service, which owns a card and lends its contexts to processes.

mod client;

use std::io::{PipeWriter, pipe};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};

pub(crate) use self::client::lease;
use crate::error::Action;
use crate::socket::{Listener, Socket};
use crate::{Card, Error, Grant, Result, Shared};

/// How often the service looks at a draining context.
const DRAIN_INTERVAL: Duration = Duration::from_millis(1);
/// How often it makes sure that the card is still there.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
enum Request {
    OpenContext,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// Comes with the device's descriptors, and last the context's interrupt.
    Opened {
        grant: Grant,
        device: Shared,
    },
    Refused(String),
}

struct Client {
    socket: Socket,
    state: ClientState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClientState {
    Connected,
    /// It has asked for a context.
    Waiting,
    Holding {
        context: u8,
    },
    Gone,
}

/// Lends a card's contexts to the processes of its own user.
///
/// When a process's socket closes, for whatever reason, the service stops its context, waits for
/// the drain, and only then unmaps its memory and lends the context again.
pub struct NodeService {
    card: Card,
    listener: Listener,
    clients: Vec<Client>,
}

impl NodeService {
    /// Listens at `name`, which is abstract if it starts with `@`.
    pub fn bind(card: Card, name: &str) -> Result<Self> {
        let listener = Listener::bind(name).to("listen for the node's processes")?;
        Ok(Self { card, listener, clients: Vec::new() })
    }

    /// Serves until `stop` is readable or closed, or the card is lost. Then it takes every context
    /// back, which their holders see as the service's end.
    pub fn serve(mut self, stop: BorrowedFd) -> Result<Card> {
        let mut checked = Instant::now();
        while self.wait(stop)? {
            self.hear_clients();
            self.card.reclaim()?;
            self.answer_clients();
            if checked.elapsed() >= CHECK_INTERVAL {
                self.card.check()?;
                checked = Instant::now();
            }
        }
        for client in self.clients {
            if let ClientState::Holding { context } = client.state {
                self.card.stop_context(context);
            }
        }
        self.card.reclaim()?;
        Ok(self.card)
    }

    /// Serves on a thread of its own.
    pub fn spawn(self) -> Result<ServiceThread> {
        let (stopped, stop) = pipe().to("create a pipe")?;
        let thread = std::thread::Builder::new()
            .name("node service".into())
            .spawn(move || self.serve(stopped.as_fd()));
        Ok(ServiceThread { stop, thread: thread.to("start the node service")? })
    }

    /// Sleeps until there is something to do, and admits a new client. Returns whether to go on.
    fn wait(&mut self, stop: BorrowedFd) -> Result<bool> {
        let sockets = self.clients.iter().map(|client| client.socket.as_fd());
        let watched = [stop, self.listener.as_fd()].into_iter().chain(sockets);
        let mut watched: Vec<_> =
            watched.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
        let interval = if self.card.is_draining() { DRAIN_INTERVAL } else { CHECK_INTERVAL };
        let interval = Timespec::try_from(interval).ok();
        retry_on_intr(|| poll(&mut watched, interval.as_ref()))
            .to("wait for the node's processes")?;
        let [stopping, knocking] = [0, 1].map(|at| !watched[at].revents().is_empty());
        if knocking {
            let socket = self.listener.accept().to("accept a process")?;
            if matches!(socket.stranger(), Ok(None)) {
                self.clients.push(Client { socket, state: ClientState::Connected });
            } else {
                refuse(&socket, &Error::OtherUser);
            }
        }
        Ok(!stopping)
    }

    fn hear_clients(&mut self) {
        for client in &mut self.clients {
            client.state = match (client.socket.try_receive(), client.state) {
                (Ok(None), state) => state,
                (Ok(Some((Request::OpenContext, _))), ClientState::Connected) => {
                    ClientState::Waiting
                }
                (_, ClientState::Holding { context }) => {
                    self.card.stop_context(context);
                    ClientState::Gone
                }
                _ => ClientState::Gone,
            };
        }
    }

    fn answer_clients(&mut self) {
        for client in self.clients.iter_mut().filter(|client| client.state == ClientState::Waiting)
        {
            client.state = match lend(&mut self.card, &client.socket) {
                Ok(context) => ClientState::Holding { context },
                Err(Error::NoFreeContext { .. }) if self.card.is_draining() => ClientState::Waiting,
                Err(error) => {
                    refuse(&client.socket, &error);
                    ClientState::Gone
                }
            };
        }
        self.clients.retain(|client| client.state != ClientState::Gone);
    }
}

fn lend(card: &mut Card, socket: &Socket) -> Result<u8> {
    let grant = card.open_context()?;
    let hand_over = || {
        let (device, mut descriptors) = card.device().share()?;
        descriptors.push(card.device().interrupt(grant.context)?);
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        socket.send(&Reply::Opened { grant, device }, &descriptors).to("hand over a context")
    };
    hand_over().inspect_err(|_| card.stop_context(grant.context))?;
    Ok(grant.context)
}

fn refuse(socket: &Socket, reason: &Error) {
    // A client that has left needs no reason.
    let _ = socket.send(&Reply::Refused(reason.to_string()), &[]);
}

/// A node service on its own thread. Dropping this stops it.
pub struct ServiceThread {
    stop: PipeWriter,
    thread: JoinHandle<Result<Card>>,
}

impl ServiceThread {
    /// Whether the service has ended by itself, having lost its card.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Stops the service. Returns its card, or why it had ended.
    pub fn stop(self) -> Result<Card> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
