//! The calls that only look.

use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use barelog_segments::Offset;

use super::{Core, Cursor, Partition, Snapshot};
use crate::checkpoint::Current;
use crate::format::features::Features;
use crate::format::superblock::{FORMAT_VERSION, WAL_START};
use crate::metadata::{Kind, offset_in};
use crate::{
    Compression, Error, Info, Metrics, PartitionInfo, Record, Recovery, Result, Retention, Scrub,
    SpaceUse,
};

impl Core {
    /// The partition of this name, which must exist.
    pub fn existing_partition(&self, name: &str) -> Result<Partition> {
        let id = self.partitions.find(name).filter(|&id| self.partitions[id].is_listed());
        id.map(|id| self.handle(id)).ok_or_else(|| Error::NoSuchPartition(name.into()))
    }

    /// The partitions, in the order of their names.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, Partition)> {
        let listed = self.partitions.named().filter(|(_, partition)| partition.is_listed());
        listed.map(|(id, partition)| (&*partition.name, self.handle(id)))
    }

    /// The cursor's next record, or `None` if there is none now. If it is pending, poll
    /// the core and ask again.
    ///
    /// After [`Error::Damaged`] the cursor is past the damage. After any other error it is where
    /// it was.
    pub fn read(&mut self, cursor: &mut Cursor) -> Poll<Option<Result<Record>>> {
        if let Err(forked) = self.check_process() {
            return Poll::Ready(Some(Err(forked)));
        }
        self.show_staged(cursor);
        self.reader().read(cursor)
    }

    /// Gives a cursor its next records, unchecked. Returns false at the end.
    pub(crate) fn refill(&mut self, cursor: &mut Cursor) -> Poll<Result<bool>> {
        self.show_staged(cursor);
        self.reader().refill(cursor)
    }

    /// Lets a reader of records in flight see those in the partition's open run.
    #[inline]
    fn show_staged(&mut self, cursor: &Cursor) {
        if cursor.in_flight && self.check_writable().is_ok() {
            self.writes.recall(cursor.partition.id, &mut self.partitions, &self.storage);
        }
    }

    /// Asks for an [`Event::Moved`](crate::event::Event::Moved) when the partition's durable bounds
    /// move, and with `in_flight` also when its head does.
    pub(crate) fn watch(&mut self, partition: Partition, in_flight: bool) {
        let watched = &mut self.partitions[partition.id].watched;
        (watched.durable, watched.head) = (true, watched.head || in_flight);
    }

    pub(crate) fn name_of(&self, partition: Partition) -> Result<Arc<str>> {
        Ok(Arc::clone(&self.resolve(partition)?.name))
    }

    /// The offsets of the partition's durable records.
    pub fn offsets(&self, partition: Partition) -> Result<Range<u64>> {
        self.resolve(partition).map(|found| found.durable.first.0..found.durable.next.0)
    }

    /// The offset that the partition's next record will get, after those in flight.
    pub fn next_offset(&self, partition: Partition) -> Result<u64> {
        self.resolve(partition).map(|found| found.next_offset().0)
    }

    /// The durable value of a key of the partition's metadata.
    pub fn metadata(&self, partition: Partition, key: &[u8]) -> Result<Option<&[u8]>> {
        self.resolve(partition).map(|found| found.metadata(&Kind::User.key(key)))
    }

    /// The partition's durable metadata, in the order of its keys.
    pub fn all_metadata(
        &self,
        partition: Partition,
    ) -> Result<impl Iterator<Item = (&[u8], &[u8])>> {
        self.resolve(partition).map(|found| found.metadata_of(Kind::User))
    }

    /// A consumer's durable position.
    pub fn position(&self, partition: Partition, name: &str) -> Result<Option<u64>> {
        let value = self.resolve(partition)?.metadata(&Kind::Position.key(name.as_bytes()));
        Ok(value.and_then(offset_in).map(|offset| offset.0))
    }

    /// The durable positions of the partition's consumers, in the order of their names.
    pub fn positions(&self, partition: Partition) -> Result<Vec<(String, u64)>> {
        Ok(self.resolve(partition)?.marks(Kind::Position).map(owned).collect())
    }

    /// The partition's durable holds, in the order of their names.
    pub fn holds(&self, partition: Partition) -> Result<Vec<(String, u64)>> {
        Ok(self.resolve(partition)?.marks(Kind::Hold).map(owned).collect())
    }

    /// The partition's durable retention.
    pub fn retention(&self, partition: Partition) -> Result<Retention> {
        Ok(self.resolve(partition)?.retention().unwrap_or_default())
    }

    /// The partition's durable compression.
    pub fn compression(&self, partition: Partition) -> Result<Compression> {
        Ok(Compression::of(self.resolve(partition)?.durable.codec))
    }

    /// The store's shape and partitions.
    pub fn info(&self) -> Info {
        let (superblock, space) =
            (self.checkpoints.current().superblocks.current(), &self.storage.space);
        let describe = |(_, partition): (_, &crate::partition::Partition)| {
            let size = partition.size();
            PartitionInfo {
                name: (*partition.name).into(),
                first_offset: partition.durable.first.0,
                next_offset: partition.durable.next.0,
                bytes: size.stored,
                original_bytes: size.original(),
                compression: Compression::of(partition.durable.codec),
                lowest_hold: partition
                    .marks(Kind::Hold)
                    .min_by_key(|&(_, offset)| offset)
                    .map(owned),
            }
        };
        Info {
            backend: self.storage.queue.backend(),
            format_version: FORMAT_VERSION,
            store_id: superblock.store_id,
            block_size: superblock.block_size,
            can_upgrade: !superblock.features.has(Features::ALL),
            encrypted: superblock.key.is_some(),
            wal_size: superblock.wal_limit(),
            superblocks: WAL_START.0 + self.storage.mirrors.bytes(),
            wal: superblock.wal_size + self.storage.wal_parts,
            dead: space.dead(),
            size: space.area().end().0,
            max_size: superblock.max_size,
            used: self.storage.used(),
            unused: space.free() + self.storage.deallocated(),
            partitions: self.partitions.named().map(describe).collect(),
        }
    }

    /// The store as of its last checkpoint, for a backup. To include all that was submitted so
    /// far, wait for a [`checkpoint`](Self::checkpoint) first.
    ///
    /// A read-only or halted core makes no checkpoint, and its snapshot has all that it serves.
    /// Beside another process, that is the store as it is when the backup begins.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let (path, file) = (folder.path().join("log"), folder.path().join("log.backup"));
    /// # let mut core = barelog::polled::Core::create(path, Default::default())?;
    /// core.partition("orders")?;
    /// let checkpoint = core.checkpoint()?;
    /// core.wait_for(&checkpoint)?;
    /// let snapshot = core.snapshot()?;
    /// let backup = std::thread::spawn(move || snapshot.backup(file, |_| {}));
    /// // The core goes on meanwhile.
    /// assert_eq!(backup.join().unwrap()?.partitions, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        // A WAL that is being written cannot be replayed. One that nobody writes stays whole.
        let replays = matches!(self.check_writable(), Err(Error::ReadOnly | Error::Halted(_)));
        let wal_end = replays.then(|| self.writes.proven());
        Snapshot::new(&mut self.storage, self.checkpoints.current(), wal_end)
    }

    /// Where each superblock is mirrored.
    pub(crate) fn mirrors(&self) -> &[barelog_nvme::Address] {
        self.storage.mirrors.addresses()
    }

    pub(crate) fn current_checkpoint(&self) -> &Current {
        self.checkpoints.current()
    }

    /// The report of the last scrub that has finished since the open, if any.
    pub fn last_scrub(&self) -> Option<&Scrub> {
        self.scrubs.last()
    }

    /// What the open found.
    pub fn recovery(&self) -> &Recovery {
        &self.recovery
    }

    /// What the user should know of the open, such as a fallback or an option that was ignored.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A snapshot of its work and state.
    pub fn metrics(&self) -> Metrics {
        let (counters, written) = (self.storage.queue.counters(), self.writes.metrics());
        Metrics {
            checkpoints: self.checkpoints.published(),
            compacted_bytes: self.storage.compacted,
            barriers: counters.flushes + counters.durable_writes,
            device_reads: counters.reads,
            device_bytes_read: counters.bytes_read,
            device_bytes_written: counters.bytes_written,

            checkpoint_latency: self.checkpoints.latency(),
            size: self.storage.space.area().end().0,
            space: SpaceUse { wal: written.space.wal, ..self.space_use() },
            oldest_pending_io: self.storage.queue.oldest_transfer(),
            ..written
        }
    }

    /// What holds the space beyond the WAL.
    fn space_use(&self) -> SpaceUse {
        let Self { storage, writes, .. } = self;
        let ((pinned, set_aside), catalog) =
            (storage.withheld(), self.checkpoints.current().chain.bytes());
        let free = (writes.spare(storage).max(0) as u64).min(storage.space.free());
        SpaceUse {
            records: storage.used().saturating_sub(pinned + set_aside + catalog),
            catalog,
            pinned,
            set_aside,
            reserved: storage.space.free() - free,
            free,
            ..SpaceUse::default()
        }
    }
}

fn owned((name, offset): (&[u8], Offset)) -> (String, u64) {
    (String::from_utf8_lossy(name).into(), offset.0)
}
