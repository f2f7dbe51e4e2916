//! A PCI function, through the kernel's VFIO.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use vfio_bindings::bindings::vfio::*;

use super::iommu::{Iommu, request};
use super::registers::Registers;
use super::{
    BUS_MASTER, CONFIG_COMMAND, Description, MEMORY_DECODE, NO_INTX, Transport, with_grace,
};
use crate::OpenError;
use crate::backend::spec::register::ALL_ONES;
use crate::backend::vfio::pci::PciFunction;
use crate::descriptor::Private;
use crate::memory::Mapping;

const CONTAINER: &str = "/dev/vfio/vfio";

nix::ioctl_readwrite_bad!(get_group_status, request(3), vfio_group_status);
nix::ioctl_write_ptr_bad!(get_device, request(6), libc::c_char);
nix::ioctl_readwrite_bad!(get_region, request(8), vfio_region_info);

/// The fields are in the order in which they must close. The kernel resets the function when the
/// device is opened and when it is closed, also by a kill.
pub(crate) struct Kernel {
    registers: Registers,
    device: Private<File>,
    /// Only one process at a time can have it open, so it is also the lock.
    _group: Private<File>,
    iommu: Iommu,
    /// Where `device` has the configuration space.
    config: u64,
    description: Description,
}

impl Kernel {
    pub(crate) fn open(address: &str) -> Result<Self, OpenError> {
        let function = PciFunction::find(address)?;
        let failed = |action: &str, error| OpenError::system(format!("{action} {address}"), error);
        let group = open_group(&function)?;
        let container =
            open_node(CONTAINER).map_err(|error| node_error(CONTAINER, address, error))?;
        let iommu = Iommu::new(container, &group).map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => OpenError::unsupported(
                format!("the IOMMU cannot isolate the interrupts of {address}"),
                "turn interrupt remapping on (intremap=on)",
            ),
            _ => failed("set up the IOMMU for", error),
        })?;
        let device = open_device(&group, address).map_err(|error| failed("take", error))?;
        let region = |index| region(&device, index).map_err(|error| failed("examine", error));
        let config = region(VFIO_PCI_CONFIG_REGION_INDEX)?.offset;
        let bar = region(VFIO_PCI_BAR0_REGION_INDEX)?;
        if bar.flags & VFIO_REGION_INFO_FLAG_MMAP == 0 {
            let cause = format!("the kernel does not let the registers of {address} be mapped");
            return Err(OpenError::unsupported(cause, "use the drive as a block device"));
        }
        let registers = Registers::map(&device, bar.offset, 0, bar.size as usize)
            .map_err(|error| failed("map the registers of", error))?;
        let description = Description {
            id: (function.vendor, function.device),
            register_bytes: bar.size as usize,
            doorbells_are_memory: false,
        };
        let kernel = Self { registers, device, _group: group, iommu, config, description };
        kernel.set_bus_master(true).map_err(|error| failed("enable", error))?;
        Ok(kernel)
    }

    /// Memory decoding stays on: without it, touching a register raises `SIGBUS`.
    fn set_bus_master(&self, on: bool) -> io::Result<()> {
        let (mut bytes, at) = ([0; 2], self.config + CONFIG_COMMAND);
        self.device.read_exact_at(&mut bytes, at)?;
        let command = u16::from_le_bytes(bytes) & !BUS_MASTER | MEMORY_DECODE | NO_INTX;
        self.device.write_all_at(&(command | if on { BUS_MASTER } else { 0 }).to_le_bytes(), at)
    }
}

impl Transport for Kernel {
    fn describe(&self) -> Description {
        self.description
    }

    fn read(&self, offset: usize) -> u32 {
        self.registers.read(offset).unwrap_or(ALL_ONES)
    }

    fn write(&self, offset: usize, value: u32) {
        self.registers.write(offset, value);
    }

    fn map(&self, length: usize) -> io::Result<(Mapping, u64)> {
        self.iommu.map(length)
    }

    fn unmap(&self, address: u64, length: usize) {
        self.iommu.unmap(address, length);
    }

    fn revoke_dma(&self) -> bool {
        // A device that is gone or deaf ignores this; the IOMMU is what makes it certain.
        let _ = self.set_bus_master(false);
        self.iommu.unmap_all()
    }
}

fn open_node(path: &str) -> io::Result<Private<File>> {
    Private::open(|| File::options().read(true).write(true).open(path))
}

fn node_error(path: &str, address: &str, error: io::Error) -> OpenError {
    match error.kind() {
        io::ErrorKind::PermissionDenied => OpenError::unsupported(
            format!("this user may not open {path}, which {address} needs"),
            format!("as root, run: chown {} {path}", nix::unistd::geteuid()),
        ),
        io::ErrorKind::NotFound => OpenError::unsupported(
            format!("{path} does not exist, and {address} needs it"),
            "load vfio-pci with modprobe; in a container, pass that device in",
        ),
        _ => OpenError::system(format!("open {path} for {address}"), error),
    }
}

fn open_group(function: &PciFunction) -> Result<Private<File>, OpenError> {
    let path = format!("/dev/vfio/{}", function.protected_group()?);
    function.require_vfio()?;
    let group = with_grace(libc::EBUSY, || open_node(&path)).map_err(|error| {
        if error.raw_os_error() == Some(libc::EBUSY) {
            return OpenError::Locked(format!("vfio://{}", function.address).into());
        }
        node_error(&path, &function.address, error)
    })?;
    let mut status = vfio_group_status { argsz: size_of::<vfio_group_status>() as u32, flags: 0 };
    // SAFETY: the kernel writes no more than `argsz` bytes.
    unsafe { get_group_status(group.as_raw_fd(), &mut status) }.map_err(|error| {
        OpenError::system(format!("examine {path} for {}", function.address), error)
    })?;
    if status.flags & VFIO_GROUP_FLAGS_VIABLE == 0 {
        return Err(function.group_not_viable());
    }
    Ok(group)
}

fn open_device(group: &File, address: &str) -> io::Result<Private<File>> {
    let name = CString::new(address).map_err(|_| Errno::EINVAL)?;
    Private::open(|| {
        // SAFETY: the request reads a C string, and returns a new descriptor that nobody else owns.
        unsafe { get_device(group.as_raw_fd(), name.as_ptr()).map(|new| File::from_raw_fd(new)) }
    })
}

fn region(device: &File, index: u32) -> io::Result<vfio_region_info> {
    let argsz = size_of::<vfio_region_info>() as u32;
    let mut info = vfio_region_info { argsz, index, ..Default::default() };
    // SAFETY: the kernel writes no more than `argsz` bytes.
    unsafe { get_region(device.as_raw_fd(), &mut info) }?;
    Ok(info)
}
