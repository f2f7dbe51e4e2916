//! A file that has no name, and is only in memory.

use std::fs::File;
use std::path::Path;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::links::Links;
use super::lock::LockedFile;
use super::queue::queue;
use crate::descriptor::Private;
use crate::{DeviceOptions, OpenError, Queue};

pub(crate) fn in_memory(options: &DeviceOptions) -> Result<Queue, OpenError> {
    let name = Path::new("memory");
    let file = Private::open(|| memfd_create(c"barelog", MFdFlags::MFD_CLOEXEC).map(File::from))
        .map_err(|error| OpenError::system("make a file in memory", error))?;
    // Nobody else can open it, so the two locks may share one description.
    let owner = Private::open(|| file.try_clone())
        .map_err(|error| OpenError::system("open a file in memory", error))?;
    queue(
        LockedFile::new(name, owner, || file.try_clone(), options)?,
        Links::new(false),
        name,
        options,
    )
}
