//! Explores every state of tag matching between a host and the reference card, in small worlds.
//!
//! The program, the senders, the card and the host's two rings each move at any time.

mod host;
mod list;
mod world;

use host::{Bug, Host};
use list::Sender::{Far, Near};
use list::{Message, Want};
use stateright::{Checker, HasDiscoveries, Model, Property};
use world::{Budget, Step, World};

const SAME_PAIRS: &str = "receives and messages pair as in a plain list";
const AT_MOST_ONCE: &str = "no receive completes twice";
const COMES_TO_REST: &str = "every completion comes, and every receive that may reaches the card";

#[derive(Clone, Copy, Debug)]
struct Scenario {
    /// What each receive, claim and message is chosen from.
    wants: &'static [Want],
    messages: &'static [Message],
    budget: Budget,
    places: usize,
    bug: Option<Bug>,
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let mut host = Host::default();
        host.has_neighbour = self.messages.iter().any(|message| message.sender == Near);
        host.bug = self.bug;
        vec![World::new(host, self.budget, self.places)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        let Budget { receives, messages, cancels, claims } = world.budget;
        steps.extend(self.wants.iter().filter(|_| receives > 0).copied().map(Step::Receive));
        steps.extend(self.wants.iter().filter(|_| claims > 0).copied().map(Step::Claim));
        steps.extend(self.messages.iter().filter(|_| messages > 0).copied().map(Step::Arrive));
        steps.extend((0..world.host.receives()).filter(|_| cancels > 0).map(Step::Cancel));
        steps.extend(chores(world.host.receives()));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        let mut next = world.clone();
        next.take(step).map(|()| next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAME_PAIRS, |_, w: &World| !w.host.list.mispaired),
            Property::always(AT_MOST_ONCE, |_, w: &World| !w.host.list.completed_twice),
            Property::always(COMES_TO_REST, |_, world: &World| comes_to_rest(world.clone())),
        ]
    }
}

/// What card and host do by themselves.
fn chores(receives: u8) -> impl Iterator<Item = Step> {
    let each = (0..receives).flat_map(|name| [Step::Post(name), Step::EndFetch(name)]);
    [Step::ReadSlot, Step::ReadCompletion].into_iter().chain(each).chain([Step::TakeCommand])
}

/// Whether taking the chores in turn is enough, with no help from the program or the senders.
fn comes_to_rest(mut world: World) -> bool {
    const ROUNDS: usize = 32;
    (0..ROUNDS).any(|_| {
        for step in chores(world.host.receives()) {
            world.take(step);
        }
        world.is_at_rest()
    })
}

impl Scenario {
    fn explore(self, until: HasDiscoveries) -> impl Checker<Self> {
        self.checker().finish_when(until).spawn_dfs().join()
    }

    fn assert_sound(self) {
        let checker = self.explore(HasDiscoveries::AnyFailures);
        println!("{} states", checker.unique_state_count());
        if let Some((promise, path)) = checker.discoveries().into_iter().next() {
            panic!("it is not true that {promise}: {:#?}", path.into_actions());
        }
    }
}

const ZERO: Want = Want { sender: Some(Far), tag: Some(0) };
const ONE: Want = Want { tag: Some(1), ..ZERO };
const ANY_TAG: Want = Want { tag: None, ..ZERO };
const ANY_SOURCE: Want = Want { sender: None, ..ZERO };

const SMALL_ZERO: Message = Message { sender: Far, tag: 0, large: false };
const LARGE_ZERO: Message = Message { large: true, ..SMALL_ZERO };
const SMALL_ONE: Message = Message { tag: 1, ..SMALL_ZERO };
const NEAR_ZERO: Message = Message { sender: Near, ..SMALL_ZERO };

const POSTS: Scenario = Scenario {
    wants: &[ZERO, ONE, ANY_TAG],
    messages: &[SMALL_ZERO, SMALL_ONE],
    budget: Budget { receives: 3, messages: 3, cancels: 0, claims: 0 },
    places: 3,
    bug: None,
};
const CANCELS: Scenario = Scenario {
    wants: &[ZERO, ANY_TAG],
    messages: &[LARGE_ZERO, SMALL_ONE],
    budget: Budget { receives: 2, messages: 3, cancels: 2, claims: 0 },
    ..POSTS
};
const CLAIMS: Scenario =
    Scenario { budget: Budget { receives: 2, messages: 2, cancels: 1, claims: 1 }, ..POSTS };
const FULL_TABLE: Scenario = Scenario {
    wants: &[ZERO],
    messages: &[SMALL_ZERO, LARGE_ZERO],
    budget: Budget { receives: 4, messages: 3, cancels: 1, claims: 0 },
    places: 2,
    bug: None,
};
const NEIGHBOUR: Scenario = Scenario {
    wants: &[ZERO, ONE, ANY_SOURCE],
    messages: &[SMALL_ZERO, SMALL_ONE, NEAR_ZERO],
    ..POSTS
};

#[test]
fn promises_hold_when_posts_race_messages() {
    POSTS.assert_sound();
}

#[test]
fn promises_hold_when_cancels_race_matches() {
    CANCELS.assert_sound();
}

#[test]
fn promises_hold_when_messages_are_probed_and_claimed() {
    CLAIMS.assert_sound();
}

#[test]
fn promises_hold_while_the_table_fills_and_drains() {
    FULL_TABLE.assert_sound();
}

#[test]
fn promises_hold_with_a_sender_on_the_same_node() {
    NEIGHBOUR.assert_sound();
}

#[test]
fn planted_bugs_are_found() {
    for (bug, scenario, promise) in [
        (Bug::SeesWhatItHasNotRead, POSTS, SAME_PAIRS),
        (Bug::NeverFollows, FULL_TABLE, SAME_PAIRS),
        (Bug::OvertakesItsOwnReceives, NEIGHBOUR, SAME_PAIRS),
        (Bug::PostsWhatANeighbourCouldSatisfy, NEIGHBOUR, SAME_PAIRS),
        (Bug::MatchesWhatItIsCancelling, CANCELS, SAME_PAIRS),
        (Bug::CancelsWithoutWaiting, CANCELS, AT_MOST_ONCE),
        (Bug::TakesNotPostedForAMatch, CANCELS, COMES_TO_REST),
        (Bug::RepostsAtOnce, POSTS, COMES_TO_REST),
    ] {
        let flawed = Scenario { bug: Some(bug), ..scenario };
        let checker = flawed.explore(HasDiscoveries::AnyOf([promise].into()));
        assert!(checker.discovery(promise).is_some(), "{bug:?} went unnoticed");
    }
}
