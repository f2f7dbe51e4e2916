//! The calls that only look.

use std::ops::Range;
use std::task::{Poll, ready};

use super::{Core, Cursor, Partition};
use crate::format::superblock::FORMAT_VERSION;
use crate::{Error, Info, Metrics, PartitionInfo, Record, Recovery, Result};

impl Core {
    /// The partition of this name, which must exist.
    pub fn existing_partition(&self, name: &str) -> Result<Partition> {
        let id = self.partitions.find(name).filter(|&id| !self.partitions[id].head.deleted);
        id.map(|id| self.handle(id)).ok_or_else(|| Error::NoSuchPartition(name.into()))
    }

    /// The cursor's next durable record, or `None` if there is none now. If it is pending, poll
    /// the core and ask again.
    ///
    /// After [`Error::Damaged`] the cursor is past the damage. After any other error it is where
    /// it was.
    pub fn read(&mut self, cursor: &mut Cursor) -> Poll<Option<Result<Record>>> {
        loop {
            if let Some(record) = cursor.next_at_hand() {
                return Poll::Ready(Some(record));
            }
            match ready!(self.refill(cursor)) {
                Ok(true) => {}
                Ok(false) => return Poll::Ready(None),
                Err(error) => return Poll::Ready(Some(Err(error))),
            }
        }
    }

    /// Hands a cursor its next records, unchecked. Returns false at the end.
    pub(crate) fn refill(&mut self, cursor: &mut Cursor) -> Poll<Result<bool>> {
        self.resolve(cursor.partition)?;
        let refilled = ready!(self.reads.refill(cursor, &self.partitions, &mut self.storage));
        if let Err(Error::Damaged(damage)) = &refilled
            && let Some((_, offsets)) = &damage.records
        {
            cursor.skip_to(offsets.end);
        }
        Poll::Ready(refilled)
    }

    /// The offsets of the partition's durable records.
    pub fn offsets(&self, partition: Partition) -> Result<Range<u64>> {
        self.resolve(partition).map(|found| found.durable.first.0..found.durable.next.0)
    }

    /// The offset that the partition's next record will get, after those in flight.
    pub fn next_offset(&self, partition: Partition) -> Result<u64> {
        self.resolve(partition).map(|found| found.head.next.0)
    }

    /// The durable value of a key of the partition's metadata.
    pub fn metadata(&self, partition: Partition, key: &[u8]) -> Result<Option<&[u8]>> {
        self.resolve(partition).map(|found| found.metadata(key))
    }

    /// The partition's durable metadata, in the order of its keys.
    pub fn all_metadata(
        &self,
        partition: Partition,
    ) -> Result<impl Iterator<Item = (&[u8], &[u8])>> {
        self.resolve(partition).map(|found| found.all_metadata())
    }

    /// The store's shape and partitions.
    pub fn info(&self) -> Info {
        let (superblock, space) =
            (self.checkpoints.current.superblocks.current(), &self.storage.space);
        let describe = |(_, partition): (_, &crate::partition::Partition)| PartitionInfo {
            name: (*partition.name).into(),
            first_offset: partition.durable.first.0,
            next_offset: partition.durable.next.0,
        };
        Info {
            backend: self.storage.queue.backend(),
            format_version: FORMAT_VERSION,
            store_id: superblock.store_id,
            block_size: superblock.block_size,
            wal_size: superblock.wal_size,
            size: space.area().end().0,
            max_size: superblock.max_size,
            used: self.storage.used(),
            free: space.free(),
            partitions: self.partitions.named().map(describe).collect(),
        }
    }

    /// What the open found.
    pub fn recovery(&self) -> &Recovery {
        &self.recovery
    }

    /// What the user should know of how the device was opened, such as a fallback and its cause.
    pub fn notes(&self) -> &[String] {
        self.storage.queue.notes()
    }

    /// Counts since the open.
    pub fn metrics(&self) -> Metrics {
        let counters = self.storage.queue.counters();
        Metrics {
            checkpoints: self.checkpoints.published,
            barriers: counters.flushes + counters.durable_writes,
            device_reads: counters.reads,
            device_bytes_read: counters.bytes_read,
            device_bytes_written: counters.bytes_written,
            retained_bytes: self.writes.budget.retained(&self.writes.log).0,
            ..self.metrics
        }
    }
}
