//! Messages between the processes of a parallel job, through shared memory and the Verve card.

pub mod capability;
pub mod pmi;
mod scan;

pub use capability::{Capability, Location, Vpid};
