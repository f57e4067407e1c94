//! Explores every state of the reference card's transport in small worlds.
//!
//! The network loses, duplicates and reorders without limit, the window has two packets, and every
//! number wraps. `make check-transport` sets `VERVE_DEEP`, which makes the worlds larger.

mod host;
mod world;

use stateright::{Checker, HasDiscoveries, Model, Property};
use world::{Breach, Bug, Mishaps, Step, World};

/// How many different packets the network holds at once.
const NETWORK_PACKETS: usize = 2;

const EXACTLY_ONCE: &str = "no message is delivered twice";
const IN_ORDER: &str = "a flow is delivered in order";
const TRUE_VERDICT: &str = "the sender hears the verdict that was given";
const NO_DEADLOCK: &str = "every message ends once the mishaps stop";

#[derive(Clone, Copy, Debug)]
struct Scenario {
    /// How many messages each flow has.
    flows: &'static [u8],
    mishaps: Mishaps,
    bug: Option<Bug>,
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(self.flows, self.mishaps, self.bug)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend(self.posts());
        steps.extend([Step::Transmit, Step::TransmitVoid, Step::TimeOut, Step::GiveUp]);
        steps.extend([Step::RestartSender, Step::RestartReceiver]);
        for &packet in &world.network {
            steps.push(Step::Lose(packet));
            for (leave_copy, queue_full) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                steps.push(Step::Deliver { packet, leave_copy, queue_full });
            }
        }
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        let mut next = world.clone();
        next.take(step).map(|()| next)
    }

    fn within_boundary(&self, world: &World) -> bool {
        world.network.len() <= NETWORK_PACKETS
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(EXACTLY_ONCE, |_, w: &World| w.breach != Some(Breach::DeliveredTwice)),
            Property::always(IN_ORDER, |_, w: &World| w.breach != Some(Breach::Overtaken)),
            Property::always(TRUE_VERDICT, |_, w: &World| w.breach != Some(Breach::FalseVerdict)),
            // Loss leads from any state to one with an empty network, so those stand for all.
            Property::always(NO_DEADLOCK, |scenario: &Self, world: &World| {
                !world.network.is_empty() || scenario.finishes(world.clone())
            }),
        ]
    }
}

impl Scenario {
    fn posts(&self) -> impl Iterator<Item = Step> {
        (0..self.flows.len() as u8).map(|flow| Step::Post { flow })
    }

    /// Whether every message ends, with no giving up, if all goes well from now on.
    fn finishes(&self, mut world: World) -> bool {
        const ROUNDS: usize = 32;
        for _ in 0..ROUNDS {
            if world.host.is_done() {
                return true;
            }
            for step in self.posts().chain([Step::TimeOut, Step::Transmit]) {
                world.take(step);
            }
            while let Some(&packet) = world.network.first() {
                world.take(Step::Deliver { packet, leave_copy: false, queue_full: false });
            }
        }
        false
    }

    fn explore(self, until: HasDiscoveries) -> impl Checker<Self> {
        self.checker().finish_when(until).spawn_bfs().join()
    }
}

/// The worlds in which `mishaps` are tried.
fn scenario(mishaps: Mishaps) -> Scenario {
    let deep = std::env::var_os("VERVE_DEEP").is_some();
    Scenario { flows: if deep { &[3, 1] } else { &[2, 1] }, mishaps, bug: None }
}

fn assert_sound(mishaps: Mishaps) {
    let checker = scenario(mishaps).explore(HasDiscoveries::AnyFailures);
    println!("{} states with {mishaps:?}", checker.unique_state_count());
    if let Some((promise, path)) = checker.discoveries().into_iter().next() {
        panic!("it is not true that {promise}: {path}");
    }
}

const NONE: Mishaps = Mishaps {
    full_queues: 0,
    failed_reads: 0,
    give_ups: 0,
    sender_restarts: 0,
    receiver_restarts: 0,
};
const REFUSAL: Mishaps = Mishaps { full_queues: 1, ..NONE };
const GIVE_UP: Mishaps = Mishaps { give_ups: 1, ..REFUSAL };
const SENDER_RESTART: Mishaps = Mishaps { sender_restarts: 1, ..REFUSAL };
const RECEIVER_RESTART: Mishaps = Mishaps { receiver_restarts: 1, ..REFUSAL };

#[test]
fn promises_hold_under_refusals() {
    assert_sound(Mishaps { full_queues: 2, ..NONE });
}

#[test]
fn promises_hold_when_a_payload_cannot_be_read_again() {
    assert_sound(Mishaps { failed_reads: 1, ..REFUSAL });
}

#[test]
fn promises_hold_when_the_sender_gives_up() {
    assert_sound(GIVE_UP);
}

#[test]
fn promises_hold_when_the_sender_restarts() {
    assert_sound(SENDER_RESTART);
}

#[test]
fn promises_hold_when_the_receiver_restarts() {
    assert_sound(RECEIVER_RESTART);
}

#[test]
fn promises_hold_when_both_restart_and_the_sender_gives_up() {
    assert_sound(Mishaps { give_ups: 1, sender_restarts: 1, receiver_restarts: 1, ..NONE });
}

#[test]
fn planted_bugs_are_found() {
    for (bug, mishaps, promise) in [
        (Bug::IgnoresFollows, REFUSAL, IN_ORDER),
        (Bug::AlwaysOldest, NONE, TRUE_VERDICT),
        (Bug::NeverOldest, GIVE_UP, NO_DEADLOCK),
        (Bug::RunSpansVerdicts, REFUSAL, TRUE_VERDICT),
        (Bug::DuplicatesAreAccepted, REFUSAL, TRUE_VERDICT),
        (Bug::IgnoresEchoedIncarnation, SENDER_RESTART, TRUE_VERDICT),
        (Bug::KeepsItsKey, RECEIVER_RESTART, EXACTLY_ONCE),
    ] {
        let flawed = Scenario { bug: Some(bug), ..scenario(mishaps) };
        let checker = flawed.explore(HasDiscoveries::AnyOf([promise].into()));
        assert!(checker.discovery(promise).is_some(), "{bug:?} went unnoticed");
    }
}
