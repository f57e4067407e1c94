//! Verve cards without hardware.

pub mod reference;
