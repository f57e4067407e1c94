//! Offers a card of a [`Server`](crate::Server) to a virtual machine, as a PCI device, over vfio-user.
//!
//! The machine's monitor keeps the MSI-X table that the guest sees, and gives an eventfd for each
//! vector. The card's own table points at the simulated host, which signals those eventfds.

mod config;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use verve_driver::sim::Simulator;
use verve_driver::sim::protocol::Request;
use verve_driver::{Bar, Device};
use verve_spec::control::CONTROL_BAR;
use verve_spec::limits::CONTEXTS;
use vfio_bindings::bindings::vfio::*;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, ServerBackend, ServerRegion};

use self::config::{BARS, CONFIG_BYTES, ConfigSpace};
use crate::pcie::fits_bar;

/// A socket at which one virtual machine at a time finds a card.
pub struct VirtualSlot {
    server: vfio_user::Server,
    function: Function,
}

impl VirtualSlot {
    /// Listens at `path`, in place of any socket that a killed server left there. The caller removes
    /// the file.
    pub fn bind(path: &Path, card: Simulator) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
        let is_dead = |cause: io::Error| cause.kind() == ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(is_dead) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?.into();
        let server = vfio_user::Server::from_owned_fd(listener, true, interrupts(), regions());
        Ok(Self { server, function: Function { card, config: ConfigSpace::new() } })
    }

    /// Serves one machine after another, each with a fresh card, for as long as the simulator runs.
    pub fn serve(mut self) -> io::Result<()> {
        while self.function.unplug().is_ok() {
            // Any other error is that of a machine which was killed.
            if let Err(vfio_user::Error::SocketAccept(cause)) = self.server.run(&mut self.function)
            {
                return Err(cause);
            }
        }
        Ok(())
    }
}

fn interrupts() -> Vec<IrqInfo> {
    let count = |index| match index {
        VFIO_PCI_MSIX_IRQ_INDEX => CONTEXTS as u32,
        // It never fires, but QEMU warns of a PCIe device without it.
        VFIO_PCI_ERR_IRQ_INDEX => 1,
        _ => 0,
    };
    let info = |index| IrqInfo { index, flags: VFIO_IRQ_INFO_EVENTFD, count: count(index) };
    (0..VFIO_PCI_NUM_IRQS).map(info).collect()
}

fn regions() -> Vec<ServerRegion> {
    let region = |index| {
        let size = match index {
            VFIO_PCI_CONFIG_REGION_INDEX => CONFIG_BYTES as u64,
            _ => BARS.iter().find(|(bar, _)| u32::from(*bar) == index).map_or(0, |bar| bar.1),
        };
        let flags =
            if size == 0 { 0 } else { VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE };
        let argsz = size_of::<vfio_region_info>() as u32;
        let region_info = vfio_region_info { argsz, flags, index, size, ..Default::default() };
        ServerRegion { region_info, sparse_areas: Vec::new(), mmap_fd: None }
    };
    (0..VFIO_PCI_NUM_REGIONS).map(region).collect()
}

/// The card as a PCI function.
struct Function {
    card: Simulator,
    config: ConfigSpace,
}

impl Function {
    fn call(&self, request: Request, file: Option<BorrowedFd>) -> io::Result<()> {
        self.card.call(&request, file.as_slice()).map(drop).map_err(io::Error::other)
    }

    fn write_config(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let was_master = self.config.is_bus_master();
        self.config.write(offset, bytes);
        match self.config.is_bus_master() {
            _ if self.config.wants_reset() => self.reset(),
            enabled if enabled != was_master => self.call(Request::BusMaster { enabled }, None),
            _ => Ok(()),
        }
    }

    fn route(&self, vector: u32, signal: Option<&File>) -> io::Result<()> {
        let vector = vector.try_into().map_err(io::Error::other)?;
        self.call(Request::Interrupt { vector }, signal.map(AsFd::as_fd))
    }

    /// Lets go of a machine's memory and interrupts.
    fn unplug(&mut self) -> io::Result<()> {
        self.reset()?;
        self.dma_unmap(DmaUnmapFlags::UNMAP_ALL, 0, 0)?;
        (0..CONTEXTS as u32).try_for_each(|vector| self.route(vector, None))
    }
}

impl ServerBackend for Function {
    fn region_read(&mut self, region: u32, offset: u64, into: &mut [u8]) -> io::Result<()> {
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            self.config.read(offset as usize, into);
        } else if region == u32::from(CONTROL_BAR) && fits_bar(CONTROL_BAR, offset, into.len()) {
            for (at, word) in (offset..).step_by(4).zip(into.as_chunks_mut().0) {
                *word = self.card.read(at).to_le_bytes();
            }
        } else {
            into.fill(0);
        }
        Ok(())
    }

    /// A write is posted, so an error would be a reply that nobody expects. As on a board, what is
    /// not whole words of a BAR is dropped.
    fn region_write(&mut self, region: u32, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if region == VFIO_PCI_CONFIG_REGION_INDEX {
            // If the simulator has gone, the card reads as all ones.
            let _ = self.write_config(offset as usize, bytes);
        } else if fits_bar(region as u8, offset, bytes.len()) {
            let bar = if region == u32::from(CONTROL_BAR) { Bar::Control } else { Bar::Doorbell };
            self.card.write(bar, offset, bytes);
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        iova: u64,
        bytes: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // What comes with no file is firmware or another device, which the card has no business in.
        let Some(file) = file else { return Ok(()) };
        let (read, write) = (flags.contains(DmaMapFlags::READ), flags.contains(DmaMapFlags::WRITE));
        self.call(Request::Map { iova, offset, bytes, read, write }, Some(file.as_fd()))
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, iova: u64, bytes: u64) -> io::Result<()> {
        let bytes = if flags.contains(DmaUnmapFlags::UNMAP_ALL) { u64::MAX } else { bytes };
        self.call(Request::Unmap { iova, bytes }, None)
    }

    fn reset(&mut self) -> io::Result<()> {
        self.config = ConfigSpace::new();
        self.call(Request::Reset, None)?;
        self.call(Request::BusMaster { enabled: false }, None)
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        signals: Vec<File>,
    ) -> io::Result<()> {
        if index != VFIO_PCI_MSIX_IRQ_INDEX || flags & VFIO_IRQ_SET_ACTION_TRIGGER == 0 {
            return Ok(());
        }
        // No vectors at all is the way to switch every one off.
        let vectors =
            if count == 0 { 0..CONTEXTS as u32 } else { start..start.saturating_add(count) };
        (0..).zip(vectors).try_for_each(|(at, vector)| self.route(vector, signals.get(at)))
    }
}
