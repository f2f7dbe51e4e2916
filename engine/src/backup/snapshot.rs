//! One point in a store's time, and the writing of it as a backup.

use std::mem;
use std::time::SystemTime;

use barelog_nvme::{Extent, Proof, Queue};
use barelog_wal::Mark;

use super::copier::Copier;
use super::destination::Destination;
use super::items::{Item, ItemWriter};
use super::manifest::{self, Manifest};
use crate::beside::{Examined, examine};
use crate::checkpoint::{Current, Superblocks};
use crate::format::superblock::Superblock;
use crate::open::{Opened, open_from};
use crate::storage::{Pin, Storage};
use crate::{
    BackupError, BackupInfo, Damage, Device, Error, Options, Part, Progress, Recovery, Result,
};

/// The most that the buffers and caches for reading a snapshot take.
const MEMORY_BUDGET: u64 = 64 << 20;
/// A base's name is only a hint, and an item is short.
const LONGEST_NAME: usize = 4096;

/// A store as it was at one moment, from [`Core::snapshot`](crate::polled::Core::snapshot). It can
/// move to another thread.
///
/// Until it is dropped, the store reuses none of the space that it had in use then, unless appends
/// would otherwise find it full: the backup then fails with [`BackupError::Overtaken`]. A lock on the
/// device stays even if the store is closed.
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
        let options = storage.options.clone().read_only(true);
        Ok(Self {
            queue: storage.queue.add_queue()?,
            superblock: Superblock { closed, ..superblock.clone() },
            end: wal_end.unwrap_or(superblock.wal),
            options: options.memory_budget(storage.options.memory_budget.min(MEMORY_BUDGET)),
            time: storage.clock.now(),
            catalog: storage.pins.pin(current.chain.extents().collect()),
            records: storage.pins.pin(current.usage.clone()),
        })
    }

    /// Writes it as a backup, on this thread, as [`Store::backup`](crate::Store::backup) does.
    pub fn backup(
        self,
        target: impl Into<Device>,
        progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        self.write(None, target.into(), progress)
    }

    /// Writes it as an incremental backup, as [`Store::backup_since`](crate::Store::backup_since) does.
    pub fn backup_since(
        self,
        base: impl Into<Device>,
        target: impl Into<Device>,
        progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        self.write(Some(base.into()), target.into(), progress)
    }

    fn write(
        self,
        base: Option<Device>,
        target: Device,
        mut progress: impl FnMut(Progress),
    ) -> Result<BackupInfo> {
        let options = self.options.clone();
        let mut destination =
            Destination::open(target, options.clone().read_only(false), base.is_none())?;
        let base = base.map(|base| self.read_base(base, &mut progress)).transpose()?;
        let mut writer = Writer {
            queue: &mut destination.queue,
            base,
            options: &options,
            progress: &mut progress,
        };
        let device = self.queue.name().to_owned();
        let written = match self.queue.is_beside_writer() {
            true => self.write_beside_owner(&mut writer),
            false => self.write_pinned(&mut writer),
        };
        let proof = written.map_err(|error| error.on(&device))?;
        let info =
            manifest::read(&mut destination.queue, options.key.as_ref(), None, &mut progress)?.info;
        destination.publish(proof)?;
        tracing::info!(info.partitions, info.records, info.bytes, "a backup is published");
        Ok(info)
    }

    fn read_base(
        &self,
        base: Device,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Manifest, String)> {
        let mut name = base.name();
        let read = base.open(&self.options).and_then(|mut queue| {
            let found = manifest::read(&mut queue, self.options.key.as_ref(), None, progress)?;
            let is_ours = found.info.store_id == self.superblock.store_id;
            is_ours.then_some(found).ok_or(BackupError::OtherStore.into())
        });
        let found = read.map_err(|error| error.in_backup(&name))?;
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        Ok((found, name))
    }

    fn write_pinned(self, writer: &mut Writer) -> Result<Proof> {
        let Self { queue, superblock, end, options, time, catalog, records } = self;
        let ring = superblock.ring();
        let opened =
            open_from(queue, Superblocks::withheld(superblock), Recovery::default(), &options);
        let store = unless_revoked(&catalog, opened)?;
        drop(catalog);
        // A halted store has no seal, so a replay would take the loss of its last groups for a torn tail.
        let reached = store.writes.proven();
        if reached.sequence < end.sequence {
            let lost = Extent::new(ring.address(reached.position), ring.block_size.into());
            return Err(Damage::new(Part::Wal, lost).into());
        }
        let copied = writer.copy(store, time, || unless_revoked(&records, Ok(())));
        let items = unless_revoked(&records, copied)?;
        drop(records);
        items.chunks.finish()
    }

    /// No pin of this process holds the owner, so the store is read as it is now.
    fn write_beside_owner(self, writer: &mut Writer) -> Result<Proof> {
        let clock = self.queue.clock();
        let written = examine(self.queue, &self.options, |store| {
            writer.copy(store, clock.now(), || Ok(()))?.chunks.finish()
        });
        written.map_err(|error| match error {
            Error::Overtaken => BackupError::Overtaken.into(),
            other => other,
        })
    }
}

/// A backup ends at the first damage.
impl Examined for Proof {
    fn damage(&self) -> &[Damage] {
        &[]
    }
}

/// The outcome of reading pinned space. Once that is reused, what is read there looks like damage.
fn unless_revoked<T>(pin: &Pin, outcome: Result<T>) -> Result<T> {
    if pin.is_revoked() { Err(BackupError::Overtaken.into()) } else { outcome }
}

struct Writer<'a> {
    queue: &'a mut Queue,
    /// With its name.
    base: Option<(Manifest, String)>,
    options: &'a Options,
    progress: &'a mut dyn FnMut(Progress),
}

impl Writer<'_> {
    /// Writes a store's items from the start of the queue's device, while `check` lets it.
    fn copy(
        &mut self,
        store: Opened,
        time: SystemTime,
        check: impl Fn() -> Result<()>,
    ) -> Result<ItemWriter<'_>> {
        let Self { queue, base, options, progress } = self;
        let superblock = store.checkpoints.current().superblocks.current();
        let (Superblock { store_id, max_size, .. }, wal_size) =
            (superblock.clone(), superblock.wal_limit());
        let mut items = ItemWriter::new(queue, base.is_some(), options.key.as_ref())?;
        items.write(Item::Origin { store_id, wal_size, max_size, time: time.into() }, &[])?;
        if let Some((base, name)) = base {
            items.write(Item::Base { id: base.id, name }, &[])?;
        }
        let (total, mut reported) = (store.storage.used(), 0);
        let mut written = |done| {
            if mem::replace(&mut reported, done) < done {
                progress(Progress { verifying: false, done, total: total.max(done) });
            }
            check()
        };
        Copier::copy(items, (store, base.as_ref().map(|(base, _)| base)), &mut written)
    }
}
