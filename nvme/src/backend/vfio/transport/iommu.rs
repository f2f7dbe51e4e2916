//! A VFIO container: the address space in which the devices of a group see our memory.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use vfio_bindings::bindings::vfio::*;

use super::addresses::{Addresses, HUGE_PAGE};
use super::capabilities::Fields;
use super::lock;
use crate::descriptor::Private;
use crate::memory::Mapping;

/// The number of a VFIO request.
pub(super) const fn request(index: u32) -> nix::sys::ioctl::ioctl_num_type {
    nix::request_code_none!(VFIO_TYPE, VFIO_BASE + index)
}

/// Room for the IOMMU's description, with a few hundred address ranges.
type InfoBuffer = [u8; 8192];

nix::ioctl_write_int_bad!(set_iommu, request(2));
nix::ioctl_write_ptr_bad!(set_container, request(4), libc::c_int);
nix::ioctl_readwrite_bad!(get_info, request(12), InfoBuffer);
nix::ioctl_write_ptr_bad!(map_dma, request(13), vfio_iommu_type1_dma_map);
nix::ioctl_readwrite_bad!(unmap_dma, request(14), vfio_iommu_type1_dma_unmap);

pub(super) struct Iommu {
    container: Private<File>,
    addresses: Mutex<Addresses>,
}

impl Iommu {
    /// Gives `group` an address space of its own.
    pub(super) fn new(container: Private<File>, group: &File) -> io::Result<Self> {
        let mut info: InfoBuffer = [0; _];
        info[..4].copy_from_slice(&(size_of::<InfoBuffer>() as u32).to_ne_bytes());
        // SAFETY: the first request reads one descriptor, the second takes a number, and the
        // third writes no more than the size at the start of `info`, which is its own.
        unsafe {
            set_container(group.as_raw_fd(), &container.as_raw_fd())?;
            set_iommu(container.as_raw_fd(), VFIO_TYPE1v2_IOMMU as _)?;
            get_info(container.as_raw_fd(), &mut info)?;
        }
        let addresses = Addresses::within(&translated_ranges(Fields(&info)));
        Ok(Self { container, addresses: Mutex::new(addresses) })
    }

    pub(super) fn map(&self, length: usize) -> io::Result<(Mapping, u64)> {
        // A cgroup or a cpuset refuses huge pages only when they are first touched. Pinning them
        // then fails, where a touch of our own would raise `SIGBUS`.
        let huge = huge_pages(length).and_then(|mapping| self.pin(mapping).ok());
        huge.map_or_else(|| self.pin(Mapping::anonymous(length)?), Ok)
    }

    fn pin(&self, mapping: Mapping) -> io::Result<(Mapping, u64)> {
        let length = mapping.length;
        let exhausted = || io::Error::other("the IOMMU has no more addresses for the device");
        let iova = lock(&self.addresses).take(length as u64).ok_or_else(exhausted)?;
        let request = vfio_iommu_type1_dma_map {
            argsz: size_of::<vfio_iommu_type1_dma_map>() as u32,
            flags: VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
            vaddr: mapping.start().expose_provenance() as u64,
            iova,
            size: length as u64,
        };
        // SAFETY: the request is whole, and names memory of ours. The kernel pins its pages until
        // they are unmapped here, so the device can never reach a page's next use.
        if let Err(error) = unsafe { map_dma(self.container.as_raw_fd(), &request) } {
            self.reuse(iova, length);
            return Err(if error == Errno::ENOMEM { cannot_pin(length) } else { error.into() });
        }
        Ok((mapping, iova))
    }

    /// Lets later mappings have addresses that are no longer mapped.
    pub(super) fn reuse(&self, address: u64, length: usize) {
        lock(&self.addresses).give(address, length as u64);
    }

    /// Says whether it worked.
    pub(super) fn unmap(&self, iova: u64, length: usize) -> bool {
        let size = length as u64;
        let argsz = size_of::<vfio_iommu_type1_dma_unmap>() as u32;
        let mut request = vfio_iommu_type1_dma_unmap { argsz, iova, size, ..Default::default() };
        // SAFETY: the request is whole, and without flags nothing follows it.
        unsafe { unmap_dma(self.container.as_raw_fd(), &mut request) }.is_ok()
    }
}

fn translated_ranges(info: Fields) -> Vec<Range<u64>> {
    let chain = info.u32(offset_of!(vfio_iommu_type1_info, cap_offset)).unwrap_or(0);
    // Before Linux 5.4 there is no list. Every IOMMU has 39 bits, and x86 keeps a range for MSI.
    let assumed = || vec![(0, 0xfedf_ffff), (0xfef0_0000, (1 << 39) - 1)];
    let ranges = info.pairs(chain as usize, VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE);
    let ranges = ranges.unwrap_or_else(assumed).into_iter();
    ranges.map(|(first, last)| first..last.saturating_add(1)).collect()
}

/// Reserved huge pages, if the machine has enough of them free.
fn huge_pages(length: usize) -> Option<Mapping> {
    if !(length as u64).is_multiple_of(HUGE_PAGE) {
        return None;
    }
    let bytes = MmapOptions::new().len(length).huge(Some(HUGE_PAGE.ilog2() as u8)).map_anon();
    let bytes = MmapRaw::from(bytes.ok()?);
    bytes.advise(Advice::DontFork).ok()?;
    Some(Mapping { registration: None, bytes: Arc::new(bytes), skip: 0, length })
}

fn cannot_pin(length: usize) -> io::Error {
    let cause = match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((limit, _)) if limit != libc::RLIM_INFINITY => {
            format!("only {} KiB of memory may be locked; raise that (ulimit -l)", limit / 1024)
        }
        _ => "the machine is out of memory".into(),
    };
    let text = format!("{} KiB more cannot be pinned for the drive: {cause}", length / 1024);
    io::Error::new(io::ErrorKind::OutOfMemory, text)
}
