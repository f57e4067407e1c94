//! The cards match and move an unmodified MPI program's messages while it makes no call.

use sim_tests::{Fabric, Mpi, Run, Stats};

fn under_each_mpi(ranks: usize, case: &str, holds: impl Fn(&Stats) -> bool) {
    for mpi in Mpi::ALL {
        println!("under {mpi:?}");
        let run = Run::new(ranks, Fabric::Rtl).arg(mpi.build("sim-tests/mpi/overlap.c"));
        let stats = run.arg(case).finish().assert_passed();
        assert!(holds(&stats), "{stats:?}");
    }
}

#[test]
fn large_messages_arrive_without_a_call_whichever_side_posted_first() {
    under_each_mpi(2, "exchange", |stats| stats.card_fetches >= 1);
}

#[test]
fn they_do_so_behind_an_any_source_receive_and_a_small_one() {
    under_each_mpi(4, "behind", |stats| stats.card_fetches >= 2);
}

#[test]
fn a_thousand_receives_sit_on_the_card_at_once() {
    under_each_mpi(2, "many", |stats| (stats.card_receives, stats.card_matches) == (1000, 1000));
}
