//! Makes a store from a backup.

mod chain;
mod fill;
mod target;

use self::chain::Chain;
pub(crate) use self::fill::build;
pub(crate) use self::target::Original;
use crate::{BackupInfo, Device, Options, Progress, Result};

/// Makes a closed store on `target` that holds what `backup` does: every partition with its
/// offsets, timestamps, metadata, positions, holds and retention. The store has a new id.
///
/// The whole backup is verified before the target is touched. The target must be missing or
/// blank, unless [`Options::overwrite`] is set, and must not be open. The WAL has the original's
/// size unless the options give one; a [cap](Options::max_size) comes from the options only.
/// A [key](Options::key) opens the backup if that is encrypted, and encrypts the store in any case.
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
    progress: impl FnMut(Progress),
) -> Result<BackupInfo> {
    restore_chain([backup], target, options, progress)
}

/// Does the same with a full backup and the [incremental](crate::Store::backup_since) ones that
/// follow it, in any order. The store gets the state of the newest.
///
/// Every backup is verified, and so is the chain, before the target is touched.
///
/// # Errors
/// [`BackupError::MissingBase`](crate::BackupError::MissingBase) names a link that is missing.
pub fn restore_chain(
    backups: impl IntoIterator<Item = impl Into<Device>>,
    target: impl Into<Device>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<BackupInfo> {
    let mut chain =
        Chain::open(backups.into_iter().map(Into::into).collect(), &options, &mut progress)?;
    let mut info = chain.info().clone();
    let original = Original {
        wal_size: info.wal_size,
        max_size: info.max_size,
        least_space: chain.least_space(),
    };
    target.into().with(|target| {
        build(target, options, original, &mut |put| {
            chain.feed(put, &mut progress).map(|fed| info = fed)
        })
    })?;
    tracing::info!(info.partitions, info.records, info.bytes, "a backup is restored");
    Ok(info)
}
