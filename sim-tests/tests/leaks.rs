//! The simulator and the node service run in this process, which is alone here so that its
//! descriptors and memory mappings can be counted.

use std::os::fd::AsFd;
use std::process::Command;
use std::{fs, io, process, thread};

use sim_tests::{Traffic, wait_until};
use verve_driver::sim::Simulator;
use verve_driver::{Card, CardConfig, NodeService, NodeStatus};
use verve_model::{CardKind, Cluster, Server};
use verve_spec::control::Counter;
use verve_spec::limits::FIRST_USER_CONTEXT;

const ROUNDS: u64 = 200;

#[derive(Debug, PartialEq)]
struct Holdings {
    iommu_mappings: usize,
    memory_mappings: usize,
    descriptors: usize,
}

#[test]
fn two_hundred_closes_and_kills_leak_no_context_mapping_or_descriptor() {
    let [simulator, service] =
        ["simulator", "node"].map(|it| format!("@verve-leaks-{}-{it}", process::id()));
    let server = Server::bind(Cluster::new(&[CardKind::Rtl], 4), &simulator).unwrap();
    let monitor = server.monitor();
    let (stopped, _stop) = io::pipe().unwrap();
    thread::spawn(move || server.serve(stopped.as_fd()).unwrap());
    let device = Simulator::connect(&simulator, 0).unwrap();
    let card = Card::bring_up(device.into(), CardConfig::simulated(0, 1)).unwrap();
    let _service = NodeService::bind(card, &service).unwrap().spawn().unwrap();

    let round = |kill: bool| {
        let mut traffic = Traffic::start(Command::new(env!("CARGO_BIN_EXE_traffic")), &service);
        assert_eq!(traffic.context(), FIRST_USER_CONTEXT);
        traffic.send_to(&traffic.address.clone());
        traffic.expect_more();
        if !kill {
            traffic.process.finish();
        }
        drop(traffic);
        let is_free = || NodeStatus::of(&service).unwrap().contexts.is_empty();
        wait_until("the context was free", || is_free().then_some(()));
    };
    let holdings = || Holdings {
        iommu_mappings: monitor.figures().mappings,
        memory_mappings: fs::read_to_string("/proc/self/maps")
            .unwrap()
            .matches("verve-dma")
            .count(),
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
    };

    // The simulator keeps the eventfd to which the context's vector was last routed.
    let fresh = holdings();
    let expected = Holdings { descriptors: fresh.descriptors + 1, ..fresh };
    (0..ROUNDS).for_each(|number| round(number % 2 == 1));
    // The threads that served the last round close their ends a moment after it.
    let settled = (0..500).any(|_| {
        thread::sleep(std::time::Duration::from_millis(20));
        holdings() == expected
    });
    assert!(settled, "{:?} is not {expected:?}", holdings());

    assert!(NodeStatus::of(&service).unwrap().counter(Counter::MessagesDelivered) >= 20 * ROUNDS);
    assert_eq!(monitor.figures().blocked_accesses, 0);
}
