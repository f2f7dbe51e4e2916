//! Opens an existing file or block device.

use std::fs::{File, FileType};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::links::Links;
use super::lock::{LockedFile, access};
use super::queue::queue;
use crate::descriptor::{Private, open_private};
use crate::{DeviceOptions, OpenError, Queue};

pub(crate) fn open(path: &Path, options: &DeviceOptions) -> Result<Queue, OpenError> {
    // Opening a FIFO or a terminal can block or have effects, so look first.
    let found = path.metadata().map_err(|error| open_error(path, error))?;
    let kind = found.file_type();
    if !kind.is_file() && !kind.is_block_device() {
        let what = if kind.is_dir() { "a directory" } else { "neither a file nor a block device" };
        let remedy = "name a file, a block device or an NVMe namespace such as /dev/ng0n1";
        return Err(OpenError::unsupported(format!("{path:?} is {what}"), remedy));
    }
    let file = lock(path, kind, options)?;
    if kind.is_file() && !options.read_only {
        sync_name(path)
            .map_err(|error| OpenError::system(format!("sync the folder of {path:?}"), error))?;
    }
    // A block device's contents do not depend on its node.
    queue(file, Links::new(kind.is_file() && found.nlink() > 0), path, options)
}

/// Opens and locks a file or a block device, which is of this `kind`.
pub(crate) fn lock(
    path: &Path,
    kind: FileType,
    options: &DeviceOptions,
) -> Result<LockedFile, OpenError> {
    let failed = |error| open_error(path, error);
    let owner = Private::open(|| access(options).open(path)).map_err(failed)?;
    let is_sole_writer = !options.read_only && options.scope.is_whole();
    let exclusive = if kind.is_block_device() && is_sole_writer { libc::O_EXCL } else { 0 };
    let reopen = || access(options).custom_flags(exclusive).open(path);
    LockedFile::new(path, owner, reopen, options)
}

fn open_error(path: &Path, error: std::io::Error) -> OpenError {
    match error.kind() {
        ErrorKind::NotFound => OpenError::NotFound(path.into()),
        _ => OpenError::system(format!("open {path:?}"), error),
    }
}

/// Makes a file's name durable: whoever gave it may have been killed before doing so. A folder that
/// cannot be read or synced is not one in which this user has made the file.
fn sync_name(path: &Path) -> std::io::Result<()> {
    let folder = path.canonicalize().and_then(|mut real| {
        real.pop();
        open_private(|| File::open(real))
    });
    match folder.map(|folder| folder.sync_all()) {
        Ok(Err(error))
            if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}
