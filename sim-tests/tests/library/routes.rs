//! The whole conformance suite, on every route.

use sim_tests::{Fabric, Run, Stats};

use crate::{SUITE, assert_conforms, nodes};

const FAULTS: [&str; 2] = ["--faults", "loss=0.01,dup=0.01,reorder=0.01,corrupt=0.01"];

fn conform(ranks: usize, fabric: Fabric, options: &[&str]) -> Stats {
    let run = Run::new(ranks, fabric).args(options).arg(SUITE).finish();
    let stats = run.assert_passed();
    // The suite checks that traffic takes the route that these nodes imply.
    let nodes = nodes(&assert_conforms(&run.stdout, &[]));
    assert_eq!(nodes[0] == nodes[ranks / 2], fabric == Fabric::SharedMemory);
    let on_cards = [stats.card_puts, stats.card_gets, stats.card_atomics].map(|count| count > 100);
    assert_eq!(on_cards, [fabric != Fabric::SharedMemory; 3], "{stats:?}");
    stats
}

fn conform_under_faults(ranks: usize, fabric: Fabric) {
    let stats = conform(ranks, fabric, &FAULTS);
    let Stats { frames_lost, frames_duplicated, frames_reordered, frames_corrupted, .. } = stats;
    let counts = [frames_lost, frames_duplicated, frames_reordered, frames_corrupted];
    assert!(counts.iter().all(|&count| count > 100) && stats.retransmits > 100, "{stats:?}");
}

#[test]
fn shared_memory_conforms() {
    conform(6, Fabric::SharedMemory, &[]);
}

#[test]
fn reference_cards_conform() {
    conform(4, Fabric::Reference, &[]);
}

#[test]
fn rtl_cards_conform() {
    conform(4, Fabric::Rtl, &[]);
}

#[test]
fn a_mixed_pair_conforms() {
    conform(2, Fabric::Mixed, &[]);
}

#[test]
fn reference_cards_conform_under_faults() {
    conform_under_faults(4, Fabric::Reference);
}

#[test]
fn rtl_cards_conform_under_faults() {
    conform_under_faults(2, Fabric::Rtl);
}

#[test]
fn memory_that_cannot_be_pinned_is_bounced() {
    // A region that cannot be pinned does need its owner.
    let filters = ["--skip", "needs_nothing_of_its_owner"];
    let run = Run::new(2, Fabric::Reference).args(["--memlock", "64K", SUITE]);
    let run = run.args(filters).finish();
    let stats = run.assert_passed();
    assert_conforms(&run.stdout, &filters);
    assert!(stats.bounced_bytes > stats.nic_bytes / 2, "{stats:?}");
}

#[test]
fn cross_process_copy_may_be_denied_from_the_first_message() {
    let run = Run::new(2, Fabric::SharedMemory).args([SUITE, "denied"]).finish();
    run.assert_passed();
    assert_conforms(&run.stdout, &["denied"]);
}
