//! Opens a device with the right back end.

use std::path::Path;

use crate::backend::{file, passthrough, vfio};
use crate::{DeviceOptions, Locator, NewFile, OpenError, Queue, slice};

/// Opens and locks an existing device.
pub fn open(locator: &Locator, options: &DeviceOptions) -> Result<Queue, OpenError> {
    match locator {
        Locator::Path(path) if passthrough::is_generic_device(path) => {
            passthrough::open(path, options)
        }
        Locator::Path(path) => file::open(path, options),
        Locator::Vfio { .. } | Locator::VfioUser { .. } => vfio::open(locator, options),
        Locator::Slice { name, device } => {
            slice::open(name, &|scope| open(device, &DeviceOptions { scope, ..options.clone() }))
        }
    }
}

/// Makes an empty file. It gets its name from [`NewFile::link`], so that a crash before then
/// leaves nothing half made at `path`.
pub fn create_file(path: &Path, options: &DeviceOptions) -> Result<(Queue, NewFile), OpenError> {
    file::create(path, options)
}

/// Makes an empty file that is only in memory, and vanishes with its last queue.
pub fn open_in_memory(options: &DeviceOptions) -> Result<Queue, OpenError> {
    file::in_memory(options)
}
