//! Keeps a flow's messages in order across refusals.
//!
//! This is the sender's half of the lane rule in `docs/card.md`. It does no I/O, and takes the time
//! as an argument, so that the transport's model check can run it.

use std::collections::VecDeque;
use std::time::Duration;

use verve_spec::limits::LANES;

const FIRST_PAUSE: Duration = Duration::from_micros(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(8);

/// The lane that is never lent. Nothing on it follows anything.
const COMMON_LANE: u8 = 0;

/// The free lanes from one context to one node, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lanes(u8);

impl Lanes {
    /// The first `count` lanes, all free.
    pub fn new(count: usize) -> Self {
        Self((((1u16 << count) - 1) as u8) & !(1 << COMMON_LANE))
    }

    fn borrow(&mut self) -> u8 {
        if self.0 == 0 {
            return COMMON_LANE;
        }
        let lane = self.0.trailing_zeros() as u8;
        self.0 &= !(1 << lane);
        lane
    }

    fn give_back(&mut self, lane: u8) {
        if lane != COMMON_LANE {
            self.0 |= 1 << lane;
        }
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self::new(LANES)
    }
}

/// A message's place in its flow, as its envelope must give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The lane to travel on.
    pub lane: u8,
    /// Whether an earlier message of the flow is in flight.
    pub follows: bool,
}

impl Place {
    /// For a message that belongs to no flow.
    pub const ALONE: Self = Self { lane: COMMON_LANE, follows: false };
}

/// The sending side of one flow. `M` is what it takes to send a message again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flow<M> {
    in_flight: u16,
    /// How many may be in flight. It restarts at one after a refusal, so that a full queue is
    /// probed with a single message, and grows with each that gets through.
    allowance: u16,
    lane: u8,
    /// The messages to repeat, in their first order.
    backlog: VecDeque<M>,
    /// How many of them have come back while others are still in flight.
    returned: usize,
    pause: Duration,
    resume_at: Duration,
}

impl<M> Default for Flow<M> {
    fn default() -> Self {
        Self {
            in_flight: 0,
            allowance: u16::MAX,
            lane: COMMON_LANE,
            backlog: VecDeque::new(),
            returned: 0,
            pause: FIRST_PAUSE,
            resume_at: Duration::ZERO,
        }
    }
}

impl<M> Flow<M> {
    /// Admits a new message, unless it has to wait for earlier ones.
    #[inline]
    pub fn admit(&mut self, lanes: &mut Lanes) -> Option<Place> {
        self.is_open().then(|| self.issue(lanes))
    }

    /// Whether a new message would be admitted.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.backlog.is_empty() && self.has_room()
    }

    /// Takes a new message into the backlog, to go out with the repeats.
    pub fn defer(&mut self, message: M) {
        self.backlog.push_back(message);
    }

    /// Whether any message waits to be repeated.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// The next message to repeat and its time, unless it waits for a completion.
    pub fn next_repeat(&self) -> Option<(&M, Duration)> {
        self.backlog.front().filter(|_| self.has_room()).map(|message| (message, self.resume_at))
    }

    /// Admits the next message to repeat, if its time has come.
    pub fn repeat(&mut self, lanes: &mut Lanes, now: Duration) -> Option<(Place, M)> {
        self.next_repeat().filter(|&(_, due)| due <= now)?;
        let message = self.backlog.pop_front()?;
        Some((self.issue(lanes), message))
    }

    /// A message in flight has ended for good, accepted or failed.
    #[inline]
    pub fn finished(&mut self, lanes: &mut Lanes) {
        self.allowance = self.allowance.saturating_add(1);
        self.pause = FIRST_PAUSE;
        self.landed(lanes);
    }

    /// The oldest message in flight was refused.
    pub fn refused(&mut self, message: M, lanes: &mut Lanes, now: Duration) {
        if self.returned == 0 {
            self.allowance = 1;
            self.resume_at = now + self.pause;
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        }
        self.backlog.insert(self.returned, message);
        self.returned += 1;
        self.landed(lanes);
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.in_flight == 0
            || (self.lane != COMMON_LANE && self.returned == 0 && self.in_flight < self.allowance)
    }

    #[inline]
    fn issue(&mut self, lanes: &mut Lanes) -> Place {
        let follows = self.in_flight > 0;
        if !follows {
            self.lane = lanes.borrow();
        }
        self.in_flight += 1;
        Place { lane: self.lane, follows }
    }

    #[inline]
    fn landed(&mut self, lanes: &mut Lanes) {
        self.in_flight -= 1;
        if self.in_flight == 0 {
            lanes.give_back(self.lane);
            self.returned = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: Duration = Duration::from_secs(1);

    #[test]
    fn refused_messages_repeat_in_order_before_new_ones() {
        let (mut flow, mut lanes) = (Flow::default(), Lanes::default());
        let follows: Vec<_> = (0..3).map(|_| flow.admit(&mut lanes).unwrap().follows).collect();
        assert_eq!(follows, [false, true, true]);

        flow.refused('a', &mut lanes, Duration::ZERO);
        flow.refused('b', &mut lanes, Duration::ZERO);
        assert_eq!(flow.repeat(&mut lanes, LATER), None, "c is still in flight");
        flow.refused('c', &mut lanes, Duration::ZERO);
        assert_eq!(flow.repeat(&mut lanes, Duration::ZERO), None, "the pause has not passed");
        assert_eq!(flow.admit(&mut lanes), None);

        assert_eq!(flow.repeat(&mut lanes, LATER), Some((Place { lane: 1, follows: false }, 'a')));
        assert_eq!(flow.repeat(&mut lanes, LATER), None, "one message probes the queue");
        flow.refused('a', &mut lanes, Duration::ZERO);
        assert_eq!(flow.repeat(&mut lanes, LATER).unwrap().1, 'a');
        flow.finished(&mut lanes);
        assert_eq!(flow.repeat(&mut lanes, LATER), Some((Place { lane: 1, follows: false }, 'b')));
        assert_eq!(flow.repeat(&mut lanes, LATER), Some((Place { lane: 1, follows: true }, 'c')));
    }

    #[test]
    fn flow_without_a_lane_sends_one_message_at_a_time() {
        let mut lanes = Lanes::default();
        let mut flows = vec![Flow::<()>::default(); LANES];
        let taken: Vec<_> =
            flows.iter_mut().map(|flow| flow.admit(&mut lanes).unwrap().lane).collect();
        assert_eq!(taken, [1, 2, 3, 4, 5, 6, 7, COMMON_LANE]);
        assert_eq!(flows[7].admit(&mut lanes), None);

        flows[2].finished(&mut lanes);
        flows[7].finished(&mut lanes);
        assert_eq!(flows[7].admit(&mut lanes), Some(Place { lane: 3, follows: false }));
    }
}
