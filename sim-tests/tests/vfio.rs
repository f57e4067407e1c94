//! Boots guests whose PCI devices are simulated cards, and runs `src/bin/guest` in them.

use std::path::Path;
use std::process::Command;
use std::thread;

use serde_json::json;
use sim_tests::applications::{energies, melt_alone};
use sim_tests::{Talker, built};
use tempfile::TempDir;
use verve_driver::sim::Simulator;
use verve_driver::sim::protocol::{Reply, Request};
use verve_driver::socket::Listener;
use verve_model::VirtualSlot;
use verve_spec::Layout;
use verve_spec::control::{Identity, MAGIC};

/// A guest that is being put together.
struct Guest {
    sockets: TempDir,
    devices: Vec<String>,
}

impl Guest {
    fn new(devices: &[&str]) -> Self {
        let devices = devices.iter().map(|&device| device.into()).collect();
        Self { sockets: tempfile::tempdir_in("/tmp").unwrap(), devices }
    }

    /// Adds a device at `slot`, and returns the socket at which it must be served.
    fn plug(&mut self, slot: &str) -> String {
        let path = self.sockets.path().join(slot).display().to_string();
        let device = json!({
            "driver": "vfio-user-pci", "addr": slot, "multifunction": true,
            "socket": { "type": "unix", "path": path }, "x-msg-timeout": 600_000,
        });
        self.devices.push(device.to_string());
        path
    }

    fn plug_rtl_cards(&mut self, slots: &[&str]) -> Talker {
        let sockets: Vec<_> = slots.iter().map(|slot| self.plug(slot)).collect();
        let mut server = Talker::start(Command::new(built("verve")).arg("vfio-user").args(sockets));
        assert_eq!(server.hear(), "verve: the cards are ready");
        server
    }

    /// Adds a card of which every register reads as `word`.
    fn plug_faulty_card(&mut self, slot: &str, word: u32) {
        let path = self.plug(slot);
        let simulator = format!("{path}.simulator");
        let listener = Listener::bind(&simulator).unwrap();
        thread::spawn(move || {
            let socket = listener.accept().unwrap();
            while let Ok((request, _)) = socket.receive::<Request>() {
                if !matches!(request, Request::Write { .. }) {
                    socket.send(&Reply::Ok(word), &[]).unwrap();
                }
            }
        });
        let card = Simulator::connect(&simulator, 0).unwrap();
        let slot = VirtualSlot::bind(path.as_ref(), card).unwrap();
        thread::spawn(|| slot.serve());
    }

    fn run(&self, command: &str) {
        let mut boot =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/guest/boot"));
        boot.arg(built("")).arg(command).args(self.devices.iter().flat_map(|it| ["-device", it]));
        assert!(boot.status().unwrap().success(), "the guest failed, as its console shows above");
    }
}

#[test]
fn jobs_run_through_vfio_pci_and_no_dma_misses_its_mapping() {
    let mut guest = Guest::new(&["intel-iommu,intremap=on,caching-mode=on"]);
    let mut server = guest.plug_rtl_cards(&["2.0", "3.0"]);
    guest.plug_faulty_card("5.0", Identity { magic: MAGIC, version: 999 }.pack());
    guest.plug_faulty_card("6.0", u32::MAX);
    guest.devices.extend(["5.1", "7.0"].map(|slot| format!("virtio-rng-pci,addr={slot}")));
    guest.run(&format!("guest '{}'", energies(&melt_alone())[..2].concat()));

    server.terminate();
    let account = server.hear();
    println!("{account}");
    assert!(account.ends_with(", 0 accesses blocked by an IOMMU"));
}

#[test]
fn a_guest_without_an_iommu_is_told_so() {
    let mut guest = Guest::new(&[]);
    let _server = guest.plug_rtl_cards(&["2.0"]);
    guest.run("guest --no-iommu");
}
