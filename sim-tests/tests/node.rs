//! The node service on simulated RTL cards, and what `verve node` makes of its input.

use std::io::PipeWriter;
use std::os::fd::AsFd;
use std::process::Command;
use std::{fs, io, thread};

use sim_tests::{Traffic, built, wait_until};
use tempfile::TempDir;
use verve_driver::sim::Simulator;
use verve_driver::{Card, CardConfig, NodeService, NodeStatus, ServiceThread};
use verve_model::{CardKind, Cluster, Server};

/// Cards on one switch, which know each other's IP addresses and no MAC address.
struct Network {
    folder: TempDir,
    fabric: &'static str,
    _stop: PipeWriter,
}

impl Network {
    fn new(fabric: &'static str) -> Self {
        let (stopped, _stop) = io::pipe().unwrap();
        let network = Self { folder: tempfile::tempdir_in("/tmp").unwrap(), fabric, _stop };
        let cluster = Cluster::new(&vec![CardKind::Rtl; fabric.lines().count()], 1);
        let server = Server::bind(cluster, &network.socket("simulator")).unwrap();
        thread::spawn(move || server.serve(stopped.as_fd()).unwrap());
        network
    }

    fn socket(&self, name: impl ToString) -> String {
        self.folder.path().join(name.to_string()).display().to_string()
    }

    fn start_node(&self, node: u16, gateway: Option<&str>) -> ServiceThread {
        let device = Simulator::connect(&self.socket("simulator"), node).unwrap();
        let config = CardConfig::unresolved(node, &self.fabric.parse().unwrap());
        let card = Card::bring_up(device.into(), config).unwrap();
        let service = NodeService::bind(card, &self.socket(node)).unwrap();
        service.with_arp(gateway.map(|it| it.parse().unwrap())).unwrap().spawn().unwrap()
    }

    fn start_traffic(&self, node: u16) -> Traffic {
        Traffic::start(Command::new(built("traffic")), &self.socket(node))
    }

    fn wait_for_unresolved(&self, node: u16, nodes: &[u16]) {
        let unresolved = || NodeStatus::of(&self.socket(node)).unwrap().first_unresolved;
        wait_until(format!("only {nodes:?} were unresolved"), || {
            (unresolved() == nodes).then_some(())
        });
    }

    fn info(&self, node: u16) -> String {
        let mut info = Command::new(built("verve"));
        let done = info.args(["info", "--service", &self.socket(node)]).output().unwrap();
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    }
}

#[test]
fn nodes_that_start_at_different_times_find_each_other_by_arp() {
    let network = Network::new("192.0.2.1\n192.0.2.2\n192.0.2.3");
    let _first = network.start_node(0, None);
    assert!(network.info(0).contains("stuck: no answer to ARP for node 1, 2\n"));
    let _last = network.start_node(2, None);
    network.wait_for_unresolved(0, &[1]);
    network.wait_for_unresolved(2, &[1]);
    network.start_traffic(0).exchange_with(&mut network.start_traffic(2));
}

#[test]
fn a_node_in_another_subnet_is_resolved_by_the_gateways_answer() {
    let network = Network::new("192.0.2.1\n198.51.100.1\n192.0.2.254");
    let _near = network.start_node(0, Some("192.0.2.254/24"));
    network.wait_for_unresolved(0, &[1, 2]);
    let _in_the_routers_place = network.start_node(2, None);
    network.wait_for_unresolved(0, &[]);
}

#[test]
fn info_names_the_queue_that_is_stuck_and_its_process() {
    let network = Network::new("192.0.2.1");
    let _service = network.start_node(0, None);
    let [mut sender, mut reader] = [0, 0].map(|node| network.start_traffic(node));
    sender.send_to(&reader.address);
    reader.expect_more();
    let info = network.info(0);
    assert!(info.contains(&format!("context 3: process {},", reader.process.id())), "{info}");

    reader.order("pause");
    let stuck = "stuck: queue 0 of context 3 is full";
    let info = wait_until(stuck, || Some(network.info(0)).filter(|info| info.contains(stuck)));
    assert!(info.contains("queue 0: 512 of 512 slots"), "{info}");
}

/// Each of these fails before `verve node` looks for a card.
#[test]
fn a_bad_fabric_file_or_option_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let two = "10.0.0.1\n10.0.0.2\n";
    for (file, options, error) in [
        (
            "10.0.0.1\r\n\r\n10.0.0.1\r\n",
            "--node 0",
            "`nodes`: line 3: 10.0.0.1 is already on line 1",
        ),
        (
            "# rack\n10.0.0.1\n10.0.0\n",
            "--node 0",
            "`nodes`: line 3: `10.0.0` is not an IPv4 address",
        ),
        (&"#".repeat(2 << 20), "--node 0", "larger than 1 MiB"),
        (two, "--node 2", "node 2 is not in a fabric of 2 nodes"),
        (two, "--node 0 --gateway 10.0.1.254/24", "is not in its gateway's subnet"),
        (two, "--node 0 --gateway 10.0.0.254", "as in 10.0.0.254/24"),
    ] {
        fs::write(folder.path().join("nodes"), file).unwrap();
        let mut node = Command::new(built("verve"));
        node.current_dir(&folder).args(["node", "--card", "none", "--fabric", "nodes"]);
        let done = node.args(options.split(' ')).output().unwrap();
        let errors = String::from_utf8(done.stderr).unwrap();
        assert!(!done.status.success() && errors.contains(error), "{errors}");
    }
}
