//! What the whole-system tests share: running the real `verve`, and building MPI programs for it.

pub mod applications;
pub mod fabtests;
mod mpi;
pub mod mpi_suites;
mod run;
mod talker;

pub use mpi::Mpi;
pub use run::{Fabric, Finished, Run, Running, Stats, built, wait_until};
pub use talker::{Talker, Traffic};
