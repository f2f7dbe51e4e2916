//! A backup of a store that is in use.

use super::Store;
use crate::backup::Snapshot;
use crate::{BackupInfo, Device, Error, Progress, Result};

impl Store {
    /// Writes a backup, on this thread: all partitions at one point in time, which comes after
    /// all that was submitted before the call. [`restore`](crate::restore()) makes a store of it.
    ///
    /// The store goes on meanwhile, but the space of what is trimmed or deleted comes back only
    /// once the records are copied. If appends need it sooner, they take it, and the backup fails
    /// with [`Overtaken`](crate::BackupError::Overtaken).
    /// A read-only or halted store can be backed up too, also beside the process that writes it.
    /// The backup of an encrypted store is encrypted under the same [key](crate::Options::key).
    ///
    /// `target` is a new or empty file, an earlier backup, or a blank device. A file gets its
    /// name only when all its writes are proven durable and it has been read back, so after any
    /// failure the earlier backup stands. Damage in the store is an [error](Error::Damaged).
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(folder.path().join("log"), Default::default())?;
    /// # let file = folder.path().join("log.backup");
    /// store.partition("orders")?.writer().append(b"one espresso")?.wait()?;
    /// let backup = store.backup(&file, |progress| println!("{} bytes", progress.done))?;
    /// assert_eq!(backup.records, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn backup(
        &self,
        target: impl Into<Device>,
        progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        self.backup_with(|snapshot| snapshot.backup(target, progress))
    }

    /// Writes an *incremental* backup, which holds only the records that the earlier backup `base`
    /// and its own bases lack, and all metadata. [`restore_chain`](crate::restore_chain()) makes a
    /// store of them all.
    ///
    /// `base` is read whole and checked first. `target` must not be a backup, which could be one of
    /// those bases. All else is as for [`backup`](Self::backup).
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let [monday, tuesday, copy] = ["monday", "tuesday", "copy"].map(|name| folder.path().join(name));
    /// # let store = barelog::Store::in_memory()?;
    /// let mut orders = store.partition("orders")?.writer();
    /// orders.append(b"one espresso")?.wait()?;
    /// store.backup(&monday, |_| {})?;
    /// orders.append(b"two teas")?.wait()?;
    /// assert_eq!(store.backup_since(&monday, &tuesday, |_| {})?.records, 1);
    ///
    /// let restored = barelog::restore_chain([&monday, &tuesday], &copy, Default::default(), |_| {})?;
    /// assert_eq!(restored.records, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn backup_since(
        &self,
        base: impl Into<Device>,
        target: impl Into<Device>,
        progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        self.backup_with(|snapshot| snapshot.backup_since(base, target, progress))
    }

    fn backup_with(
        &self,
        write: impl FnOnce(Snapshot) -> Result<BackupInfo>,
    ) -> Result<BackupInfo> {
        match self.checkpoint().and_then(|token| token.wait()) {
            Ok(()) | Err(Error::ReadOnly | Error::Halted(_)) => {}
            Err(error) => return Err(error),
        }
        let snapshot = self.shared().lock().core()?.snapshot()?;
        let outcome = write(snapshot);
        // The driver releases what the snapshot held, and may be asleep.
        self.shared().lock().wake_driver();
        outcome
    }
}
