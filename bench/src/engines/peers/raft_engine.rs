//! TiKV's raft-engine. A partition is a Raft group.

use anyhow::{Context, Result};
use protobuf::well_known_types::BytesValue;
use raft_engine::{Config, Engine, LogBatch, MessageExt, ReadableSize};

use super::log::{Batch, Log, SEGMENT, Settings};
use crate::units::MIB;

pub(super) struct RaftEngine(Engine);

/// Entries must be protobuf messages. Ours keep their index in the record's first 8 bytes.
impl MessageExt for RaftEngine {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        u64::from_le_bytes(*entry.value.first_chunk().expect("the job was checked"))
    }
}

impl RaftEngine {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        Ok(Self(Engine::open(Config {
            dir: settings.folder.to_str().context("raft-engine needs a path in UTF-8")?.into(),
            batch_compression_threshold: ReadableSize(0),
            target_file_size: ReadableSize(SEGMENT),
            enable_log_recycle: true,
            prefill_for_recycle: settings.recycled > 0,
            prefill_limit: Some(ReadableSize(settings.recycled)),
            ..Default::default()
        })?))
    }
}

impl Log for RaftEngine {
    fn append(&self, batch: &Batch) -> Result<()> {
        let entry = |(index, record): (u64, &[u8])| BytesValue {
            value: [&index.to_le_bytes(), &record[8..]].concat(),
            ..Default::default()
        };
        let entries: Vec<_> = batch.records().map(entry).collect();
        let mut write = LogBatch::default();
        write.add_entries::<Self>(batch.partition, &entries)?;
        self.0.write(&mut write, true)?;
        Ok(())
    }

    fn recovered(&self) -> Result<u64> {
        Ok(self.0.last_index(0).unwrap_or(0))
    }

    /// The first file is never a prefilled one.
    fn priming(&self) -> u64 {
        SEGMENT + MIB
    }
}
