//! One point in a store's time, and the writing of it as a backup.

use std::task::Poll;
use std::time::SystemTime;

use barelog_nvme::{Extent, Queue};
use barelog_segments::{LOST, PartitionId, Timestamp, encoded_length, put_record};
use barelog_wal::Mark;

use super::destination::Destination;
use super::items::{self, Item, ItemWriter, RUN};
use crate::checkpoint::{Current, Superblocks};
use crate::format::superblock::Superblock;
use crate::open::{Opened, open_from};
use crate::read::Cursor;
use crate::storage::{Pin, Storage};
use crate::{
    BackupError, BackupInfo, Damage, Device, Error, Options, Part, Progress, Record, Recovery,
    Result,
};

/// The most that the buffers and caches for reading a snapshot take.
const MEMORY_BUDGET: u64 = 64 << 20;

/// A store as it was at one moment, from [`Core::snapshot`](crate::polled::Core::snapshot). It can
/// move to another thread.
///
/// Until it is dropped, the store reuses none of the space that it had in use then, unless appends
/// would otherwise find it full: the backup then fails with [`BackupError::Overtaken`]. The device
/// stays locked even if the store is closed.
#[derive(Debug)]
#[must_use = "it holds space until it is dropped"]
pub struct Snapshot {
    queue: Queue,
    superblock: Superblock,
    /// Where the replay of its WAL must get to.
    end: Mark,
    options: Options,
    time: SystemTime,
    /// It goes as soon as the catalog is read: the reserve has room for one more catalog only.
    catalog: Pin,
    records: Pin,
}

impl Snapshot {
    /// The current checkpoint, and with `wal_end` also the groups of the WAL up to there.
    pub(crate) fn new(
        storage: &mut Storage,
        current: &Current,
        wal_end: Option<Mark>,
    ) -> Result<Self> {
        let superblock = current.superblocks.current();
        let closed = superblock.closed || wal_end.is_none();
        Ok(Self {
            queue: storage.queue.add_queue()?,
            superblock: Superblock { closed, ..superblock.clone() },
            end: wal_end.unwrap_or(superblock.wal),
            options: storage.options.clone(),
            time: storage.clock.now(),
            catalog: storage.pins.pin(current.chain.extents().collect()),
            records: storage.pins.pin(current.usage.clone()),
        })
    }

    /// Writes it as a backup, on this thread, as [`Store::backup`](crate::Store::backup) does.
    pub fn backup(
        self,
        target: impl Into<Device>,
        mut progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        let Self { queue, superblock, end, mut options, time, catalog, records } = self;
        let (Superblock { store_id, max_size, .. }, wal_size) =
            (superblock.clone(), superblock.wal_limit());
        options.memory_budget = options.memory_budget.min(MEMORY_BUDGET);

        let ring = superblock.ring();
        let mut destination = Destination::open(target.into(), options.clone().read_only(false))?;
        let (superblocks, options) = (Superblocks::withheld(superblock), options.read_only(true));
        let device = queue.name().to_owned();
        let opened = open_from(queue, superblocks, Recovery::default(), &options);
        let mut store = unless_revoked(&catalog, opened).map_err(|error| error.on(&device))?;
        drop(catalog);
        // A halted store has no seal, so a replay would take the loss of its last groups for a torn tail.
        let reached = store.writes.proven();
        if reached.sequence < end.sequence {
            let lost = Extent::new(ring.address(reached.position), ring.block_size.into());
            return Err(Error::from(Damage::new(Part::Wal, lost)).on(&device));
        }

        let mut items = ItemWriter::new(&mut destination.queue)?;
        let time = Timestamp::from(time);
        items.write(Item::Origin { store_id, wal_size, max_size, time }, &[])?;
        let total = store.storage.used();
        let mut copy = Copier {
            items,
            run: Run::default(),
            lost: 0,
            progress: &mut progress,
            total,
            pin: &records,
        };
        let ids: Vec<_> = store.partitions.named().map(|(id, _)| id).collect();
        let (partitions, mut count) = (ids.len() as u64, 0);
        for id in ids {
            unless_revoked(&records, copy.partition(&mut store, id))?;
            let bounds = store.partitions[id].durable;
            count += bounds.next - bounds.first;
        }
        let mut items = copy.items;
        drop((store, records));

        // The count is the catalog's, so a record that was passed over fails the verification.
        items.write(Item::End { partitions, records: count }, &[])?;
        let proof = items.chunks.finish()?;
        let info = items::read(&mut destination.queue, None, &mut progress)?;
        destination.publish(proof)?;
        tracing::info!(info.partitions, info.records, info.bytes, "a backup is published");
        Ok(info)
    }
}

/// The outcome of reading pinned space. Once that is reused, what is read there looks like damage.
fn unless_revoked<T>(pin: &Pin, outcome: Result<T>) -> Result<T> {
    if pin.is_revoked() { Err(BackupError::Overtaken.into()) } else { outcome }
}

/// Records of one time that have no item yet.
#[derive(Default)]
struct Run {
    time: Timestamp,
    count: u32,
    records: Vec<u8>,
}

struct Copier<'a, 'b> {
    items: ItemWriter<'a>,
    run: Run,
    /// Records after the run that a salvage left as lost.
    lost: u64,
    progress: &'b mut dyn FnMut(Progress),
    total: u64,
    pin: &'b Pin,
}

impl Copier<'_, '_> {
    fn partition(&mut self, store: &mut Opened, id: PartitionId) -> Result<()> {
        let (name, bounds) = (&store.partitions[id].name, store.partitions[id].durable);
        self.write(Item::Partition { name, first_offset: bounds.first })?;
        self.run.time = Timestamp::default();
        let mut cursor = Cursor::new(store.reader().handle(id), ..);
        loop {
            match store.reader().read(&mut cursor) {
                Poll::Pending => store.storage.wait_for_loads(),
                Poll::Ready(Some(Ok(record))) => self.add(&record)?,
                Poll::Ready(Some(Err(Error::Damaged(damage)))) => {
                    let lost = damage.lost_offsets().ok_or(Error::Damaged(damage))?;
                    self.lost += lost.end - lost.start;
                }
                Poll::Ready(Some(Err(error))) => return Err(error),
                Poll::Ready(None) => break,
            }
        }
        self.end_loss(bounds.timestamp)?;
        if bounds.timestamp > self.run.time {
            self.write(Item::Run { time: bounds.timestamp, count: 0, length: 0 })?;
        }
        let mut metadata = store.partitions[id].all_metadata();
        metadata.try_for_each(|(key, value)| self.write(Item::Metadata { key, value }))
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        let (time, length) = (Timestamp::from(record.timestamp()), encoded_length(record.len()));
        if time != self.run.time || self.run.records.len() + length > RUN || self.lost > 0 {
            self.end_loss(time)?;
        }
        let run = &mut self.run;
        let start = run.records.len();
        run.records.resize(start + length, 0);
        put_record(&mut run.records[start..], record);
        (run.time, run.count) = (time, run.count + 1);
        Ok(())
    }

    /// Ends the run, and the lost records after it, which are no newer than `time`.
    fn end_loss(&mut self, time: Timestamp) -> Result<()> {
        self.end_run()?;
        let mut runs = items::lost_runs(std::mem::take(&mut self.lost), time);
        runs.try_for_each(|run| self.items.write(run, LOST))
    }

    fn end_run(&mut self) -> Result<()> {
        let Run { time, count, ref records } = self.run;
        if count == 0 {
            return Ok(());
        }
        self.write(Item::Run { time, count, length: records.len() as u32 })
    }

    /// Writes an item, and the records at hand.
    fn write(&mut self, item: Item) -> Result<()> {
        let before = self.items.chunks.written();
        self.items.write(item, &self.run.records)?;
        self.run.records.clear();
        self.run.count = 0;
        let done = self.items.chunks.written();
        if done > before {
            (self.progress)(Progress { verifying: false, done, total: self.total.max(done) });
        }
        unless_revoked(self.pin, Ok(()))
    }
}
