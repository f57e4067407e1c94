//! The transport, as pure state machines that know nothing of time, memory or frames.
//!
//! The reference card runs them, and the model check in `tests/transport` explores them. A
//! [`Sender`] and a [`Receiver`] make one sequence space. `WINDOW` is a parameter only so that the
//! check can fill it.

mod lanes;
mod receiver;
mod sender;

pub use lanes::{Destination, Lanes};
pub use receiver::{Fate, Receiver};
pub use sender::Sender;

/// How far `later` is ahead of `earlier`, for numbers that wrap.
fn distance(later: u32, earlier: u32) -> i32 {
    later.wrapping_sub(earlier) as i32
}
