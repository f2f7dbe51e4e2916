//! Files and block devices: opening, locking and probing, for the `uring` and `sync` back ends.

mod calls;
mod create;
mod lock;
mod probe;

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

pub use create::NewFile;
pub(crate) use create::create;
pub(crate) use lock::LockedFile;

use super::{Parts, new_owner, new_wakeup, sync, uring};
use crate::memory::PlainMemory;
use crate::queue::Cache;
use crate::{BackendKind, DeviceOptions, Geometry, IoMode, OpenError, Queue, SystemClock};

pub(crate) fn open(path: &Path, options: &DeviceOptions) -> Result<Queue, OpenError> {
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => OpenError::NotFound(path.into()),
        _ => OpenError::system(format!("open {path:?}"), error),
    };
    // Opening a FIFO or a terminal can block or have effects, so look first.
    let kind = path.metadata().map_err(failed)?.file_type();
    if !kind.is_file() && !kind.is_block_device() {
        let what = if kind.is_dir() { "a directory" } else { "neither a file nor a block device" };
        let remedy = "name a file or a block device";
        return Err(OpenError::unsupported(format!("{path:?} is {what}"), remedy));
    }
    let owner = access(options).open(path).map_err(failed)?;
    let exclusive = if kind.is_block_device() && !options.read_only { libc::O_EXCL } else { 0 };
    let reopen = || access(options).custom_flags(exclusive).open(path);
    let file = LockedFile::new(path, owner, reopen, options)?;
    if kind.is_file() && !options.read_only {
        sync_name(path)
            .map_err(|error| OpenError::system(format!("sync the folder of {path:?}"), error))?;
    }
    queue(file, path, options)
}

/// Makes a file's name durable: whoever gave it may have been killed before doing so. A folder that
/// cannot be read or synced is not one in which this user has made the file.
fn sync_name(path: &Path) -> std::io::Result<()> {
    let folder = path.canonicalize().and_then(|mut real| {
        real.pop();
        File::open(real)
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

fn access(options: &DeviceOptions) -> OpenOptions {
    File::options().read(true).write(!options.read_only).clone()
}

fn same_file(one: &File, other: &File) -> std::io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok((one.dev(), one.ino()) == (other.dev(), other.ino()))
}

fn queue(file: LockedFile, path: &Path, options: &DeviceOptions) -> Result<Queue, OpenError> {
    let mut notes = Vec::new();
    let geometry = probe::geometry(file.io(), path, options, &mut notes)?;
    queue_on(Arc::new(file), Cache::default(), geometry, notes, options)
}

fn queue_on(
    file: Arc<LockedFile>,
    cache: Cache,
    geometry: Geometry,
    mut notes: Vec<String>,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let (owner, wakeup, polling) = (new_owner(), new_wakeup()?, probe::polling(file.io()));

    let ring = match options.io {
        IoMode::Sync => None,
        mode => match uring::Uring::new(&file, &geometry, polling, owner, &wakeup, &mut notes) {
            Ok(ring) => Some(ring),
            Err(error) if mode == IoMode::Auto => {
                notes.push(format!(
                    "io_uring is not available ({error}), so the sync back end is in use: \
                     it is as durable, and slower with much in flight"
                ));
                None
            }
            Err(error) => {
                let cause = format!("io_uring was asked for and is not available ({error})");
                return Err(OpenError::unsupported(cause, "choose the auto or sync back end"));
            }
        },
    };
    let (kind, memory, backend): (_, _, Box<dyn super::Backend>) = match ring {
        Some(ring) => (BackendKind::Uring, ring.memory(), Box::new(ring)),
        None => {
            let workers = sync::Workers::new(&file, geometry.depth, &wakeup)
                .map_err(|error| OpenError::system("start the I/O threads", error))?;
            (BackendKind::Sync, Arc::new(PlainMemory) as _, Box::new(workers))
        }
    };
    let shared = (Arc::clone(&file), cache.clone());
    let add_queue = move |geometry: &Geometry, options: &DeviceOptions| {
        let (file, cache) = shared.clone();
        queue_on(file, cache, *geometry, Vec::new(), options)
    };
    let parts = Parts {
        kind,
        backend,
        geometry,
        memory,
        owner,
        needs_registration: false,
        cache,
        clock: Arc::new(SystemClock::default()),
        wakeup,
        blocking: Some(file),
        add_queue: Box::new(add_queue),
        notes,
    };
    Ok(Queue::new(parts, options))
}
