//! Compacts a store that is not open.

use crate::format::features::Features;
use crate::format::superblock::{GrowingWal, SMALLEST_WAL};
use crate::open::{self, open_from, open_surveyed, survey};
use crate::polled::Core;
use crate::{Device, Error, Info, Options, Recovery, Result};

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
        let mut queue = device.open(&options)?;
        // Only the WAL of a closed store is empty.
        if queue.geometry().growable {
            let contents = survey(&mut queue)?;
            let mut core = Core::new(open_surveyed(queue, contents, &options)?)?;
            core.finish()?;
            queue = core.into_queue()?;
        }

        let (contents, mut recovery) = (survey(&mut queue)?, Recovery::default());
        let mut superblocks = open::superblocks(contents, &queue, &mut recovery.damaged_copies)?;
        open::check_size(superblocks.current(), &queue)?;
        superblocks.edit(|found| {
            let is_fixed = found.growing_wal.is_none() && found.wal_size > SMALLEST_WAL;
            if is_fixed
                && found.closed
                && found.features.has(Features::GROWING_WAL)
                && queue.geometry().growable
            {
                found.growing_wal = Some(GrowingWal::smallest(found.wal_size, found.wal.position));
                found.wal_size = SMALLEST_WAL;
            }
        });
        let mut core = Core::new(open_from(queue, superblocks, recovery, &options)?)?;
        let token = core.compact()?;
        core.wait_for(&token)?;
        core.finish()?;
        Ok(core.info())
    })
}
