//! Unmodified MPI programs give the right results through Verve.

use sim_tests::{Fabric, Mpi, Run, Stats, applications};

fn suite(mpi: Mpi, run: Run) -> Stats {
    let run = run.arg(mpi.build("sim-tests/mpi/suite")).finish();
    let stats = run.assert_passed();
    assert!(run.stdout.contains(&format!("cases passed on {} ranks", stats.ranks)), "{run}");
    stats
}

/// Each of the suite's ranks sends its neighbour at least this much.
const RING_BYTES: u64 = 5_000_000;

fn suite_passes(mpi: Mpi, fabric: Fabric) {
    let stats = suite(mpi, Run::new(4, fabric));
    let crossings = if stats.nodes == 1 { 0 } else { stats.nodes };
    assert!(stats.nic_bytes >= crossings * RING_BYTES, "{stats:?}");
    assert!(stats.shm_bytes >= (stats.ranks - crossings) * RING_BYTES, "{stats:?}");
}

macro_rules! under {
    ($($module:ident: $mpi:expr),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn suite_passes_on_shared_memory() {
                suite_passes($mpi, Fabric::SharedMemory);
            }

            #[test]
            fn suite_passes_on_reference_cards() {
                suite_passes($mpi, Fabric::Reference);
            }

            #[test]
            fn suite_passes_on_rtl_cards() {
                suite_passes($mpi, Fabric::Rtl);
            }
        }
    )*};
}

under!(open_mpi_4: Mpi::OpenMpi4, open_mpi_5: Mpi::OpenMpi5, mpich: Mpi::Mpich);

#[test]
fn suite_passes_on_uneven_nodes_and_a_faulty_network() {
    let faults = "loss=0.01,dup=0.01,reorder=0.01,corrupt=0.01";
    let options = ["--nodes", "3", "--nic", "soft,rtl,soft", "--faults", faults, "--seed", "7"];
    let stats = suite(Mpi::Mpich, Run::new(5, Fabric::SharedMemory).args(options));
    let Stats { frames_lost, frames_duplicated, frames_reordered, frames_corrupted, .. } = stats;
    let counts = [frames_lost, frames_duplicated, frames_reordered, frames_corrupted];
    assert!(!counts.contains(&0) && stats.retransmits > 0, "{stats:?}");
}

#[test]
fn the_demo_draws_rows_on_both_nodes() {
    let run = Run::new(4, Fabric::Rtl).arg(Mpi::OpenMpi4.build("demo/mandelbrot.c")).finish();
    run.assert_passed();
    let (pictures, artists): (Vec<_>, Vec<_>) =
        run.stdout.lines().map(|row| row.split_at(60)).unzip();
    assert_eq!(artists[1..3], ["  rank 1, node 0", "  rank 2, node 1"]);
    assert!(pictures.iter().eq(pictures.iter().rev()) && pictures[11].contains("@@@"), "{run}");
}

#[test]
fn lammps_gives_the_same_energies_on_rtl_cards() {
    applications::lammps_melt(Fabric::Rtl);
}

#[test]
fn hpcc_succeeds_on_reference_cards() {
    applications::hpcc(Fabric::Reference);
}

#[test]
fn netpipe_finds_messages_intact_on_rtl_cards() {
    applications::netpipe_integrity(Fabric::Rtl, 256 << 10, &[]);
}
