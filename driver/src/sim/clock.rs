//! This process's clock, when it keeps simulated time.
//!
//! The clock moves by a fixed cost for each thing that the library does, and by the CPU time of
//! long stretches between those. Before the process acts or looks, it waits for the simulator to
//! reach its clock, and the simulator does not pass that moment until the process waits again.
//! So no result depends on when the kernel runs either of them.

use std::mem::take;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use verve_spec::limits::PAGE_BYTES;

use super::Simulator;
use super::protocol::{Request, Wait, Woken};

/// What a poll takes, or a reading of the clock.
const LOOK_NS: u64 = 20;
/// What a write to the card takes.
const WRITE_NS: u64 = 50;
/// What it takes to send a frame, or to deal with what a poll has found.
const HANDLING_NS: u64 = 50;
/// How fast a frame's bytes are copied.
const BYTES_PER_NS: u64 = 10;
/// What a call that maps or unmaps memory takes its host, where that is charged for.
pub const MAPPING_CALL_NS: u64 = 2000;
/// What each page adds to that.
pub const MAPPING_PAGE_NS: u64 = 100;
/// Less CPU time than this may be the kernel's or a cold cache's, and does not count.
const SHORTEST_STRETCH: Duration = Duration::from_micros(200);

/// After so long a run of looks that found nothing, the next stands for many, and may last this
/// much longer. It grows slowly past 10 µs, since the program may be probing and not waiting.
fn patience(idle_ns: u64) -> u64 {
    (idle_ns / 8).min(10_000).max(idle_ns / 256).min(1_000_000)
}

struct Clock {
    /// The way to the simulator, and the process that may use it: a forked child may not.
    link: Option<(Arc<Simulator>, u32)>,
    /// In nanoseconds, like the next two.
    now: u64,
    /// The simulator's time at the end of the last wait.
    agreed: u64,
    /// For how long the process has done nothing but look.
    idle: u64,
    /// It has done something since its last wait that others on its node may see.
    acted: bool,
    /// The thread that left this module last, and its CPU time then.
    left: Option<(u32, Duration)>,
}

static CLOCK: Mutex<Clock> =
    Mutex::new(Clock { link: None, now: 0, agreed: 0, idle: 0, acted: false, left: None });

impl Clock {
    fn spend(&mut self, nanos: u64) {
        self.now += nanos;
        self.idle = 0;
    }

    fn catch_up(&mut self) {
        if self.now > self.agreed {
            self.wait(None);
        }
    }

    /// Counts a look. Gives for how much longer it may last.
    fn look(&mut self) -> u64 {
        self.now += LOOK_NS;
        self.idle += LOOK_NS;
        patience(self.idle)
    }

    /// Waits for the simulator to reach the clock, and then for news for as long as `patience`.
    fn wait(&mut self, patience: Option<u64>) {
        let thread = this_thread();
        let wait = Wait { until: self.now, patience, acted: take(&mut self.acted), thread };
        let link = self.link.as_ref().filter(|(_, owner)| *owner == process::id());
        let woken = link.and_then(|(link, _)| link.exchange(&Request::Wait(wait), &[]).ok());
        // Time goes on without a simulator, up to the check that finds it gone.
        let alone = Woken { now: self.now + patience.unwrap_or(0), news: false };
        let Woken { now, news } = woken.unwrap_or(alone);
        self.idle = if news { 0 } else { self.idle + now.saturating_sub(self.now) };
        self.now = self.now.max(now);
        self.agreed = self.now;
    }
}

fn lock() -> MutexGuard<'static, Clock> {
    CLOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn this_thread() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// Counts what this thread has computed, and then takes `step`, whose own CPU time does not count.
///
/// If another thread has called meanwhile, this one may only have spun on a lock while that one
/// waited for the simulator. To count that would make the next wait longer, and so on without end.
fn after_computing<T>(step: impl FnOnce(&mut Clock) -> T) -> T {
    let (thread, cpu) = (this_thread(), cpu_time());
    let mut clock = lock();
    let own = clock.left.filter(|&(last, _)| last == thread);
    let stretch = own.map_or(Duration::ZERO, |(_, then)| cpu.saturating_sub(then));
    if stretch >= SHORTEST_STRETCH {
        clock.spend(stretch.as_nanos() as u64);
    }
    let result = step(&mut clock);
    clock.left = Some((thread, cpu_time()));
    result
}

pub(super) fn join(simulator: &Arc<Simulator>) {
    after_computing(|clock| {
        clock.link.take_if(|(_, owner)| *owner != process::id());
        clock.link.get_or_insert_with(|| (Arc::clone(simulator), process::id()));
        clock.wait(None);
    });
}

/// The time, at no cost.
pub(super) fn peek() -> Duration {
    Duration::from_nanos(lock().now)
}

/// Makes a write to the card at this process's time.
pub(super) fn write(write: impl FnOnce()) {
    after_computing(|clock| {
        clock.spend(WRITE_NS);
        clock.catch_up();
        write();
    });
}

/// Makes a call that maps or unmaps `bytes`, for its stated cost in place of its CPU time.
pub(super) fn map<T>(bytes: u64, call: impl FnOnce() -> T) -> T {
    after_computing(|clock| {
        clock.spend(MAPPING_CALL_NS + MAPPING_PAGE_NS * (bytes / PAGE_BYTES as u64));
        clock.catch_up();
        call()
    })
}

/// The time, for the program. Reading it takes time, so a loop that waits for a moment ends.
pub fn read() -> Duration {
    after_computing(|clock| {
        let patience = clock.look();
        clock.now += patience;
        clock.idle += patience;
        clock.catch_up();
        Duration::from_nanos(clock.now)
    })
}

/// Comes before a poll, which then sees what has arrived by this process's time.
pub fn before_poll() {
    after_computing(|clock| {
        let patience = clock.look();
        clock.wait(Some(patience));
    });
}

/// Comes before something that another process may see, so that it is not seen too early.
pub fn catch_up() {
    after_computing(Clock::catch_up);
}

/// Counts the handling of a frame or of a poll's findings, which copied `bytes`.
pub fn handled(bytes: usize) {
    after_computing(|clock| {
        clock.spend(HANDLING_NS + bytes as u64 / BYTES_PER_NS);
        clock.acted = true;
    });
}
