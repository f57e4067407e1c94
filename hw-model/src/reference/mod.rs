//! The reference card: `docs/card.md` in plain Rust.

pub mod transport;
