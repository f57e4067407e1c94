//! How the card reaches this process's buffers: pinned for one use, or copied through a slot.
//!
//! No pin outlives the transfers and regions that use it, so none can go stale.

use std::ops::Range;

use slab::Slab;
use verve_driver::{Context, Local, Mapped, Pinned};

use crate::raw::{Result, protocol::COPY_LIMIT};
use crate::sys::span::Span;

const SLOTS: usize = 32;

struct Pin {
    pinned: Pinned,
    /// The address of its first byte.
    start: usize,
    writable: bool,
    users: usize,
}

/// A share in a pin.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct PinId(usize);

/// A bounce buffer of [`COPY_LIMIT`] bytes.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

pub(super) struct LocalMemory {
    pins: Slab<Pin>,
    /// The addresses of the caller's open regions, and their pins, which buffers inside them share.
    registered: Vec<(Range<usize>, PinId)>,
    slots: Mapped,
    free_slots: Vec<Slot>,
    scratch: Box<[u8]>,
}

impl LocalMemory {
    pub(super) fn new(context: &mut Context) -> Result<LocalMemory> {
        Ok(LocalMemory {
            pins: Slab::new(),
            registered: Vec::new(),
            slots: context.allocate(SLOTS * COPY_LIMIT)?,
            free_slots: (0..SLOTS).map(Slot).collect(),
            scratch: vec![0; COPY_LIMIT].into(),
        })
    }

    /// Shares the pin of a region that holds all of `bytes`.
    pub(super) fn share(&mut self, bytes: Span<'_>, writable: bool) -> Option<(PinId, Local)> {
        let start = bytes.start().addr();
        let &(_, id) = self.registered.iter().find(|(range, id)| {
            range.start <= start
                && start + bytes.len() <= range.end
                && self.pins[id.0].writable >= writable
        })?;
        let pin = &mut self.pins[id.0];
        pin.users += 1;
        Some((id, pin.pinned.at(start - pin.start)))
    }

    pub(super) fn pin(
        &mut self,
        context: &mut Context,
        bytes: Span<'_>,
        writable: bool,
    ) -> Option<(PinId, Local)> {
        let pinned = context.pin(bytes.pages(writable)?).ok()?;
        let (start, first) = (bytes.start().addr(), pinned.at(0));
        let pin = Pin { pinned, start, writable, users: 1 };
        Some((PinId(self.pins.insert(pin)), first))
    }

    /// Lets buffers inside `bytes`, which the pin was made for, share it until it is unregistered.
    pub(super) fn register(&mut self, id: PinId, bytes: Span<'_>) {
        let start = bytes.start().addr();
        self.registered.push((start..start + bytes.len(), id));
    }

    pub(super) fn unregister(&mut self, id: PinId) {
        self.registered.retain(|(_, registered)| *registered != id);
    }

    pub(super) fn unpin(&mut self, context: &mut Context, id: PinId) {
        self.pins[id.0].users -= 1;
        if self.pins[id.0].users == 0 {
            context.unpin(self.pins.remove(id.0).pinned);
        }
    }

    pub(super) fn take_slot(&mut self) -> Option<(Slot, Local)> {
        self.free_slots.pop().map(|slot| (slot, self.slots.at(slot.0 * COPY_LIMIT)))
    }

    pub(super) fn fill_slot(&mut self, slot: Slot, bytes: Span<'_>) {
        bytes.copy_to(&mut self.scratch);
        self.slots.memory.write(slot.0 * COPY_LIMIT, &self.scratch[..bytes.len()]);
    }

    /// Frees a slot, and lends its first `length` bytes.
    pub(super) fn empty_slot(&mut self, slot: Slot, length: usize) -> &[u8] {
        self.free_slots.push(slot);
        self.slots.memory.read(slot.0 * COPY_LIMIT, &mut self.scratch[..length]);
        &self.scratch[..length]
    }
}
