//! An IOMMU group. It can be open only once, so the controllers in it share that open.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Arc, Mutex, Weak};
use std::{io, process};

use nix::errno::Errno;
use vfio_bindings::bindings::vfio::*;

use super::iommu::{Iommu, request};
use super::{lock, with_grace};
use crate::OpenError;
use crate::backend::vfio::pci::PciFunction;
use crate::descriptor::{Private, without_fork};

const CONTAINER: &str = "/dev/vfio/vfio";

nix::ioctl_readwrite_bad!(get_group_status, request(3), vfio_group_status);
nix::ioctl_write_ptr_bad!(get_device, request(6), libc::c_char);

/// The fields are in the order in which they must close.
pub(super) struct Group {
    /// Only one process at a time can have it open, so it is also the lock.
    file: Private<File>,
    pub(super) iommu: Iommu,
}

impl Group {
    /// The group of `function`, which is opened unless this process has it already.
    pub(super) fn of(function: &PciFunction) -> Result<Arc<Self>, OpenError> {
        type Slot = Arc<Mutex<Weak<Group>>>;
        // A forked child inherits the entries and not the descriptors, hence the process id.
        static KNOWN: Mutex<BTreeMap<(u32, u32), Slot>> = Mutex::new(BTreeMap::new());
        let number = function.protected_group()?;
        function.require_vfio()?;
        let slot =
            without_fork(|| Arc::clone(lock(&KNOWN).entry((process::id(), number)).or_default()));
        let mut slot = lock(&slot);
        if let Some(group) = slot.upgrade() {
            return Ok(group);
        }
        let group = Arc::new(Self::open(function, number)?);
        *slot = Arc::downgrade(&group);
        Ok(group)
    }

    fn open(function: &PciFunction, number: u32) -> Result<Self, OpenError> {
        let (path, address) = (format!("/dev/vfio/{number}"), &function.address);
        let file = with_grace(libc::EBUSY, || open_node(&path)).map_err(|error| {
            if error.raw_os_error() == Some(libc::EBUSY) {
                return OpenError::Locked(format!("vfio://{address}").into());
            }
            node_error(&path, address, error)
        })?;
        let mut status =
            vfio_group_status { argsz: size_of::<vfio_group_status>() as u32, flags: 0 };
        // SAFETY: the kernel writes no more than `argsz` bytes.
        unsafe { get_group_status(file.as_raw_fd(), &mut status) }
            .map_err(|error| OpenError::system(format!("examine {path} for {address}"), error))?;
        if status.flags & VFIO_GROUP_FLAGS_VIABLE == 0 {
            return Err(function.group_not_viable());
        }
        let container =
            open_node(CONTAINER).map_err(|error| node_error(CONTAINER, address, error))?;
        let iommu = Iommu::new(container, &file).map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => OpenError::unsupported(
                format!("the IOMMU cannot isolate the interrupts of {address}"),
                "turn interrupt remapping on (intremap=on)",
            ),
            _ => OpenError::system(format!("set up the IOMMU for {address}"), error),
        })?;
        Ok(Self { file, iommu })
    }

    pub(super) fn open_device(&self, address: &str) -> io::Result<Private<File>> {
        let name = CString::new(address).map_err(|_| Errno::EINVAL)?;
        Private::open(|| {
            // SAFETY: the request reads a C string, and returns a new descriptor that nobody else
            // owns.
            unsafe {
                get_device(self.file.as_raw_fd(), name.as_ptr()).map(|new| File::from_raw_fd(new))
            }
        })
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
