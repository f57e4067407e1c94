//! The card's PCI configuration space.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use pci_driver::config::PciConfig;
use pci_driver::config::caps::MsiXCapability;
use pci_driver::regions::{AsPciSubregion, BackedByPciSubregion, PciMemoryRegion, PciRegion};
use verve_spec::limits::CONTEXTS;

use super::VfioError;
use crate::error::Action;
use crate::{Error, Result};

/// The header and the capabilities that are not extended ones.
#[repr(align(4))]
struct Bytes([u8; 256]);

const MSIX_CONTROL_AT: u64 = 2;
const MSIX_TABLE_SIZE: u16 = 0x7ff;

pub struct ConfigSpace {
    /// In the device's file.
    offset: u64,
}

impl ConfigSpace {
    pub fn at(offset: u64) -> Self {
        Self { offset }
    }

    /// Fails unless the card answers, and has a vector for each context.
    pub fn check(&self, device: &File) -> Result<()> {
        let bytes = self.read(device)?;
        let region = PciMemoryRegion::new(&bytes.0);
        let config = PciConfig::backed_by(&region);
        // vfio-pci answers for the vendor id itself, so it is the status that shows a lost card.
        if config.status().read_le_u16(0).to("parse configuration space")? == u16::MAX {
            return Err(Error::CardGone);
        }
        match msix_vectors(config).to("parse the card's capabilities")? {
            vectors if vectors < CONTEXTS => Err(VfioError::FewVectors(vectors).into()),
            _ => Ok(()),
        }
    }

    /// Lets the card do DMA and send interrupts. `vfio-pci` starts with that forbidden.
    pub fn enable_bus_master(&self, device: &File) -> Result<()> {
        let mut bytes = self.read(device)?;
        let region = PciMemoryRegion::new_mut(&mut bytes.0);
        let command = PciConfig::backed_by(&region).command();
        let at = self.offset + command.as_subregion().offset_in_underlying_region();
        (command.bus_master_enable().write(true))
            .and_then(|()| command.read_le_u16(0))
            .and_then(|word| device.write_all_at(&word.to_le_bytes(), at))
            .to("enable bus mastering")
    }

    fn read(&self, device: &File) -> Result<Bytes> {
        let mut bytes = Bytes([0; _]);
        device.read_exact_at(&mut bytes.0, self.offset).to("read configuration space")?;
        Ok(bytes)
    }
}

fn msix_vectors(config: PciConfig) -> io::Result<usize> {
    let Some(msix) = config.capabilities()?.of_type::<MsiXCapability>()?.next() else {
        return Ok(0);
    };
    Ok(usize::from(msix.read_le_u16(MSIX_CONTROL_AT)? & MSIX_TABLE_SIZE) + 1)
}
