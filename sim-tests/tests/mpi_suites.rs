//! All of MPICH's `pt2pt` and `rma` tests and of mpi4py's on reference cards, and a sample of each
//! on RTL cards. docs/suites.md explains what is left out.

use libtest_mimic::{Arguments, Trial};
use sim_tests::mpi_suites::{self, MpichTest};
use sim_tests::{Fabric, Mpi};

/// These cancel sends, which MPICH cannot do over libfabric's `tcp` provider either.
const EXCLUDED: [&str; 4] =
    ["pt2pt/cancelrecv", "pt2pt/pscancel", "pt2pt/scancel", "pt2pt/scancel_unmatch"];

/// One test in so many runs on the RTL too.
const SAMPLE_STEP: usize = 8;

fn trial(name: String, run: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        run();
        Ok(())
    })
}

/// The fabrics for the test at `index` in its list.
fn fabrics(index: usize) -> &'static [Fabric] {
    if index.is_multiple_of(SAMPLE_STEP) {
        &[Fabric::Reference, Fabric::Rtl]
    } else {
        &[Fabric::Reference]
    }
}

fn mpich_trials() -> Vec<Trial> {
    let listed = MpichTest::all("testlist")
        .into_iter()
        .filter(|test| !EXCLUDED.contains(&test.program().as_str()));
    let listed = listed.enumerate().map(|(index, test)| (test, fabrics(index)));
    let generated =
        MpichTest::all("testlist.dtp").into_iter().map(|test| (test, &[Fabric::Reference][..]));
    let mut trials = Vec::new();
    for (test, fabrics) in listed.chain(generated) {
        for &fabric in fabrics {
            let test = test.clone();
            trials.push(trial(format!("mpich::{fabric:?}::{}", test.name()), move || {
                test.run(fabric)
            }));
        }
    }
    trials
}

fn mpi4py_trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for mpi in [Mpi::Mpich, Mpi::OpenMpi5] {
        for (index, module) in mpi_suites::mpi4py_modules().into_iter().enumerate() {
            for &fabric in fabrics(index) {
                let (name, module) =
                    (format!("mpi4py::{fabric:?}::{mpi:?}::{module}"), module.clone());
                trials.push(trial(name, move || mpi_suites::mpi4py(mpi, fabric, &module)));
            }
        }
    }
    trials
}

fn main() {
    let trials = mpich_trials().into_iter().chain(mpi4py_trials()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
