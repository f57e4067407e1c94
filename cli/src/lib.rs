//! The verve command.
