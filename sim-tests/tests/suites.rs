//! Runs that take too long for `make test`.

use std::time::Duration;

use sim_tests::{Fabric, Run, applications, fabtests};

#[test]
fn hpcc_succeeds_on_rtl_cards() {
    applications::hpcc(Fabric::Rtl);
}

#[test]
fn netpipe_finds_large_messages_intact_on_rtl_cards() {
    for options in [&[][..], &["-a"], &["-S"], &["-z"]] {
        applications::netpipe_integrity(Fabric::Rtl, 8 << 20, options);
    }
}

#[test]
fn a_message_of_more_than_4_gib_arrives() {
    for fabric in [Fabric::SharedMemory, Fabric::Reference] {
        let run = Run::new(2, fabric).patience(Duration::from_secs(3600));
        let run = run.arg(env!("CARGO_BIN_EXE_conformance"));
        let stats = run.arg("a_message_of_more_than_4_gib_arrives").finish().assert_passed();
        assert!(stats.shm_bytes + stats.nic_bytes > 4 << 30, "{stats:?}");
    }
}

#[test]
fn fabtests_pass_on_shared_memory() {
    fabtests::PAIRS.iter().for_each(|test| _ = fabtests::pair(Fabric::SharedMemory, test));
}

#[test]
fn fabtests_pass_on_reference_cards() {
    fabtests::PAIRS.iter().for_each(|test| _ = fabtests::pair(Fabric::Reference, test));
}

#[test]
fn a_sample_of_fabtests_passes_on_rtl_cards() {
    fabtests::SAMPLE.iter().for_each(|test| _ = fabtests::pair(Fabric::Rtl, test));
}
