//! Compacts a store that is not open.

use barelog_nvme::Queue;

use crate::format::features::Features;
use crate::format::superblock::{GrowingWal, SMALLEST_WAL};
use crate::open::open_edited;
use crate::polled::Core;
use crate::{Device, Error, Info, Options, Result};

/// Compacts a store as [`Store::compact`](crate::Store::compact) does, and leaves it closed.
///
/// In a file, it also turns a WAL of a fixed size into one that begins at 1 MiB and grows back to
/// that size as the load needs. A store of release 0.1 keeps its WAL until it is
/// [upgraded](Options::upgrade).
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// barelog::Store::create(&path, barelog::Options::default().wal_size(8 << 20))?.close()?;
/// assert!(barelog::compact(&path, Default::default())?.size < 2 << 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compact(device: impl Into<Device>, options: Options) -> Result<Info> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    device.into().with(|device| {
        let mut core = open_with_growing_wal(device.open(&options)?, &options)?;
        let token = core.compact()?;
        core.wait_for(&token)?;
        core.finish()?;
        Ok(core.info())
    })
}

fn open_with_growing_wal(queue: Queue, options: &Options) -> Result<Core> {
    let mut awaits_close = false;
    let opened = open_edited(queue, options, |found, geometry| {
        let is_fixed = found.growing_wal.is_none() && found.wal_size > SMALLEST_WAL;
        let can_grow = options.upgrade || found.features.has(Features::GROWING_WAL);
        if is_fixed && can_grow && geometry.growable {
            // Only the WAL of a closed store is empty.
            awaits_close = !found.closed;
            if found.closed {
                found.growing_wal = Some(GrowingWal::smallest(found.wal_size, found.wal.position));
                found.wal_size = SMALLEST_WAL;
            }
        }
        Ok(())
    });
    let mut core = Core::new(opened?)?;
    if !awaits_close {
        return Ok(core);
    }
    core.finish()?;
    open_with_growing_wal(core.into_queue()?, options)
}
