//! The account counts what callers send, however their processes end.

use verve::account::{Collector, Count, Traffic};
use verve::raw::{Config, Endpoint, Envelope, Mode, Peer};

use crate::deaths::Child;
use crate::world::{Fabric, World};

fn sent(count: Count) -> (u64, u64) {
    (count.messages, count.bytes)
}

#[test]
fn each_route_counts_its_own_messages_and_no_protocol_traffic() {
    let mut world = World::new(Fabric::Cards, 3);
    for (to, length) in [(0, 1), (1, 100_000), (1, 5), (2, 200_000)] {
        let peer = world.peer(0, to);
        let send = world.send(0, peer, 1, vec![0; length], Mode::Synchronous);
        world.receive(to, None, 1, length);
        world.finish(send);
    }
    let traffic = world.at(0).traffic();
    let counts = [traffic.loopback, traffic.card, traffic.shm].map(sent);
    assert_eq!(counts, [(1, 1), (2, 100_005), (1, 200_000)]);
    assert_eq!(world.at(1).traffic(), Traffic::default());
}

#[test]
fn the_collector_hears_of_killed_and_of_silent_ranks() {
    let mut collector = Collector::new().unwrap();
    let account = Some(collector.name().to_owned());
    let config = |rank| Config { node: 3, rank, account: account.clone(), ..Config::default() };
    let (child, address) = Child::with_endpoint(&config(Some(7)), |endpoint| {
        _ = endpoint.inject(Peer::SELF, Envelope::UNTAGGED, &[0; 10]).unwrap();
    });
    drop(child);
    drop(Endpoint::open(&config(None)).unwrap());

    let [killed, silent] = collector.reports().unwrap()[..] else { panic!("not two reports") };
    assert_eq!((killed.rank, killed.node, killed.process), (Some(7), 3, address.process()));
    assert_eq!(sent(killed.traffic.loopback), (1, 10));
    assert_eq!((silent.rank, silent.traffic), (None, Traffic::default()));
}

#[test]
fn a_collector_that_is_not_there_is_named() {
    let account = Some(format!("verve-account-of-nobody-{}", std::process::id()));
    let error = Endpoint::open(&Config { account, ..Config::default() }).unwrap_err();
    assert!(error.to_string().contains(Config::ACCOUNT), "{error}");
}
