//! A sample of libfabric's own tests. `make test-suites` runs them all.

use sim_tests::{Fabric, fabtests};

#[test]
fn the_unit_tests_pass() {
    fabtests::UNITS.iter().for_each(|test| fabtests::unit(test));
}

#[test]
fn a_sample_passes_on_reference_cards() {
    let stats: Vec<_> = (fabtests::SAMPLE.iter())
        .map(|test| fabtests::pair(Fabric::Reference, test).stats())
        .collect();
    assert!(stats.iter().any(|stats| stats.card_puts > 0), "{stats:?}");
    assert!(stats.iter().any(|stats| stats.card_gets > 0), "{stats:?}");
    assert!(stats.iter().any(|stats| stats.card_atomics > 0), "{stats:?}");
}
