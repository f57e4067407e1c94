//! The libfabric provider, by itself and under the benchmark that times it.

mod bench;
mod cases;
mod fabtests;
