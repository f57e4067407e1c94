//! Moves a device to `vfio-pci`, and back.
//!
//! What the device had before is noted under `/run`, which lasts exactly as long as a binding does.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::sysfs::VFIO_PCI;
use super::{PciDevice, VfioError};

type Result<T> = std::result::Result<T, VfioError>;

const NOTES: &str = "run/verve";

/// A device's driver and its `driver_override`. Either may be empty.
struct Binding {
    driver: String,
    preferred: String,
}

impl PciDevice {
    /// Binds a card, or a device of its IOMMU group, to `vfio-pci`. A failure leaves it as it was.
    pub fn bind(&self) -> Result<()> {
        self.check_related()?;
        self.group()?;
        if !self.machine().path("sys/bus/pci/drivers").join(VFIO_PCI).exists() {
            return Err(VfioError::NoVfioPci);
        }
        let earlier = self.binding();
        if earlier.driver == VFIO_PCI {
            return Ok(());
        }
        let notes = self.machine().path(NOTES);
        fs::create_dir_all(&notes).map_err(|cause| VfioError::Write { path: notes, cause })?;
        write(&self.note(), &format!("{}\n{}", earlier.driver, earlier.preferred))?;
        let wanted = Binding { driver: VFIO_PCI.into(), preferred: VFIO_PCI.into() };
        self.move_to(&wanted).or_else(|failure| self.restore().and(Err(failure)))
    }

    /// Takes a card, or a device of its IOMMU group, from `vfio-pci`, and gives it back to the driver
    /// that [`PciDevice::bind`] took it from.
    pub fn unbind(&self) -> Result<()> {
        self.check_related()?;
        if self.binding().driver != VFIO_PCI {
            return Ok(());
        }
        // The kernel would wait for the group's user to finish.
        if File::open(self.group_file()?).is_err_and(|it| it.kind() == ErrorKind::ResourceBusy) {
            return Err(VfioError::InUse(self.address().into()));
        }
        self.restore()
    }

    fn check_related(&self) -> Result<()> {
        let is_sibling = || self.siblings().is_ok_and(|all| all.iter().any(Self::is_card));
        if !self.is_card() && !is_sibling() {
            Err(VfioError::Unrelated(self.address().into()))
        } else if self.is_bridge() {
            Err(VfioError::Bridge(self.address().into()))
        } else {
            Ok(())
        }
    }

    fn binding(&self) -> Binding {
        let preferred = self.attribute("driver_override").filter(|name| name != "(null)");
        Binding {
            driver: self.driver().unwrap_or_default(),
            preferred: preferred.unwrap_or_default(),
        }
    }

    fn restore(&self) -> Result<()> {
        let note = fs::read_to_string(self.note()).unwrap_or_default();
        let (driver, preferred) = note.split_once('\n').unwrap_or_default();
        self.move_to(&Binding { driver: driver.into(), preferred: preferred.trim().into() })?;
        // There is no note if something else bound the device.
        let _ = fs::remove_file(self.note());
        Ok(())
    }

    fn move_to(&self, Binding { driver, preferred }: &Binding) -> Result<()> {
        let prefer = |name| write(&self.folder().join("driver_override"), name);
        prefer(driver)?;
        if self.driver().is_some() {
            write(&self.folder().join("driver/unbind"), self.address())?;
        }
        if !driver.is_empty() {
            write(&self.machine().path("sys/bus/pci/drivers_probe"), self.address())?;
        }
        prefer(preferred)?;
        if self.binding().driver != *driver {
            return Err(VfioError::ProbeFailed {
                address: self.address().into(),
                driver: driver.clone(),
            });
        }
        Ok(())
    }

    fn note(&self) -> PathBuf {
        self.machine().path(NOTES).join(self.address())
    }
}

/// The line end makes an empty value a write too.
fn write(path: &Path, value: &str) -> Result<()> {
    fs::write(path, format!("{value}\n"))
        .map_err(|cause| VfioError::Write { path: path.into(), cause })
}
