//! Verve cards without hardware.
