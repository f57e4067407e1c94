//! The sending process: its messages, and the driver's rule for lanes and repeats.

use verve_spec::rings::{Envelope, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Waiting,
    InFlight,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Flow {
    messages: Vec<Stage>,
    /// The key that the receiver had when the flow began.
    key: Option<u32>,
    lane: u8,
    refused: bool,
}

/// Names a message by its flow and its place there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId {
    pub flow: u8,
    pub place: u8,
}

/// Has one lane to lend, so that flows compete for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    flows: Vec<Flow>,
}

impl Host {
    pub fn new(flow_lengths: &[usize]) -> Self {
        let flow = |&length| Flow {
            messages: vec![Stage::Waiting; length],
            key: None,
            lane: 0,
            refused: false,
        };
        Self { flows: flow_lengths.iter().map(flow).collect() }
    }

    pub fn is_done(&self) -> bool {
        self.flows.iter().flat_map(|flow| &flow.messages).all(|&stage| stage == Stage::Ended)
    }

    /// The flow's next command, if the rule allows one now.
    pub fn post(&mut self, number: u8, key: u32) -> Option<(MessageId, Envelope)> {
        let lane_is_lent = self.flows.iter().any(|flow| flow.lane == 1);
        let flow = &mut self.flows[usize::from(number)];
        let place = flow.messages.iter().position(|&stage| stage == Stage::Waiting)?;
        let follows = flow.messages.contains(&Stage::InFlight);
        if follows && (flow.refused || flow.lane == 0) {
            return None;
        }
        if !follows {
            flow.lane = if lane_is_lent { 0 } else { 1 };
        }
        flow.messages[place] = Stage::InFlight;
        let key = *flow.key.get_or_insert(key);
        let envelope = Envelope { key, lane: flow.lane, follows, ..Envelope::default() };
        Some((MessageId { flow: number, place: place as u8 }, envelope))
    }

    pub fn complete(&mut self, id: MessageId, status: Status) {
        let flow = &mut self.flows[usize::from(id.flow)];
        let refused = status == Status::Refused;
        flow.messages[usize::from(id.place)] = if refused { Stage::Waiting } else { Stage::Ended };
        flow.refused |= refused;
        if !flow.messages.contains(&Stage::InFlight) {
            (flow.lane, flow.refused) = (0, false);
        }
    }

    /// The flows that have begun die with the node. The others belong to its next life.
    pub fn restart(&mut self) {
        for flow in self.flows.iter_mut().filter(|flow| flow.key.is_some()) {
            flow.messages.fill(Stage::Ended);
            (flow.lane, flow.refused) = (0, false);
        }
    }
}
