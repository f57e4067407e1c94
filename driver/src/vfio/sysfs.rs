//! What the kernel says of the machine's PCI devices. Nothing here changes anything.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use verve_spec::limits::{PCI_DEVICE, PCI_VENDOR};

use super::VfioError;

type Result<T> = std::result::Result<T, VfioError>;

pub(super) const VFIO_PCI: &str = "vfio-pci";

/// Drivers that do no DMA of their own, so that the kernel lets them share a group with `vfio-pci`.
const HARMLESS_DRIVERS: [&str; 3] = [VFIO_PCI, "pci-stub", "pcieport"];

/// The PCI class and subclass of a bridge between two buses.
const BRIDGE_CLASS: u32 = 0x0604;

/// A machine, as the `sys`, `proc`, `dev` and `run` folders under one root show it.
#[derive(Clone, Debug)]
pub struct Machine {
    root: PathBuf,
}

impl Machine {
    /// The machine that this process runs on.
    pub fn this() -> Self {
        Self::at("/")
    }

    /// The machine that the folders in `root` describe.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Its Verve cards, in the order of their addresses.
    pub fn cards(&self) -> Vec<PciDevice> {
        self.devices_in("sys/bus/pci/devices").filter(PciDevice::is_card).collect()
    }

    /// The device at `address`, which may leave out the domain as `lspci` does.
    pub fn device(&self, address: &str) -> Result<PciDevice> {
        let wanted = address.to_ascii_lowercase();
        self.devices_in("sys/bus/pci/devices")
            .find(|found| found.address == wanted || found.address == format!("0000:{wanted}"))
            .ok_or_else(|| VfioError::NoSuchDevice(address.into()))
    }

    /// The card at `address`, or else the only card.
    pub fn card(&self, address: Option<&str>) -> Result<PciDevice> {
        if let Some(address) = address {
            let device = self.device(address)?;
            return if device.is_card() {
                Ok(device)
            } else {
                Err(VfioError::NotACard(device.address))
            };
        }
        let mut cards = self.cards();
        if cards.len() > 1 {
            return Err(VfioError::SeveralCards(cards.into_iter().map(|it| it.address).collect()));
        }
        cards.pop().ok_or(VfioError::NoCard)
    }

    /// Fails on a kernel that lets only the process that made a mapping remove it.
    pub fn check_kernel(&self) -> Result<()> {
        let release = read(&self.path("proc/sys/kernel/osrelease")).unwrap_or_default();
        match release.split('.').next().map(str::parse::<u32>) {
            Some(Ok(..6)) => Err(VfioError::OldKernel(release)),
            _ => Ok(()),
        }
    }

    /// How many 2 MiB pages are free.
    pub fn free_huge_pages(&self) -> u64 {
        let count = read(&self.path("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"));
        count.and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    fn devices_in(&self, folder: &str) -> impl Iterator<Item = PciDevice> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut addresses: Vec<_> = entries.flat_map(|it| it.file_name().into_string()).collect();
        addresses.sort();
        addresses.into_iter().map(|address| PciDevice {
            machine: self.clone(),
            folder: self.path("sys/bus/pci/devices").join(&address),
            address,
        })
    }
}

/// The speed and width that a PCIe link has trained to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// On each lane, in a second.
    pub gigatransfers: f32,
    /// How many lanes it has.
    pub lanes: u32,
}

/// One function on the PCI bus.
#[derive(Clone, Debug)]
pub struct PciDevice {
    machine: Machine,
    address: String,
    folder: PathBuf,
}

impl PciDevice {
    /// Its address, as in `0000:3b:00.0`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Whether it has the ids of a Verve card.
    pub fn is_card(&self) -> bool {
        [self.number("vendor"), self.number("device")]
            == [PCI_VENDOR, PCI_DEVICE].map(|id| Some(id.into()))
    }

    /// The driver that it is bound to.
    pub fn driver(&self) -> Option<String> {
        self.link_name("driver")
    }

    /// Its PCIe link, if it has one.
    pub fn link(&self) -> Option<Link> {
        let speed = self.attribute("current_link_speed")?;
        Some(Link {
            gigatransfers: speed.split(' ').next()?.parse().ok()?,
            lanes: self.attribute("current_link_width")?.parse().ok()?,
        })
    }

    /// Its IOMMU group. The stand-in of VFIO's no-IOMMU mode does not count.
    pub fn group(&self) -> Result<u32> {
        let is_real = self.attribute("iommu_group/name").is_none_or(|name| name != "vfio-noiommu");
        let group = self.link_name("iommu_group").and_then(|name| name.parse().ok());
        group.filter(|_| is_real).ok_or_else(|| VfioError::NoIommu(self.address.clone()))
    }

    /// Fails unless it is behind an IOMMU and bound to `vfio-pci`.
    pub fn check_driver(&self) -> Result<()> {
        self.group()?;
        match self.driver() {
            Some(driver) if driver == VFIO_PCI => Ok(()),
            driver => Err(VfioError::NotBound { address: self.address.clone(), driver }),
        }
    }

    /// Fails if the kernel uses another device of its group, and so will not hand the group over.
    pub fn check_siblings(&self) -> Result<()> {
        for sibling in self.siblings()? {
            if let Some(driver) = sibling.driver().filter(|it| !HARMLESS_DRIVERS.contains(&&**it)) {
                let (address, sibling) = (self.address.clone(), sibling.address);
                return Err(VfioError::SharedGroup { address, sibling, driver });
            }
        }
        Ok(())
    }

    /// Fails unless this user may open its group.
    pub fn check_access(&self) -> Result<()> {
        let path = self.group_file()?;
        access(&path, Access::READ_OK | Access::WRITE_OK).map_err(|cause| VfioError::NoAccess {
            address: self.address.clone(),
            path,
            cause: cause.into(),
        })
    }

    /// The file that opens its group.
    pub fn group_file(&self) -> Result<PathBuf> {
        Ok(self.machine.path(&format!("dev/vfio/{}", self.group()?)))
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn siblings(&self) -> Result<Vec<Self>> {
        let group = format!("sys/kernel/iommu_groups/{}/devices", self.group()?);
        Ok(self.machine.devices_in(&group).filter(|other| other.address != self.address).collect())
    }

    pub(super) fn is_bridge(&self) -> bool {
        self.number("class").is_some_and(|class| class >> 8 == BRIDGE_CLASS)
    }

    pub(super) fn attribute(&self, name: &str) -> Option<String> {
        read(&self.folder.join(name))
    }

    fn number(&self, name: &str) -> Option<u32> {
        u32::from_str_radix(self.attribute(name)?.strip_prefix("0x")?, 16).ok()
    }

    fn link_name(&self, name: &str) -> Option<String> {
        Some(fs::read_link(self.folder.join(name)).ok()?.file_name()?.to_str()?.into())
    }
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}
