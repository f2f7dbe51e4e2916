//! Lets a store become larger.

use crate::open::open_edited;
use crate::polled::Core;
use crate::storage::size_under;
use crate::{Device, Error, Info, Options, Result};

/// Raises a store's cap to `max_size`, or removes it. A file then grows as it needs to. A block
/// device or a namespace is taken in at once, up to the cap or else whole. The store must not be
/// open, and is left closed; the WAL keeps its size. For a store that is open, there is
/// [`Store::grow`](crate::Store::grow).
///
/// One write of the superblock makes the change, so after a crash the store has the old limit or
/// the new, and all its records.
///
/// ```
/// use barelog::{Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// Store::create(&path, Options::default().max_size(4 << 20))?.close()?;
/// let info = barelog::grow(&path, Some(1 << 30), Options::default())?;
/// assert_eq!(info.max_size, Some(1 << 30));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::Unsuitable`] if the store would shrink, or the device is smaller than `max_size`.
pub fn grow(device: impl Into<Device>, max_size: Option<u64>, options: Options) -> Result<Info> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    device.into().with(|device| {
        let opened = open_edited(device.open(&options)?, &options, |superblock, geometry| {
            let old = (superblock.max_size, superblock.size);
            superblock.size = size_under(max_size, old, superblock.format().block(), geometry)?;
            superblock.max_size = max_size;
            Ok(())
        });
        let mut core = Core::new(opened?)?;
        core.finish()?;
        Ok(core.info())
    })
}
