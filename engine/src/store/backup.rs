//! A backup of a store that is in use.

use super::Store;
use crate::{BackupInfo, Device, Error, Progress, Result};

impl Store {
    /// Writes a backup, on this thread: all partitions at one point in time, which comes after
    /// all that was submitted before the call. [`restore`](crate::restore()) makes a store of it.
    ///
    /// The store goes on meanwhile, but the space of what is trimmed or deleted comes back only
    /// once the records are copied. If appends need it sooner, they take it, and the backup fails
    /// with [`Overtaken`](crate::BackupError::Overtaken).
    /// A read-only or halted store can be backed up too.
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
        match self.checkpoint().and_then(|token| token.wait()) {
            Ok(()) | Err(Error::ReadOnly | Error::Halted(_)) => {}
            Err(error) => return Err(error),
        }
        let snapshot = self.shared().lock().core()?.snapshot()?;
        let outcome = snapshot.backup(target, progress);
        // The driver releases what the snapshot held, and may be asleep.
        self.shared().lock().wake_driver();
        outcome
    }
}
