//! Binding cards, and each thing that can be wrong before a job starts.

use crate::machine::User::{Owner, Root};
use crate::machine::*;

pub fn a_missing_iommu_is_explained() {
    let (cause, fix) = ("is behind no IOMMU", "intel_iommu=on");
    Root.is_refused("verve bind", cause, fix);
    assert_eq!(driver_of(CARDS[0]), None);
    Owner.is_refused(&node_command(CARDS[0], 0), cause, fix);
    Owner.is_refused("verve doctor", cause, fix);
}

pub fn binding_takes_root_and_gives_the_card_to_one_user() {
    let node = node_command(CARDS[0], 0);
    Owner.is_refused(&node, "bound to no driver", "sudo verve bind 0000:00:02.0");
    Owner.is_refused(&format!("verve bind {}", CARDS[0]), "Permission denied", "sudo");
    Root.succeeds(&format!("verve bind {}", CARDS[0]));
    Owner.is_refused(&node, "this user cannot open /dev/vfio/", "sudo verve bind");
    for card in CARDS {
        bind(card);
        assert_eq!(driver_of(card).unwrap(), "vfio-pci");
    }
}

pub fn an_unrelated_device_is_left_alone() {
    for verb in ["bind", "unbind"] {
        Root.is_refused(&format!("verve {verb} {UNRELATED}"), "neither a Verve card", "verve info");
        assert_eq!(driver_of(UNRELATED).unwrap(), "virtio-pci");
    }
}

pub fn a_shared_group_is_explained_and_the_fix_works() {
    let (cause, fix) =
        ("also holds 0000:00:05.1, which is bound to virtio-pci", "verve bind 0000:00:05.1");
    bind(LATER_CARD);
    Owner.is_refused(&node_command(LATER_CARD, 0), cause, fix);
    Owner.is_refused("verve doctor", cause, fix);
    bind(SIBLING);
}

pub fn an_unknown_version_is_explained() {
    Owner.is_refused(&node_command(LATER_CARD, 0), "has contract version 999", "same release");
}

pub fn a_card_that_reads_as_all_ones_is_explained() {
    bind(DEAD_CARD);
    Owner.is_refused(&node_command(DEAD_CARD, 0), "reads as all ones", "program the card");
    Owner.is_refused("verve doctor", "reads as all ones", "program the card");
}

pub fn unbinding_restores_the_earlier_driver() {
    for (device, earlier) in [(SIBLING, Some("virtio-pci")), (LATER_CARD, None), (DEAD_CARD, None)]
    {
        Root.succeeds(&format!("verve unbind {device}"));
        assert_eq!(driver_of(device).as_deref(), earlier);
        let folder = format!("/sys/bus/pci/devices/{device}");
        assert_eq!(
            std::fs::read_to_string(format!("{folder}/driver_override")).unwrap(),
            "(null)\n"
        );
    }
    // From here on the guest has only cards that work.
    for card in [LATER_CARD, DEAD_CARD] {
        std::fs::write(format!("/sys/bus/pci/devices/{card}/remove"), "1").unwrap();
    }
}

pub fn a_low_memlock_limit_is_explained() {
    let (cause, fix) = ("may lock only 64 KiB", "ulimit -l");
    let limited = |line: &str| format!("prlimit --memlock=65536 {line}");
    Owner.is_refused(&limited(&node_command(CARDS[0], 0)), cause, fix);
    Owner.is_refused(&limited("verve doctor"), cause, fix);
    let mut service = start_node(0);
    Owner.is_refused(&limited(&format!("traffic {}", SERVICES[0])), cause, fix);
    service.terminate();
}

pub fn a_job_without_services_is_explained() {
    Owner.is_refused("verve run --nic vfio --nodes 2 conformance", "runs 0", "start `verve node`");
    Owner.is_refused("verve run --nic vfio --nodes 3 conformance", "this machine has 2", "mpiexec");
}
