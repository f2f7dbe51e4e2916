//! Makes a store from a backup.

mod fill;
mod target;

pub(crate) use self::fill::build;
pub(crate) use self::target::Original;
use crate::backup::items;
use crate::{BackupInfo, Device, Options, Progress, Result};

/// Makes a closed store on `target` that holds what `backup` does: every partition with its
/// offsets, timestamps, metadata, positions, holds and retention. The store has a new id.
///
/// The whole backup is verified before the target is touched. The target must be missing or
/// blank, unless [`Options::overwrite`] is set, and must not be open. The WAL has the original's
/// size unless the options give one; a [cap](Options::max_size) comes from the options only.
///
/// If the restore fails or is cut at any step, the target has its old contents or the new, never
/// a mix. One exception: on a device that has no room for both stores, no store that opens or no
/// second queue, an open gives [`UnfinishedRestore`](crate::Error::UnfinishedRestore)
/// until a restore has succeeded.
///
/// ```
/// use barelog::{Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let [path, file, copy] = ["log", "backup", "copy"].map(|name| folder.path().join(name));
/// # let options = Options::default().wal_size(1 << 20);
/// let store = Store::create(&path, options)?;
/// store.partition("orders")?.writer().append(b"one espresso")?.wait()?;
/// store.backup(&file, |_| {})?;
///
/// barelog::restore(&file, &copy, Options::default(), |_| {})?;
/// let orders = Store::open(&copy, Options::default())?.existing_partition("orders")?;
/// assert_eq!(orders.get(0)?.as_deref(), Some(&b"one espresso"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn restore(
    backup: impl Into<Device>,
    target: impl Into<Device>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<BackupInfo> {
    let mut backup = backup.into().open(&options.clone().read_only(true))?;
    let info = items::read(&mut backup, None, &mut progress)?;
    // Each record has at least a byte for its length.
    let least_space = info.bytes + info.records;
    let original = Original { wal_size: info.wal_size, max_size: info.max_size, least_space };
    target.into().with(|target| {
        build(target, options, original, &mut |put| {
            items::read(&mut backup, Some(put), &mut progress).map(drop)
        })
    })?;
    tracing::info!(info.partitions, info.records, info.bytes, "a backup is restored");
    Ok(info)
}
