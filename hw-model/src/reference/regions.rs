//! A context's regions, and the verdict on an access to one.

use std::collections::BTreeMap;

use verve_spec::Layout;
use verve_spec::doorbell::RingSetup;
use verve_spec::remote::{
    ACCESS_BYTES, Access, AtomicOp, AtomicSetup, COUNT_BYTES, RegionSetup, SETUP_AT, Target,
};
use verve_spec::rings::{Status, word_at};
use verve_spec::wire::PacketKind;

use super::HostMemory;
use super::dma::{Dma, page_offset};

#[derive(Clone, Copy, Default)]
struct Region {
    /// Its offset in the window, and its generation.
    place: Target,
    setup: RegionSetup,
    count: u32,
}

/// Where an access may go ahead.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    /// In the window.
    pub offset: u64,
    pub counted: bool,
}

#[derive(Default)]
pub(super) struct Regions {
    pub counts: RingSetup,
    table: BTreeMap<u8, Region>,
}

impl Regions {
    /// Carries out the body of a `SetRegion`.
    pub fn set(&mut self, body: &[u8]) {
        let place = Access::from_body(body).target;
        let region = self.table.entry(place.region).or_default();
        (region.place, region.setup) = (place, RegionSetup::unpack(word_at(body, SETUP_AT)));
    }

    /// Checks the body of a put, a get or an atomic against its region.
    pub fn check(&self, kind: PacketKind, body: &[u8]) -> Result<Allowed, Status> {
        let Access { target, extent } = Access::from_body(body);
        let Region { place, setup, .. } =
            self.table.get(&target.region).copied().unwrap_or_default();
        if !(setup.readable || setup.writable) || place.generation != target.generation {
            return Err(Status::NoRegion);
        }
        let (offset, remaining) = (place.offset + target.offset, u64::from(extent.remaining));
        let (has_rights, is_sound) = match kind {
            PacketKind::Put => (setup.writable, (body.len() - ACCESS_BYTES) as u64 <= remaining),
            PacketKind::Atomic => {
                let only_reads = AtomicSetup::unpack(word_at(body, SETUP_AT)).op == AtomicOp::Read;
                let is_word = matches!(remaining, 4 | 8) && offset.is_multiple_of(remaining);
                (setup.readable && (only_reads || setup.writable), is_word)
            }
            _ => (setup.readable, true),
        };
        if !has_rights {
            Err(Status::NoRights)
        } else if target.offset + remaining > setup.bytes || !is_sound {
            Err(Status::OutOfRange)
        } else {
            Ok(Allowed { offset, counted: setup.counted })
        }
    }

    pub fn count(&mut self, region: u8, dma: &mut Dma<impl HostMemory>) {
        let count = &mut self.table.entry(region).or_default().count;
        *count = count.wrapping_add(1);
        let offset = page_offset(self.counts.page) + u64::from(region) * COUNT_BYTES as u64;
        dma.write(offset, &u64::from(*count).to_le_bytes());
    }
}
