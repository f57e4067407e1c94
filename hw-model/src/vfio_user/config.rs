//! The configuration space that a board's PCIe block would supply.

use verve_spec::control::{CONTROL_BAR, CONTROL_BAR_BYTES, MSIX_ADDRESS_LOW, MSIX_PENDING};
use verve_spec::doorbell::{DOORBELL_BAR, DOORBELL_BAR_BYTES};
use verve_spec::limits::{CONTEXTS, PCI_DEVICE, PCI_VENDOR};

pub const CONFIG_BYTES: usize = 4096;

/// Each BAR's number and size.
pub const BARS: [(u8, u64); 2] =
    [(CONTROL_BAR, CONTROL_BAR_BYTES), (DOORBELL_BAR, DOORBELL_BAR_BYTES)];

const IDS: usize = 0x00;
const COMMAND: usize = 0x04;
const CLASS: usize = 0x08;
const FIRST_BAR: usize = 0x10;
const SUBSYSTEM_IDS: usize = 0x2c;
const FIRST_CAPABILITY: usize = 0x34;
const EXPRESS: usize = 0x40;
const DEVICE_CAPABILITIES: usize = EXPRESS + 0x04;
const DEVICE_CONTROL: usize = EXPRESS + 0x08;
const LINK_CAPABILITIES: usize = EXPRESS + 0x0c;
const LINK_CONTROL: usize = EXPRESS + 0x10;
const MSIX: usize = 0x80;

const MEMORY_ENABLE: u32 = 1 << 1;
const BUS_MASTER: u32 = 1 << 2;
const HAS_CAPABILITIES: u32 = 1 << 20;
const OTHER_NETWORK_CONTROLLER: u32 = 0x0280 << 16;
const BAR_OF_64_BITS: u32 = 0b100;
const EXPRESS_ID: u32 = 0x10;
const VERSION_2_ENDPOINT: u32 = 2 << 16;
const PAYLOADS_OF_256: u32 = 1;
const CAN_RESET: u32 = 1 << 28;
const START_RESET: u32 = 1 << 15;
const READS_OF_512: u32 = 2 << 12;
const GEN3_X16: u32 = 3 | 16 << 4;
const MSIX_ID: u32 = 0x11;
const MSIX_ENABLE_AND_MASK: u32 = 0b11 << 30;

/// A word's value after a reset, and the bits that a write changes.
fn word_at(offset: usize) -> (u32, u32) {
    let in_control_bar = |offset: u64| offset as u32 | u32::from(CONTROL_BAR);
    for (bar, bytes) in BARS {
        match offset.checked_sub(FIRST_BAR + 4 * usize::from(bar)) {
            Some(0) => return (BAR_OF_64_BITS, !(bytes as u32 - 1)),
            Some(4) => return (0, u32::MAX),
            _ => {}
        }
    }
    match offset {
        IDS | SUBSYSTEM_IDS => (u32::from(PCI_VENDOR) | u32::from(PCI_DEVICE) << 16, 0),
        COMMAND => (HAS_CAPABILITIES, MEMORY_ENABLE | BUS_MASTER),
        CLASS => (OTHER_NETWORK_CONTROLLER, 0),
        FIRST_CAPABILITY => (EXPRESS as u32, 0),
        EXPRESS => (EXPRESS_ID | (MSIX as u32) << 8 | VERSION_2_ENDPOINT, 0),
        DEVICE_CAPABILITIES => (PAYLOADS_OF_256 | CAN_RESET, 0),
        DEVICE_CONTROL => (READS_OF_512, 0xffff),
        LINK_CAPABILITIES => (GEN3_X16, 0),
        LINK_CONTROL => (GEN3_X16 << 16, 0),
        MSIX => (MSIX_ID | (CONTEXTS as u32 - 1) << 16, MSIX_ENABLE_AND_MASK),
        _ if offset == MSIX + 4 => (in_control_bar(MSIX_ADDRESS_LOW.at(0).offset()), 0),
        _ if offset == MSIX + 8 => (in_control_bar(MSIX_PENDING.at(0).offset()), 0),
        _ => (0, 0),
    }
}

pub struct ConfigSpace([u8; CONFIG_BYTES]);

impl ConfigSpace {
    /// As it is after a reset.
    pub fn new() -> Self {
        Self(std::array::from_fn(|at| word_at(at & !3).0.to_le_bytes()[at & 3]))
    }

    /// What lies past the end reads as all ones.
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        into.fill(0xff);
        into.iter_mut().zip(self.0.iter().skip(offset)).for_each(|(byte, stored)| *byte = *stored);
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        for (at, byte) in (offset..CONFIG_BYTES).zip(bytes) {
            let writable = word_at(at & !3).1.to_le_bytes()[at & 3];
            self.0[at] = self.0[at] & !writable | byte & writable;
        }
    }

    pub fn is_bus_master(&self) -> bool {
        self.word(COMMAND) & BUS_MASTER != 0
    }

    /// Whether the host has asked for a function-level reset.
    pub fn wants_reset(&self) -> bool {
        self.word(DEVICE_CONTROL) & START_RESET != 0
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|byte| self.0[offset + byte]))
    }
}
