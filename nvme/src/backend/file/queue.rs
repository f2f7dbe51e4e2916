//! Builds a queue on a locked file, with the `uring` or the `sync` back end.

use std::path::Path;
use std::sync::Arc;

use super::calls::DeviceFile;
use super::inline::Inline;
use super::links::Links;
use super::lock::LockedFile;
use super::sysfs::Disk;
use super::{probe, sync, uring};
use crate::id::unique_id;
use crate::interface::Backend;
use crate::memory::PlainMemory;
use crate::queue::{Cache, Device, Parts};
use crate::{BackendKind, DeviceOptions, Geometry, IoMode, OpenError, Queue, SystemClock, Wakeup};

/// What the queues on one open file share.
#[derive(Clone)]
struct Shared {
    file: Arc<DeviceFile>,
    device: Arc<Device>,
    cache: Cache,
    links: Links,
}

pub(super) fn queue(
    file: LockedFile,
    links: Links,
    path: &Path,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let mut notes = Vec::new();
    let mut geometry = probe::geometry(file.io(), path, options, &mut notes)?;
    let cache = file.cache();
    let file = DeviceFile::new(file, options.read_only, &mut notes);
    // A part of a device depends on FUA, since it cannot see the flushes of other processes.
    if !options.scope.is_whole() {
        let has_fua = Disk::of(file.io()).is_some_and(|disk| disk.setting("fua") == Some(1));
        geometry.native_fua = geometry.write_through || (has_fua && !file.emulates_dsync());
    }
    let device = Device::new(&path.to_string_lossy());
    let shared = Shared { file: Arc::new(file), device, cache, links };
    queue_on(shared, geometry, notes, options)
}

fn queue_on(
    shared: Shared,
    geometry: Geometry,
    mut notes: Vec<String>,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    let Shared { file, device, cache, links } = shared.clone();
    let name = device.name();
    let (owner, wakeup, polling) = (unique_id(), Wakeup::new(name)?, probe::polling(file.io()));

    let inline = options.io == IoMode::Auto && geometry.growable && !geometry.volatile_cache;
    let ring = match options.io {
        _ if inline => None,
        IoMode::Passthrough => {
            return Err(OpenError::unsupported(
                format!(
                    "NVMe passthrough was asked for, and {name:?} is not the character device of a namespace"
                ),
                "name one such as /dev/ng0n1, or choose the auto back end",
            ));
        }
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
                let cause =
                    format!("io_uring was asked for and is not available for {name:?} ({error})");
                return Err(OpenError::unsupported(cause, "choose the auto or sync back end"));
            }
        },
    };
    let (kind, memory, backend): (_, _, Box<dyn Backend>) = match ring {
        Some(ring) => (BackendKind::Uring, ring.memory(), Box::new(ring)),
        None if inline => (
            BackendKind::Sync,
            Arc::new(PlainMemory) as _,
            Box::new(Inline::new(&file, geometry.depth)),
        ),
        None => {
            let workers = sync::Workers::new(&file, geometry.depth, &wakeup).map_err(|error| {
                OpenError::system(format!("start the I/O threads of {name:?}"), error)
            })?;
            (BackendKind::Sync, Arc::new(PlainMemory) as _, Box::new(workers))
        }
    };
    let watched = Arc::clone(&file);
    let add_queue = move |geometry: &Geometry, options: &DeviceOptions| {
        queue_on(shared.clone(), *geometry, Vec::new(), options)
    };
    let parts = Parts {
        device,
        is_unlinked: Some(Box::new(move || links.is_unlinked(watched.io()))),
        neighbours: Some(Arc::clone(&file.locked) as _),
        kind,
        backend,
        geometry,
        memory,
        owner,
        needs_registration: false,
        cache,
        clock: Arc::new(SystemClock::default()),
        wakeup,
        blocking: (!inline).then_some(file),
        add_queue: Box::new(add_queue),
        notes,
    };
    Ok(Queue::new(parts, options))
}
