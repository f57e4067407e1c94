//! The VFIO calls that `vfio-ioctls` cannot make for us: it takes no received descriptor, unmaps
//! only ranges that are wholly mapped, and hides a failed reset.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd};

use vfio_bindings::bindings::vfio::*;
use vmm_sys_util::ioctl::{_IOC_NONE, ioctl_expr, ioctl_with_mut_ptr};

use crate::error::Action;
use crate::{DmaMemory, Pages, Result};

const DEVICE_RESET: u32 = 11;
const IOMMU_GET_INFO: u32 = 12;
const IOMMU_MAP_DMA: u32 = 13;
const IOMMU_UNMAP_DMA: u32 = 14;

/// Room for the IOMMU's description with some hundred ranges.
const INFO_BYTES: usize = 8192;

pub fn duplicate(file: &impl AsRawFd) -> Result<File> {
    // SAFETY: `file` keeps its descriptor open for as long as it is borrowed.
    let borrowed = unsafe { BorrowedFd::borrow_raw(file.as_raw_fd()) };
    borrowed.try_clone_to_owned().map(File::from).to("copy a descriptor")
}

pub fn reset(device: &File) -> io::Result<()> {
    // SAFETY: the call has no argument.
    unsafe { call(device, DEVICE_RESET, &mut ()) }
}

pub fn map(container: &File, iova: u64, memory: &DmaMemory) -> io::Result<()> {
    // SAFETY: `DmaMemory` is never borrowed, and the kernel keeps its pages from becoming anything else.
    pin(container, iova, unsafe { Pages::new(memory.address(), memory.size(), true) })
}

pub fn pin(container: &File, iova: u64, pages: Pages) -> io::Result<()> {
    let write = if pages.is_writable() { VFIO_DMA_MAP_FLAG_WRITE } else { 0 };
    let mut request = vfio_iommu_type1_dma_map {
        argsz: size_of::<vfio_iommu_type1_dma_map>() as u32,
        flags: VFIO_DMA_MAP_FLAG_READ | write,
        vaddr: pages.first_page() as u64,
        iova,
        size: pages.page_bytes() as u64,
    };
    // SAFETY: the argument is this call's. Whoever made `pages` has lent them to the card.
    unsafe { call(container, IOMMU_MAP_DMA, &mut request) }
}

pub fn unmap(container: &File, iova: u64, size: u64) -> io::Result<()> {
    let argsz = size_of::<vfio_iommu_type1_dma_unmap>() as u32;
    let mut request = vfio_iommu_type1_dma_unmap { argsz, iova, size, ..Default::default() };
    // SAFETY: the argument is this call's, and no flag asks for data after it.
    unsafe { call(container, IOMMU_UNMAP_DMA, &mut request) }
}

pub fn iova_ranges(container: &File) -> io::Result<Vec<RangeInclusive<u64>>> {
    let mut info = [0; INFO_BYTES];
    info[..4].copy_from_slice(&(INFO_BYTES as u32).to_ne_bytes());
    // SAFETY: the first word tells the kernel how many bytes it may write.
    unsafe { call(container, IOMMU_GET_INFO, &mut info) }?;
    ranges_in(&info).ok_or_else(|| io::Error::other("the kernel lists none"))
}

/// Follows the chain of capabilities in a `vfio_iommu_type1_info` to the list of ranges.
fn ranges_in(info: &[u8]) -> Option<Vec<RangeInclusive<u64>>> {
    type List = vfio_iommu_type1_info_cap_iova_range;
    let link = |at| bytes_at(info, at).map(|word| u32::from_ne_bytes(word) as usize);
    let address = |at| bytes_at(info, at).map(u64::from_ne_bytes);
    let is_list = |&at: &usize| {
        bytes_at(info, at).map(u16::from_ne_bytes).map(u32::from)
            == Some(VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE)
    };

    let first = link(offset_of!(vfio_iommu_type1_info, cap_offset));
    let chain =
        std::iter::successors(first, |at| link(at + offset_of!(vfio_info_cap_header, next)));
    let list = chain.take_while(|&at| at != 0).find(is_list)?;
    (list + size_of::<List>()..)
        .step_by(size_of::<vfio_iova_range>())
        .take(link(list + offset_of!(List, nr_iovas))?)
        .map(|at| Some(address(at)?..=address(at + offset_of!(vfio_iova_range, end))?))
        .collect()
}

fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// # Safety
/// `argument` must be what the call `number` reads and writes.
unsafe fn call<T>(file: &File, number: u32, argument: &mut T) -> io::Result<()> {
    let request = ioctl_expr(_IOC_NONE, VFIO_TYPE.into(), VFIO_BASE + number, 0);
    // SAFETY: the caller vouches for the argument.
    let result = unsafe { ioctl_with_mut_ptr(file, request, argument) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
