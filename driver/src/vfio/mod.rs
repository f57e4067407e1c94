//! The back end for a card on the PCI bus, through the kernel's `vfio-pci`.
//!
//! The node service opens the card, because an IOMMU group opens only once. Other processes get
//! copies of its two descriptors, map the BARs themselves, and map their own memory for DMA.

mod bar;
mod binding;
mod config;
mod error;
mod ioctl;
mod sysfs;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tock_registers::interfaces::Readable;
use verve_spec::control::{CONTROL_BAR, CONTROL_BAR_BYTES};
use verve_spec::doorbell::{DOORBELL_BAR, DOORBELL_BAR_BYTES};
use verve_spec::limits::CONTEXTS;
use vfio_bindings::bindings::vfio::VFIO_PCI_CONFIG_REGION_INDEX;
use vfio_ioctls::{VfioContainer, VfioDevice};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use self::bar::MappedBar;
use self::config::ConfigSpace;
pub use self::error::VfioError;
pub use self::sysfs::{Link, Machine, PciDevice};
use crate::error::Action;
use crate::{Bar, Device, DmaMemory, Error, Pages, Result, Shared};

/// Where the BARs lie in the device's file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Regions {
    control: u64,
    doorbell: u64,
}

/// A card that is bound to `vfio-pci`.
pub struct Vfio {
    control: MappedBar,
    doorbell: MappedBar,
    regions: Regions,
    device: File,
    container: File,
    /// Only in the process that opened the card.
    owner: Option<Owner>,
}

struct Owner {
    config: ConfigSpace,
    /// By vector. All are routed at once, because older kernels cannot add one later.
    interrupts: Vec<EventFd>,
    /// Keeps the group in its container.
    _device: VfioDevice,
}

impl Vfio {
    /// Opens a card. It cannot do DMA until its [reset](Device::reset).
    pub fn open(card: &PciDevice) -> Result<Self> {
        card.machine().check_kernel()?;
        card.check_driver()?;
        card.check_siblings()?;
        card.check_access()?;
        let explain = |cause| VfioError::from_open(card, cause);
        let container = Arc::new(VfioContainer::new(None).map_err(explain)?);
        let opened = VfioDevice::new(card.folder(), container.clone(), false).map_err(explain)?;

        let device = ioctl::duplicate(&opened)?;
        let config = ConfigSpace::at(opened.get_region_offset(VFIO_PCI_CONFIG_REGION_INDEX));
        config.check(&device)?;
        let regions = Regions {
            control: bar_offset(&opened, CONTROL_BAR, CONTROL_BAR_BYTES)?,
            doorbell: bar_offset(&opened, DOORBELL_BAR, DOORBELL_BAR_BYTES)?,
        };

        let interrupts = (0..CONTEXTS).map(|_| EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK));
        let interrupts = interrupts.collect::<Result<Vec<_>, _>>().to("create an eventfd")?;
        opened.enable_msix(interrupts.iter().collect()).map_err(|_| VfioError::NoVectors)?;

        let owner = Some(Owner { config, interrupts, _device: opened });
        Self::map_bars(device, ioctl::duplicate(&*container)?, regions, owner)
    }

    pub(crate) fn adopt(regions: Regions, [device, container]: [OwnedFd; 2]) -> Result<Self> {
        Self::map_bars(device.into(), container.into(), regions, None)
    }

    fn map_bars(
        device: File,
        container: File,
        regions: Regions,
        owner: Option<Owner>,
    ) -> Result<Self> {
        let control = MappedBar::new(&device, regions.control, CONTROL_BAR_BYTES)?;
        let doorbell = MappedBar::new(&device, regions.doorbell, DOORBELL_BAR_BYTES)?;
        Ok(Self { control, doorbell, regions, device, container, owner })
    }

    fn owner(&self) -> Result<&Owner> {
        self.owner.as_ref().ok_or(VfioError::NotOwner.into())
    }
}

fn bar_offset(device: &VfioDevice, bar: u8, needed: u64) -> Result<u64, VfioError> {
    match device.get_region_size(bar.into()) {
        bytes if bytes < needed => Err(VfioError::SmallBar { bar, bytes, needed }),
        _ => Ok(device.get_region_offset(bar.into())),
    }
}

impl Device for Vfio {
    #[inline]
    fn write(&self, bar: Bar, offset: u64, bytes: &[u8]) {
        match bar {
            Bar::Control => self.control.post(offset, bytes),
            Bar::Doorbell => self.doorbell.post(offset, bytes),
        }
    }

    fn read(&self, offset: u64) -> u32 {
        u32::from_le(self.control.word::<u32>(offset).get())
    }

    fn map(&self, iova: u64, memory: &DmaMemory) -> Result<()> {
        ioctl::map(&self.container, iova, memory)
            .map_err(|cause| VfioError::from_map(memory.size(), cause).into())
    }

    fn pin(&self, iova: u64, pages: Pages) -> Result<()> {
        ioctl::pin(&self.container, iova, pages)
            .map_err(|cause| VfioError::from_map(pages.page_bytes(), cause).into())
    }

    fn unmap(&self, iova: u64, bytes: u64) -> Result<()> {
        ioctl::unmap(&self.container, iova, bytes).to("unmap DMA memory")
    }

    fn iova_ranges(&self) -> Result<Vec<RangeInclusive<u64>>> {
        ioctl::iova_ranges(&self.container).to("ask for the IOMMU's ranges")
    }

    fn interrupt(&self, vector: u8) -> Result<OwnedFd> {
        Ok(ioctl::duplicate(&self.owner()?.interrupts[usize::from(vector)])?.into())
    }

    fn reset(&self) -> Result<()> {
        let config = &self.owner()?.config;
        ioctl::reset(&self.device).map_err(VfioError::NoReset)?;
        config.enable_bus_master(&self.device)
    }

    fn share(&self) -> Result<(Shared, Vec<OwnedFd>)> {
        let copy = |file| Ok::<_, Error>(OwnedFd::from(ioctl::duplicate(file)?));
        Ok((Shared::Vfio(self.regions), vec![copy(&self.device)?, copy(&self.container)?]))
    }
}
