//! Remote memory: the calls that open regions and that reach other contexts' regions.
//!
//! The calls that take a cookie only stage their request: [`Context::announce`] tells the card, and
//! [`Context::poll_sent`] reports the outcome. The memory that they name must stay pinned until then.

use verve_spec::remote::{Access, AtomicOp, AtomicSetup, Extent, REGIONS, RegionSetup, Target};
use verve_spec::rings::Source;

use super::regions::RegionKey;
use super::request::{Brief, INLINE_PUT_BYTES, Request, within_field};
use super::sender::{Purpose, Role};
use super::window::{Local, Mapped, Pinned};
use super::{Context, Destination, FlowId, Posted};
use crate::{Error, Pages, Result};

/// A place in a peer's region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// The region.
    pub key: RegionKey,
    /// The distance from its start, in bytes.
    pub offset: u64,
}

impl Remote {
    pub(super) fn access(self, bytes: u32) -> Access {
        let offset = within_field(self.offset);
        let RegionKey { region, generation } = self.key;
        let extent = Extent { remaining: bytes, ..Extent::default() };
        Access { target: Target { offset, region, generation }, extent }
    }
}

/// What peers may do with a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    /// Get, and read atomically.
    pub read: bool,
    /// Put, and with `read` change atomically.
    pub write: bool,
    /// Their operations advance [`Context::region_count`].
    pub counted: bool,
}

/// An atomic operation on one aligned word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    /// What to do.
    pub op: AtomicOp,
    /// The word's size: 4 or 8.
    pub bytes: u8,
    /// What to do it with.
    pub operand: u64,
    /// What [`AtomicOp::CompareSwap`] compares with.
    pub compare: u64,
    /// Where to store the word's old value.
    pub old: Option<Local>,
}

impl Context {
    /// The most data that [`Context::put_inline`] takes.
    pub const INLINE_PUT_BYTES: usize = INLINE_PUT_BYTES;

    /// Lets the card reach `pages` of this process until they are unpinned. Nothing is cached, so
    /// no mapping can go stale.
    pub fn pin(&mut self, pages: Pages) -> Result<Pinned> {
        self.window.pin(pages)
    }

    /// Takes back memory that no region and no unfinished request names.
    pub fn unpin(&mut self, pinned: Pinned) {
        self.window.unpin(pinned);
    }

    /// New memory that the card can reach, such as bounce buffers. It lasts as long as the context.
    pub fn allocate(&mut self, bytes: usize) -> Result<Mapped> {
        self.window.map(bytes)
    }

    /// How many more regions can be opened.
    pub fn free_regions(&self) -> usize {
        self.regions.available()
    }

    /// Opens `bytes` from `start` to peers. Give them the key once `cookie` has been reported.
    pub fn open_region(
        &mut self,
        start: Local,
        bytes: u64,
        rights: Rights,
        cookie: u64,
    ) -> Result<RegionKey> {
        let key = self.regions.take(rights.counted).ok_or(Error::NoFreeRegion(REGIONS))?;
        let Rights { read: readable, write: writable, counted } = rights;
        let setup = RegionSetup { bytes, readable, writable, counted };
        self.set_region(Remote { key, offset: start.offset() }, setup, Role::Whole { cookie });
        Ok(key)
    }

    /// Closes an open region. Once `cookie` has been reported, the card has finished with its memory.
    pub fn close_region(&mut self, key: RegionKey, cookie: u64) {
        let role = Role::Closing { cookie, region: key.region };
        self.set_region(Remote { key, offset: 0 }, RegionSetup::default(), role);
    }

    /// How many operations have finished on a counted region since it was opened. It wraps.
    pub fn region_count(&self, key: RegionKey) -> u32 {
        self.regions.count(key.region)
    }

    /// The flow to the regions of `destination`'s context, which may be this one. A full queue
    /// there does not hold it up.
    pub fn memory_flow(&mut self, destination: Destination) -> Result<FlowId> {
        self.flow_for(Destination { queue: 0, ..destination }, Purpose::Memory)
    }

    /// Writes `bytes` from `from` to `to`. The outcome is the local completion: `from` is free
    /// again, and a [flush](Context::flush) would find the data in place.
    ///
    /// The card gets about 3 MiB of a put at a time, and the rest as completions are taken.
    #[inline]
    pub fn put(
        &mut self,
        flow: FlowId,
        from: Local,
        to: Remote,
        bytes: u32,
        cookie: u64,
    ) -> Posted {
        match bytes {
            0 => self.put_inline(flow, &[], to, cookie),
            _ => self.sender.stage_put(flow, to.access(bytes), from.into(), cookie),
        }
    }

    /// Like [`Context::put`], for a little data that need not be pinned and is copied at once.
    ///
    /// # Panics
    /// If there is more than [`Context::INLINE_PUT_BYTES`].
    #[inline]
    pub fn put_inline(&mut self, flow: FlowId, data: &[u8], to: Remote, cookie: u64) -> Posted {
        self.stage_brief(flow, Brief::put_inline(to.access(data.len() as u32), data), cookie)
    }

    /// Reads `bytes` from `from` into `into`. The two cards finish it by themselves.
    #[inline]
    pub fn get(
        &mut self,
        flow: FlowId,
        from: Remote,
        into: Local,
        bytes: u32,
        cookie: u64,
    ) -> Posted {
        self.stage_brief(flow, Brief::get(from.access(bytes), into.into()), cookie)
    }

    /// Carries out an atomic on the word at `word`.
    pub fn atomic(&mut self, flow: FlowId, word: Remote, atomic: Atomic, cookie: u64) -> Posted {
        let Atomic { op, bytes, operand, compare, old } = atomic;
        let setup = AtomicSetup { op, fetch: old.is_some() };
        let old = old.map(Source::from).unwrap_or_default();
        self.stage_brief(
            flow,
            Brief::atomic(word.access(bytes.into()), setup, [operand, compare], old),
            cookie,
        )
    }

    /// The outcome is the remote completion of the flow's earlier puts: their data is in memory.
    pub fn flush(&mut self, flow: FlowId, cookie: u64) -> Posted {
        self.stage_brief(flow, Brief::get(Access::default(), Source::default()), cookie)
    }

    #[inline]
    fn stage_brief(&mut self, flow: FlowId, brief: Brief, cookie: u64) -> Posted {
        self.sender.stage(flow, Request::Brief(brief), cookie)
    }

    fn set_region(&mut self, place: Remote, setup: RegionSetup, role: Role) {
        let flow = self.sender.flow(self.destination(0), Purpose::Region(place.key.region));
        self.sender.defer(flow, Brief::set_region(place.access(0), setup), role);
        self.sender.catch_up(self.device().now());
    }
}
