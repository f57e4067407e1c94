//! MSI-X.

use verve_spec::control::Counter;

use super::{Counters, HostMemory};

/// One entry of the MSI-X table, with its pending bit.
#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub address_low: u32,
    pub address_high: u32,
    pub data: u32,
    pub masked: bool,
    pub pending: bool,
}

impl Default for Vector {
    fn default() -> Self {
        Self { address_low: 0, address_high: 0, data: 0, masked: true, pending: false }
    }
}

impl Vector {
    /// Sends the pending interrupt, unless the vector is masked.
    pub fn deliver(&mut self, host: &mut impl HostMemory, counters: &mut Counters) {
        if self.pending && !self.masked {
            self.pending = false;
            let address = u64::from(self.address_high) << 32 | u64::from(self.address_low);
            host.write(address, &self.data.to_le_bytes());
            counters.count(Counter::Interrupts);
        }
    }
}
