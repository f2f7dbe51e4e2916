//! fjall. It has no group commit: it syncs while it holds its journal's mutex.

use anyhow::Result;
use fjall::config::CompressionPolicy;
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
};

use super::log::{Batch, Log, SEGMENT, Settings, index_of};

/// From this size on, it is faster with the values kept out of its tree.
const SEPARATED: u64 = 1024;

pub(super) struct Fjall {
    database: Database,
    records: Keyspace,
}

impl Fjall {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        let none = CompressionType::None;
        let database = Database::builder(settings.folder).journal_compression(none).open()?;
        let blobs = KvSeparationOptions::default().compression(none);
        let records = database.keyspace("records", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(SEGMENT)
                .data_block_compression_policy(CompressionPolicy::disabled())
                .with_kv_separation((settings.record_bytes >= SEPARATED).then_some(blobs))
        })?;
        Ok(Self { database, records })
    }
}

impl Log for Fjall {
    fn append(&self, batch: &Batch) -> Result<()> {
        let mut write = self.database.batch().durability(Some(PersistMode::SyncData));
        for (index, record) in batch.records() {
            write.insert(&self.records, batch.key(index), record);
        }
        Ok(write.commit()?)
    }

    fn recovered(&self) -> Result<u64> {
        self.records.last_key_value().map_or(Ok(0), |last| index_of(&last.key()?))
    }
}
