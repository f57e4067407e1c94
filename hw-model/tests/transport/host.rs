//! The sending process: its messages, under the driver's own rule for lanes and repeats.

use std::time::Duration;

use verve_driver::flow::{Flow, Lanes, Place};
use verve_spec::rings::{Envelope, Status};

/// Names a message by its flow and its place there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId {
    pub flow: u8,
    pub place: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Stream {
    flow: Flow<u8>,
    length: u8,
    admitted: u8,
    ended: u8,
    /// The key that the receiver had when the flow began.
    key: Option<u32>,
}

/// Has one lane to lend, so that flows compete for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    streams: Vec<Stream>,
    lanes: Lanes,
}

impl Host {
    pub fn new(flow_lengths: &[u8]) -> Self {
        let streams = flow_lengths.iter().map(|&length| Stream { length, ..Stream::default() });
        Self { streams: streams.collect(), lanes: Lanes::new(2) }
    }

    pub fn is_done(&self) -> bool {
        self.streams.iter().all(|stream| stream.ended == stream.length)
    }

    /// The flow's next command, if the rule allows one. Any pause is taken to be over.
    pub fn post(&mut self, flow: u8, key: u32) -> Option<(MessageId, Envelope)> {
        let stream = &mut self.streams[usize::from(flow)];
        let repeat = stream.flow.repeat(&mut self.lanes, Duration::MAX);
        let (Place { lane, follows }, place) = repeat.or_else(|| stream.admit(&mut self.lanes))?;
        let key = *stream.key.get_or_insert(key);
        Some((MessageId { flow, place }, Envelope { key, lane, follows, ..Envelope::default() }))
    }

    pub fn complete(&mut self, id: MessageId, status: Status) {
        let stream = &mut self.streams[usize::from(id.flow)];
        if status == Status::Refused {
            stream.flow.refused(id.place, &mut self.lanes, Duration::ZERO);
        } else {
            stream.flow.finished(&mut self.lanes);
            stream.ended += 1;
        }
    }

    /// The flows that have begun die with the node. The others belong to its next life.
    pub fn restart(&mut self) {
        let unbegun = |stream: &Stream| if stream.admitted == 0 { stream.length } else { 0 };
        *self = Self::new(&self.streams.iter().map(unbegun).collect::<Vec<_>>());
    }
}

impl Stream {
    fn admit(&mut self, lanes: &mut Lanes) -> Option<(Place, u8)> {
        let number = (self.admitted < self.length).then_some(self.admitted)?;
        let place = self.flow.admit(lanes)?;
        self.admitted += 1;
        Some((place, number))
    }
}
