//! How a caller with nothing to do spins, yields and sleeps.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rustix::event::{self, EventfdFlags, PollFd, PollFlags};

use crate::sys::poller::Poller;

/// The longest sleep just after asking peers to knock.
///
/// A sender looks for sleepers with no fence after its write, so in the instant of asking each side
/// can miss the other. The write is then already leaving the sender's core, and the look that
/// follows this nap finds it. That keeps the fence off every message.
pub(super) const NAP: Duration = Duration::from_millis(1);

/// Idle polls before the first yield, when the last yield found no other taker for the core.
const SPINS_ALONE: u32 = 2048;
/// The same when it did: the peer may well be waiting for this core.
const SPINS_CROWDED: u32 = 48;
/// A yield that takes longer than this has run something else.
const LONE_YIELD: Duration = Duration::from_nanos(1500);
/// Yields before a caller that can sleep does.
const YIELDS: u32 = 128;

/// Counts the polls in a row that found nothing.
pub(super) struct Pace {
    idle: u32,
    spins: u32,
}

impl Pace {
    pub(super) fn new() -> Pace {
        Pace { idle: 0, spins: SPINS_CROWDED }
    }

    #[inline]
    pub(super) fn reset(&mut self) {
        self.idle = 0;
    }

    /// Counts an idle poll. True once spinning has gone on for long enough.
    #[inline]
    pub(super) fn idle(&mut self) -> bool {
        self.idle = self.idle.saturating_add(1);
        self.idle > self.spins
    }

    pub(super) fn yield_core(&mut self) {
        let start = Instant::now();
        thread::yield_now();
        let spins = if start.elapsed() > LONE_YIELD { SPINS_CROWDED } else { SPINS_ALONE };
        // The new budget is for the next wait. This one goes on yielding.
        self.idle = (self.idle - self.spins).saturating_add(spins);
        self.spins = spins;
    }

    pub(super) fn should_sleep(&self) -> bool {
        self.idle > self.spins + YIELDS
    }
}

/// Where an endpoint's threads sleep. One waits in the kernel, and the others wait for that one.
#[derive(Debug)]
struct Bed {
    poller: Poller,
    bell: OwnedFd,
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// How many times the sleepers have been woken.
    round: u64,
    in_kernel: bool,
}

impl Bed {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_in_kernel(&self, timeout: Duration) {
        let mut files =
            [PollFd::new(&self.poller, PollFlags::IN), PollFd::new(&self.bell, PollFlags::IN)];
        // A signal only ends the sleep early, and a time that is too long to state is for ever.
        _ = event::poll(&mut files, timeout.try_into().ok().as_ref());
    }
}

/// Ends the sleeps of an endpoint's threads, from any thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<Bed>);

impl Waker {
    pub(super) fn new(poller: Poller) -> io::Result<Waker> {
        let bell = event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Waker(Arc::new(Bed { poller, bell, state: Mutex::default(), woken: Condvar::new() })))
    }

    /// Ends every [`Sleep`] that has been handed out, whether or not it has begun.
    pub fn wake(&self) {
        let mut state = self.0.lock();
        state.round += 1;
        if state.in_kernel {
            _ = rustix::io::write(&self.0.bell, &1u64.to_ne_bytes());
        }
    }

    pub(super) fn prepare(&self, limit: Duration) -> Sleep {
        Sleep { round: self.0.lock().round, bed: Arc::clone(&self.0), limit }
    }
}

/// Leave to sleep without holding the endpoint, from [`Endpoint::rest`](super::Endpoint::rest).
#[derive(Debug)]
#[must_use]
pub struct Sleep {
    bed: Arc<Bed>,
    round: u64,
    limit: Duration,
}

impl Sleep {
    /// Uses no CPU until something happens at the endpoint or the time is up. It may return early.
    pub fn sleep(self, timeout: Option<Duration>) {
        let Sleep { bed, round, limit } = self;
        let timeout = timeout.map_or(limit, |timeout| timeout.min(limit));
        let mut state = bed.lock();
        if state.round != round {
            return;
        }
        if state.in_kernel {
            drop(bed.woken.wait_timeout(state, timeout));
            return;
        }
        state.in_kernel = true;
        drop(state);
        bed.wait_in_kernel(timeout);
        let mut state = bed.lock();
        _ = rustix::io::read(&bed.bell, &mut [0; 8]);
        *state = State { round: state.round + 1, in_kernel: false };
        bed.woken.notify_all();
    }
}
