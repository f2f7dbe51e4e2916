//! wal-db, on one growing file. An append is a `pwrite`, and concurrent syncs share an `fdatasync`.
//!
//! It has no call for a batch, and no partitions.

use anyhow::Result;
use wal_db::Wal;

use super::log::{Batch, Log, Settings};

pub(super) struct WalDb(Wal);

impl WalDb {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        Ok(Self(Wal::open(settings.folder.join("log"))?))
    }
}

impl Log for WalDb {
    /// Unlike `sync`, `append_and_sync` does not wait for what other threads append after it.
    fn append(&self, batch: &Batch) -> Result<()> {
        let (earlier, last) = batch.payload.split_at(batch.payload.len() - batch.record_bytes);
        for record in earlier.chunks_exact(batch.record_bytes) {
            let _lsn = self.0.append(record)?;
        }
        let _lsn = self.0.append_and_sync(last)?;
        Ok(())
    }

    fn recovered(&self) -> Result<u64> {
        Ok(self.0.iter()?.try_fold(0, |count, record| record.map(|_| count + 1))?)
    }
}
