//! A server whose clients keep simulated time.

use std::thread;
use std::time::{Duration, Instant};

use verve_driver::Device;
use verve_driver::sim::Simulator;
use verve_driver::sim::protocol::{Request, Wait, Woken};
use verve_model::profile::Cycle;
use verve_model::{CardKind, Cluster, Faults, Timing};
use verve_spec::control::{IDENTITY, MAGIC};

use crate::served::Served;
use crate::{QUEUE, send};

/// Nanoseconds, well after the cards are up.
const START: u64 = 1_000_000;

/// The server asks the kernel about `thread`, to tell whether the client is blocked.
fn wait(host: &Simulator, thread: u32, until: u64, patience: Option<u64>) -> Woken {
    host.exchange(&Request::Wait(Wait { until, patience, acted: false, thread }), &[]).unwrap()
}

fn this_thread() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// The nanoseconds until a message ends its receiver's wait, with `delay` at the cards' ports.
fn latency(delay: Cycle) -> u64 {
    let served = Served::start_with(|cluster| {
        *cluster = Cluster::new(&[CardKind::Rtl; 2], 1);
        cluster.set_timing(Timing::Steady);
        cluster.delay_frames(delay);
    });
    let [mut from, mut to] = [0, 1].map(|node| served.open(node));
    let (host, thread) = (served.connect(1), this_thread());
    assert_eq!(wait(&host, thread, START, Some(0)).now, START);
    let _ = send(&mut from, to.destination(QUEUE), b"now");
    let woken = wait(&host, thread, START, Some(START));
    assert!(woken.news && to.peek(QUEUE).is_some());
    woken.now - START
}

#[test]
fn fifty_cycles_more_in_the_card_end_a_wait_200_ns_later() {
    let prompt = latency(0);
    assert!((1500..2000).contains(&prompt), "{prompt}");
    assert_eq!(latency(50), prompt + 200);
}

#[test]
fn time_stands_still_for_a_running_process_even_when_a_register_is_read() {
    let served = Served::start(Faults::default());
    let (host, service, thread) = (served.connect(0), served.connect(0), this_thread());
    wait(&host, thread, START, None);
    let reader = thread::spawn(move || service.read(IDENTITY.offset()));
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(100) {
        assert_eq!(wait(&host, thread, START, None).now, START);
    }
    // To sleep here is to wait outside Verve, which lets time pass.
    assert_eq!(reader.join().unwrap() >> 16, u32::from(MAGIC));
}

#[test]
fn time_passes_for_a_blocked_process_but_no_faster_than_on_the_wall() {
    const SPAN: Duration = Duration::from_millis(200);
    let served = Served::start(Faults::default());
    let (blocked, other) = (served.connect(0), served.connect(1));
    let start = Instant::now();
    wait(&blocked, this_thread(), START, None);
    let until = START + SPAN.as_nanos() as u64;
    let woken = thread::spawn(move || wait(&other, this_thread(), until, None)).join().unwrap();
    assert!(woken.now >= until && start.elapsed() >= SPAN);
}
