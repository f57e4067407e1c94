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
        self.pass(envelope, destination != Destination::Nobody, || match destination {
            Destination::Nobody | Destination::Closed => Status::Refused,
            Destination::Open { capacity, .. } if usize::from(envelope.length) > capacity => {
                Status::TooLong
            }
            Destination::Open { full: true, .. } => Status::Refused,
            Destination::Open { full: false, .. } => Status::Accepted,
        })
    }

    /// Gives the next request on its lane a verdict. It is `otherwise`'s to give if the request has
    /// a receiver and follows no refused one.
    pub fn pass(
        &mut self,
        envelope: Envelope,
        has_receiver: bool,
        otherwise: impl FnOnce() -> Status,
    ) -> Status {
        let refused = &mut self.refused[usize::from(envelope.lane)];
        let verdict = if !has_receiver {
            Status::NoReceiver
        } else if envelope.follows && *refused {
            Status::Refused
        } else {
            otherwise()
        };
        *refused = verdict == Status::Refused;
        verdict
    }
}
