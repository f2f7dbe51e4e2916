//! okaywal. When it recycles, a checkpoint discards the segment, so it retains nothing.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use okaywal::{Configuration, Entry, EntryId, LogManager, SegmentReader, WriteAheadLog};

use super::log::{Batch, Log, SEGMENT, Settings};
use crate::units::MIB;

pub(super) struct Okaywal {
    wal: WriteAheadLog,
    recovered: Arc<AtomicU64>,
    recycles: bool,
}

impl Okaywal {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        let (recovered, recycles) = (Arc::<AtomicU64>::default(), settings.recycled > 0);
        let wal = Configuration::default_for(settings.folder)
            .preallocate_bytes(SEGMENT as u32)
            .checkpoint_after_bytes(if recycles { SEGMENT - 2 * MIB } else { u64::MAX })
            .buffer_bytes(MIB as usize)
            .open(CountChunks(Arc::clone(&recovered)))?;
        Ok(Self { wal, recovered, recycles })
    }
}

impl Log for Okaywal {
    fn append(&self, batch: &Batch) -> Result<()> {
        let mut entry = self.wal.begin_entry()?;
        for (_, record) in batch.records() {
            entry.write_chunk(record)?;
        }
        entry.commit()?;
        Ok(())
    }

    fn recovered(&self) -> Result<u64> {
        Ok(self.recovered.load(Relaxed))
    }

    fn priming(&self) -> u64 {
        if self.recycles { 2 * SEGMENT } else { 0 }
    }
}

#[derive(Debug)]
struct CountChunks(Arc<AtomicU64>);

impl LogManager for CountChunks {
    fn recover(&mut self, entry: &mut Entry<'_>) -> io::Result<()> {
        let chunks = entry.read_all_chunks()?.map_or(0, |chunks| chunks.len());
        self.0.fetch_add(chunks as u64, Relaxed);
        Ok(())
    }

    fn checkpoint_to(
        &mut self,
        _: EntryId,
        _: &mut SegmentReader,
        _: &WriteAheadLog,
    ) -> io::Result<()> {
        Ok(())
    }
}
