//! What a region's key tells the peers that use it.

use verve_driver::RegionKey;

use crate::raw::{Address, Key, matcher::mix};

/// | bits | meaning |
/// |---|---|
/// | 0 to 23 | the card's name for the region, or a serial number |
/// | 24 | whether the card has the region |
/// | 25 to 43 | the owner's descriptor for the memory, or zero |
/// | 44 to 63 | a check of the rest and of the owner, which catches mistakes and is no secret |
#[derive(Clone, Copy)]
pub(in crate::raw) struct KeyParts {
    pub(in crate::raw) on_card: Option<RegionKey>,
    pub(super) descriptor: Option<u32>,
}

const NAME: u64 = (1 << 24) - 1;
const ON_CARD: u64 = 1 << 24;
const DESCRIPTOR_SHIFT: u32 = 25;
const DESCRIPTOR_LIMIT: u32 = 1 << 19;
const CHECK: u64 = !0 << 44;

fn sealed(fields: u64, owner: &Address) -> Key {
    Key(fields | mix(fields ^ owner.key) & CHECK)
}

impl KeyParts {
    pub(super) fn key(self, serial: u32, owner: &Address) -> Key {
        let name = self.on_card.map_or(u64::from(serial) & NAME, |key| {
            ON_CARD | u64::from(key.generation) << 8 | u64::from(key.region)
        });
        let descriptor = self.descriptor.filter(|&number| number < DESCRIPTOR_LIMIT).unwrap_or(0);
        sealed(name | u64::from(descriptor) << DESCRIPTOR_SHIFT, owner)
    }

    /// `None` if `owner` cannot have made the key.
    pub(in crate::raw) fn of(key: Key, owner: &Address) -> Option<KeyParts> {
        let fields = key.0 & !CHECK;
        let name = RegionKey { region: fields as u8, generation: (fields >> 8) as u16 };
        (sealed(fields, owner) == key).then_some(KeyParts {
            on_card: (fields & ON_CARD != 0).then_some(name),
            descriptor: Some((fields >> DESCRIPTOR_SHIFT) as u32).filter(|&number| number != 0),
        })
    }
}
