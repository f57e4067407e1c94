//! The libfabric provider of Verve.
