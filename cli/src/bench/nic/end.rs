//! One of the library's endpoints, with the memory that its tagged messages use.

#![allow(unsafe_code)]

use std::ptr::slice_from_raw_parts_mut;

use anyhow::{Result, bail};
use verve::raw::{Config, Endpoint, Outcome, Rights};
use verve_driver::DmaMemory;

use super::testbed::Testbed;

/// The endpoint comes first, so that it is dropped before the memory that it was lent.
pub struct End {
    pub endpoint: Endpoint,
    pub buffer: DmaMemory,
    skew: usize,
    pub completed: usize,
}

impl End {
    pub fn open(
        testbed: &mut Testbed,
        config: &Config,
        node: usize,
        bytes: usize,
        skew: usize,
    ) -> Result<Self> {
        let endpoint = Endpoint::with_card(config, testbed.open(node)?)?;
        Ok(Self { endpoint, buffer: DmaMemory::new(bytes)?, skew, completed: 0 })
    }

    /// The `bytes` from `at` on, counted from where the transfers start.
    pub fn part(&self, at: usize, bytes: usize) -> *mut [u8] {
        assert!(self.skew + at + bytes <= self.buffer.size());
        slice_from_raw_parts_mut(self.buffer.address().wrapping_add(self.skew + at), bytes)
    }

    pub fn register(&mut self, bytes: usize) -> Result<()> {
        let rights = Rights { read: true, write: true, counted: false };
        // SAFETY: the buffer outlives the endpoint, and is only ever copied.
        unsafe { self.endpoint.open_region(self.part(0, bytes), rights) }?;
        Ok(())
    }

    pub fn progress(&mut self) -> Result<()> {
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
