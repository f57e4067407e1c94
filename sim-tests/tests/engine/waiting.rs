//! Sleepers use no CPU and miss no wake-up.

use std::io::{PipeWriter, Write, pipe};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use verve::raw::{
    Completion, Config, Endpoint, Envelope, Key, Offer, Outcome, Peer, Place, Reach, Rights,
    Selector,
};
use verve_driver::{Card, CardConfig, Context, sim::Simulator};
use verve_model::{CardKind, Cluster, Server};

use crate::world::PATIENCE;

/// Two reference cards that run by themselves, on a thread.
pub struct Served {
    pub name: String,
    stop: PipeWriter,
    thread: Option<JoinHandle<()>>,
}

impl Served {
    pub fn start() -> Served {
        static SERVERS: AtomicUsize = AtomicUsize::new(0);
        let number = SERVERS.fetch_add(1, Ordering::Relaxed);
        let name = format!("@verve-engine-test-{}-{number}", std::process::id());
        let server = Server::bind(Cluster::new(&[CardKind::Reference; 2], 1), &name).unwrap();
        let (stopped, stop) = pipe().unwrap();
        let thread = thread::spawn(move || _ = server.serve(stopped.as_fd()).unwrap());
        Served { name, stop, thread: Some(thread) }
    }

    pub fn card(&self, node: u16) -> Card {
        let device = Simulator::connect(&self.name, node).unwrap().into();
        Card::bring_up(device, CardConfig::simulated(node, 2)).unwrap()
    }

    fn endpoint(&self, node: u16) -> Endpoint {
        let mut card = self.card(node);
        let context = Context::open(card.device().clone(), card.open_context().unwrap());
        Endpoint::with_card(&Config::default(), context.unwrap()).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.stop.write_all(&[0]).unwrap();
        self.thread.take().unwrap().join().unwrap();
    }
}

/// Fails, instead of hanging, if a wake-up is lost.
#[track_caller]
fn wait(endpoint: &mut Endpoint) {
    let start = Instant::now();
    endpoint.wait(Some(PATIENCE));
    assert!(start.elapsed() < PATIENCE, "nothing woke the endpoint");
}

#[track_caller]
pub fn completion(endpoint: &mut Endpoint) -> Completion {
    loop {
        match endpoint.next_completion() {
            Some(completion) => return completion,
            None => wait(endpoint),
        }
    }
}

fn inject(endpoint: &mut Endpoint, to: Peer, number: u64) {
    while endpoint.inject(to, Envelope::tagged(number), &[]).unwrap() == Offer::Busy {
        wait(endpoint);
    }
}

fn receive(endpoint: &mut Endpoint) -> u64 {
    // SAFETY: the buffer is empty.
    unsafe { endpoint.receive(Selector::tagged(None, 0, !0), &mut [], 0.into()) }.unwrap();
    let Outcome::Received(received) = completion(endpoint).outcome else { panic!("no message") };
    received.message.envelope.tag
}

/// Runs two sides in two threads, through shared memory and then through cards.
fn on_each_route(first: fn(&mut Endpoint, Peer), second: fn(&mut Endpoint, Peer)) {
    let served = Served::start();
    let local = [(); 2].map(|()| Endpoint::open(&Config::default()).unwrap());
    for [mut a, mut b] in [local, [0, 1].map(|node| served.endpoint(node))] {
        let (to_b, to_a) = (a.add_peer(&b.address()).unwrap(), b.add_peer(&a.address()).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| second(&mut b, to_a));
            first(&mut a, to_b);
        });
    }
}

#[test]
fn a_message_wakes_its_receiver_at_any_stage_of_falling_asleep() {
    const ROUNDS: u64 = 400;
    on_each_route(
        |endpoint, peer| {
            let mut rng = fastrand::Rng::with_seed(1);
            for round in 0..ROUNDS {
                thread::sleep(Duration::from_micros(rng.u64(..1500)));
                inject(endpoint, peer, round);
                assert_eq!(receive(endpoint), round);
            }
        },
        |endpoint, peer| {
            for _ in 0..ROUNDS {
                let round = receive(endpoint);
                inject(endpoint, peer, round);
            }
        },
    );
}

#[test]
fn room_wakes_a_sender_that_was_busy() {
    const MESSAGES: u64 = 3000;
    on_each_route(
        |endpoint, peer| {
            (0..MESSAGES).for_each(|number| inject(endpoint, peer, number));
            assert_eq!(receive(endpoint), MESSAGES);
        },
        |endpoint, peer| {
            for number in 0..MESSAGES {
                if number == 10 {
                    // Long enough for the sender to have no timer left that would wake it.
                    thread::sleep(Duration::from_millis(700));
                }
                assert_eq!(receive(endpoint), number);
            }
            inject(endpoint, peer, MESSAGES);
        },
    );
}

#[test]
fn closing_waits_for_injected_messages_that_the_receiver_had_no_room_for() {
    let served = Served::start();
    let [mut sender, mut receiver] = [0, 1].map(|node| served.endpoint(node));
    let peer = sender.add_peer(&receiver.address()).unwrap();
    let mut taken = 0;
    // More than the receiver's queue holds.
    while taken < 257 {
        while sender.inject(peer, Envelope::tagged(taken), &[]).unwrap() == Offer::Taken {
            taken += 1;
        }
        sender.progress();
    }
    thread::scope(|scope| {
        scope.spawn(|| drop(sender));
        thread::sleep(Duration::from_millis(700));
        (0..taken).for_each(|number| assert_eq!(receive(&mut receiver), number));
    });
}

#[test]
fn a_put_wakes_an_owner_that_waits_for_its_count() {
    const PUTS: u64 = 3;
    on_each_route(
        |endpoint, peer| {
            let rights = Rights { read: false, write: true, counted: true };
            let (key, _) = endpoint.allocate_region(8, rights).unwrap();
            for count in 1..=PUTS {
                inject(endpoint, peer, key.0);
                while endpoint.region_count(key).unwrap() < count {
                    wait(endpoint);
                }
            }
            assert_eq!(receive(endpoint), PUTS);
        },
        |endpoint, peer| {
            for _ in 0..PUTS {
                let place = Place { peer, key: Key(receive(endpoint)), offset: 0 };
                thread::sleep(Duration::from_millis(400));
                endpoint.put_copy(place, &[1], Reach::Local, 0.into()).unwrap();
                assert_eq!(completion(endpoint).outcome, Outcome::Done);
            }
            inject(endpoint, peer, PUTS);
        },
    );
}

/// How often this thread has gone to sleep.
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[test]
fn a_long_wait_is_a_few_sleeps() {
    on_each_route(
        |endpoint, peer| {
            inject(endpoint, peer, 0);
            thread::sleep(Duration::from_secs(1));
            inject(endpoint, peer, 1);
        },
        |endpoint, _| {
            receive(endpoint);
            let before = sleeps();
            receive(endpoint);
            assert!((1..20).contains(&(sleeps() - before)), "{} sleeps", sleeps() - before);
        },
    );
}
