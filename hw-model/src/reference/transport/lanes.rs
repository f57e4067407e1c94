//! The verdict on a message, and the lane rule that keeps a flow in order across a refusal.

use verve_spec::limits::LANES;
use verve_spec::rings::{Envelope, Status};

/// What an envelope points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A context that is off or has another key.
    Nobody,
    /// A closed queue.
    Closed,
    /// An open queue.
    Open {
        /// The longest payload that a slot holds.
        capacity: usize,
        /// No slot is free.
        full: bool,
    },
}

/// The lanes from one sending context: for each, whether its last message was refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lanes {
    refused: [bool; LANES],
}

impl Lanes {
    /// Gives the next message on its lane a verdict.
    pub fn judge(&mut self, envelope: Envelope, destination: Destination) -> Status {
        let refused = &mut self.refused[usize::from(envelope.lane)];
        let verdict = match destination {
            Destination::Nobody => Status::NoReceiver,
            _ if envelope.follows && *refused => Status::Refused,
            Destination::Closed => Status::Refused,
            Destination::Open { capacity, .. } if usize::from(envelope.length) > capacity => {
                Status::TooLong
            }
            Destination::Open { full: true, .. } => Status::Refused,
            Destination::Open { full: false, .. } => Status::Accepted,
        };
        *refused = verdict == Status::Refused;
        verdict
    }
}
