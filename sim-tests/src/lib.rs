//! Whole-system tests of Verve.
