//! The numbers, generations and counts of a context's regions.

use std::collections::VecDeque;

use verve_spec::doorbell::{REGION_COUNTS, RingSetup};
use verve_spec::remote::{COUNT_BYTES, REGIONS};

use super::window::{Doorbell, Mapped, Window};
use crate::Result;

/// Names one opening of a region, to the context's peers as well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionKey {
    /// Its number in its context.
    pub region: u8,
    /// Tells this opening from others.
    pub generation: u16,
}

pub struct Regions {
    counts: Mapped,
    /// Each with the generation that it had last. The longest free goes first, so that a key comes
    /// round again as late as it can.
    free: VecDeque<RegionKey>,
    /// By region: its generation, and the card's count when it was opened.
    opened: Vec<(u16, u32)>,
    /// The sum of all counts when it was last looked at. None until a counted region is opened.
    seen: Option<u32>,
}

impl Regions {
    pub fn open(window: &mut Window, doorbell: &Doorbell) -> Result<Self> {
        let counts = window.map(REGIONS * COUNT_BYTES)?;
        doorbell.set(REGION_COUNTS, RingSetup { page: counts.page(0), entries_log2: 0 });
        let free = (0..REGIONS).map(|region| RegionKey { region: region as u8, generation: 0 });
        Ok(Self { counts, free: free.collect(), opened: vec![(0, 0); REGIONS], seen: None })
    }

    pub fn available(&self) -> usize {
        self.free.len()
    }

    pub fn take(&mut self, counted: bool) -> Option<RegionKey> {
        let RegionKey { region, generation } = self.free.pop_front()?;
        let generation = generation.wrapping_add(1);
        self.opened[usize::from(region)] = (generation, self.total(region.into()));
        self.seen = self.seen.or(counted.then_some(0));
        Some(RegionKey { region, generation })
    }

    pub fn give_back(&mut self, region: u8) {
        self.free.push_back(RegionKey { region, generation: self.opened[usize::from(region)].0 });
    }

    pub fn count(&self, region: u8) -> u32 {
        self.total(region.into()).wrapping_sub(self.opened[usize::from(region)].1)
    }

    /// Looks at every count. Returns whether that showed anything new.
    pub fn look(&mut self) -> bool {
        let sum = |_| (0..REGIONS).map(|region| self.total(region)).fold(0, u32::wrapping_add);
        let now = self.seen.map(sum);
        std::mem::replace(&mut self.seen, now) != now
    }

    /// How many events the counts stood for at the last look.
    pub fn seen(&self) -> u32 {
        self.seen.unwrap_or(0)
    }

    fn total(&self, region: usize) -> u32 {
        self.counts.memory.read_mark(region * COUNT_BYTES) as u32
    }
}
