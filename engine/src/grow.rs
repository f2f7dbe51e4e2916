//! Lets a store become larger.

use barelog_nvme::Geometry;

use crate::format::superblock::Superblock;
use crate::open::open_edited;
use crate::polled::Core;
use crate::{Device, Error, Info, Options, Result};

/// Raises a store's cap to `max_size`, or removes it. A file then grows as it needs to. A block
/// device or a namespace is taken in at once, up to the cap or else whole. The store must not be
/// open, and is left closed; the WAL keeps its size.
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
            superblock.size = size_under(max_size, superblock, geometry)?;
            superblock.max_size = max_size;
            Ok(())
        });
        let mut core = Core::new(opened?)?;
        core.finish()?;
        Ok(core.info())
    })
}

/// The size that the store has at once under a new cap.
fn size_under(cap: Option<u64>, old: &Superblock, device: &Geometry) -> Result<u64> {
    let refuse = |why: String| Err(Error::Unsuitable(format!("{why}; nothing is changed")));
    let limit = old.max_size.or((!device.growable).then_some(old.size));
    match (cap, limit) {
        (Some(_), None) => refuse("the store has no cap, so it grows by itself".into()),
        (Some(cap), Some(limit)) if cap < limit => refuse(format!(
            "the store may have {limit} bytes already, and only a backup and a restore can shrink it"
        )),
        _ if device.growable => Ok(old.size),
        (Some(cap), _) if cap > device.size => refuse(format!(
            "the device has only {} bytes, so enlarge it first, or choose a size within that",
            device.size
        )),
        _ => {
            let size = cap.unwrap_or(device.size);
            Ok(size - size % u64::from(old.block_size))
        }
    }
}
