//! Under `--clock sim`, programs measure the simulated machine and not this one.

use sim_tests::{Fabric, Finished, Mpi, Run};

fn timed(mpi: Mpi, ranks: usize, fabric: Fabric) -> Finished {
    let program = mpi.build("sim-tests/mpi/timed.c");
    let run = Run::new(ranks, fabric).args(["--clock", "sim"]).arg(program).finish();
    run.assert_passed();
    run
}

fn microseconds(run: &Finished, name: &str) -> f64 {
    let figure = run.stdout.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    figure.unwrap_or_else(|| panic!("no {name}:\n{run}"))
}

#[test]
fn a_ping_pong_repeats_and_shows_the_cards_timing() {
    for mpi in Mpi::ALL {
        let [rtl, again, reference] = [Fabric::Rtl, Fabric::Rtl, Fabric::Reference]
            .map(|fabric| microseconds(&timed(mpi, 2, fabric), "median"));
        assert!((rtl - again).abs() < 0.05 * rtl, "{mpi:?}: {rtl} and {again}");
        // The doorbell, the switch and the slot's write take 0.5 µs each. The reference card's
        // writes take no time.
        assert!((1.5..2.5).contains(&rtl), "{mpi:?}: {rtl}");
        assert!((1.0..1.5).contains(&reference), "{mpi:?}: {reference}");
    }
}

#[test]
fn computation_counts_and_ranks_that_wait_outside_mpi_hold_up_nobody() {
    for mpi in [Mpi::OpenMpi4, Mpi::Mpich] {
        let computation = microseconds(&timed(mpi, 4, Fabric::Reference), "computation");
        assert!((50_000.0..75_000.0).contains(&computation), "{mpi:?}: {computation}");
    }
}

#[test]
fn native_programs_sleep_and_time_out_by_the_simulated_clock() {
    let suite = [env!("CARGO_BIN_EXE_conformance"), "a_queue_carries", "a_queue_hears"];
    let run = Run::new(2, Fabric::Reference).args(["--clock", "sim"]).args(suite).finish();
    // One case waits 50 ms for nothing. By the wall clock, that takes no cycles.
    assert!(run.assert_passed().cycles >= 12_500_000, "{run}");
}

#[test]
fn threads_that_spin_on_each_others_locks_do_not_run_the_clock_away() {
    let suite = Mpi::OpenMpi4.build("sim-tests/mpi/suite");
    let run = Run::new(4, Fabric::Reference).args(["--clock", "sim"]).arg(suite);
    run.arg("threads_exchange_messages_at_once").finish().assert_passed();
}
