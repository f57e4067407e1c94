//! Runs that take too long for `make test`.

use sim_tests::{Fabric, applications};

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
