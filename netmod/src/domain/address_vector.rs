//! Address vectors. Maps and tables are the same: a name is an index, the lowest that was free.

use std::collections::{BTreeSet, HashMap};

use verve::raw::Address;

use crate::{
    error::{Errno, Result},
    sys::*,
};

#[derive(Default)]
pub struct AddressVector {
    slots: Vec<Option<Slot>>,
    names: HashMap<Address, usize>,
    free: BTreeSet<usize>,
}

struct Slot {
    address: Address,
    insertions: usize,
}

impl AddressVector {
    /// An address that is inserted again keeps its name until it has been removed as often.
    pub fn insert(&mut self, address: &Address) -> fi_addr_t {
        let index = *self.names.entry(*address).or_insert_with(|| {
            self.free.pop_first().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            })
        });
        self.slots[index].get_or_insert(Slot { address: *address, insertions: 0 }).insertions += 1;
        index as fi_addr_t
    }

    /// Undoes one insertion, and says whether it was the last.
    pub fn remove(&mut self, name: fi_addr_t) -> Result<bool> {
        let index = name as usize;
        let slot = self.slots.get_mut(index).and_then(Option::as_mut).ok_or(Errno(FI_EINVAL))?;
        slot.insertions -= 1;
        let last = slot.insertions == 0;
        if last {
            self.names.remove(&slot.address);
            self.slots[index] = None;
            self.free.insert(index);
        }
        Ok(last)
    }

    pub fn lookup(&self, name: fi_addr_t) -> Result<Address> {
        let slot = self.slots.get(name as usize).and_then(Option::as_ref);
        slot.map(|slot| slot.address).ok_or(Errno(FI_EINVAL))
    }

    pub fn entries(&self) -> impl Iterator<Item = (fi_addr_t, &Address)> {
        (0..).zip(&self.slots).filter_map(|(name, slot)| Some((name, &slot.as_ref()?.address)))
    }
}
