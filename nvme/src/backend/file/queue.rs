//! Builds a queue on a locked file, with the `uring` or the `sync` back end.

use std::path::Path;
use std::sync::Arc;

use super::lock::LockedFile;
use super::{probe, sync, uring};
use crate::id::unique_id;
use crate::interface::Backend;
use crate::memory::PlainMemory;
use crate::queue::{Cache, Parts};
use crate::{BackendKind, DeviceOptions, Geometry, IoMode, OpenError, Queue, SystemClock, Wakeup};

pub(super) fn queue(
    file: LockedFile,
    path: &Path,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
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
    let (owner, wakeup, polling) = (unique_id(), Wakeup::new()?, probe::polling(file.io()));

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
    let (kind, memory, backend): (_, _, Box<dyn Backend>) = match ring {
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
