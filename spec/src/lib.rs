//! The contract between the Verve card and its host.
