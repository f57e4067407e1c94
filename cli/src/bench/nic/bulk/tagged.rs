//! Tagged messages, through the library's endpoints.

#![allow(unsafe_code)]

use std::ptr::slice_from_raw_parts_mut;

use anyhow::{Result, bail};
use verve::raw::{Config, Endpoint, Envelope, Mode, Outcome, Peer, Rights, Selector, Sent};

use verve_driver::DmaMemory;

use super::{Load, Stream};
use crate::bench::nic::testbed::Testbed;

/// The endpoint comes first, so that it is dropped before the memory that it was lent.
struct End {
    endpoint: Endpoint,
    buffer: DmaMemory,
    skew: usize,
    completed: usize,
}

impl End {
    fn open(testbed: &mut Testbed, node: usize, bytes: usize, skew: usize) -> Result<Self> {
        let endpoint = Endpoint::with_card(&Config::default(), testbed.open(node)?)?;
        Ok(Self { endpoint, buffer: DmaMemory::new(bytes)?, skew, completed: 0 })
    }

    /// The `bytes` from `at` on, counted from where the transfers start.
    fn part(&self, at: usize, bytes: usize) -> *mut [u8] {
        assert!(self.skew + at + bytes <= self.buffer.size());
        slice_from_raw_parts_mut(self.buffer.address().wrapping_add(self.skew + at), bytes)
    }

    fn register(&mut self, bytes: usize) -> Result<()> {
        let rights = Rights { read: true, write: true, counted: false };
        // SAFETY: the buffer outlives the endpoint, and is only ever copied.
        unsafe { self.endpoint.open_region(self.part(0, bytes), rights) }?;
        Ok(())
    }

    fn progress(&mut self) -> Result<()> {
        while self.endpoint.progress() {}
        while let Some(completion) = self.endpoint.next_completion() {
            match completion.outcome {
                Outcome::Sent | Outcome::Received(_) => self.completed += 1,
                other => bail!("a tagged message ended as {other:?}"),
            }
        }
        Ok(())
    }
}

pub struct TaggedStream {
    load: Load,
    sender: End,
    receiver: End,
    peer: Peer,
    expected: Vec<u8>,
    posted: usize,
}

impl TaggedStream {
    pub fn new(testbed: &mut Testbed, load: Load, [from, to]: [usize; 2]) -> Result<Self> {
        let [data, expected] = load.images(from as u64);
        let mut sender = End::open(testbed, from, data.len(), load.skews[0])?;
        let mut receiver = End::open(testbed, to, expected.len(), load.skews[1])?;
        sender.buffer.write(0, &data);
        if load.registered {
            sender.register(load.total())?;
            receiver.register(load.total())?;
        }
        let peer = sender.endpoint.add_peer(&receiver.endpoint.address())?;
        testbed.rest()?;
        Ok(Self { load, sender, receiver, peer, expected, posted: 0 })
    }

    fn post_next(&mut self) -> Result<()> {
        let (sender, receiver, tag) = (&mut self.sender, &mut self.receiver, self.posted as u64);
        let [bytes, room] = [&sender, &receiver]
            .map(|end| end.part(self.posted * self.load.bytes, self.load.bytes));
        // SAFETY: each buffer outlives its endpoint, and each part of it is lent once.
        let sent = unsafe {
            receiver.endpoint.receive(Selector::tagged(None, tag, 0), room, tag.into())?;
            sender.endpoint.send(
                self.peer,
                Envelope::tagged(tag),
                bytes,
                Mode::Standard,
                tag.into(),
            )?
        };
        sender.completed += usize::from(sent == Sent::Complete);
        self.posted += 1;
        Ok(())
    }
}

impl Stream for TaggedStream {
    fn advance(&mut self) -> Result<bool> {
        self.sender.progress()?;
        self.receiver.progress()?;
        while self.posted < self.load.transfers {
            self.post_next()?;
        }
        Ok(self.sender.completed.min(self.receiver.completed) == self.load.transfers)
    }

    fn is_intact(&self) -> bool {
        super::holds(&self.receiver.buffer, &self.expected)
    }
}
