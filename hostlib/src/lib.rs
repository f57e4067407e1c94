//! Messages between the processes of a parallel job, through shared memory and the Verve card.

pub mod account;
pub mod capability;
pub mod pmi;
pub mod raw;
mod scan;
mod sys;

pub use capability::{Capability, Location, Vpid};
