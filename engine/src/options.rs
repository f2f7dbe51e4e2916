//! How to open or make a store.

use std::time::Duration;

use barelog_nvme::{DeviceOptions, IoMode};
use barelog_wal::{BodyWork, GroupLimits, Retained, WalExtent};

use crate::{Error, Key, Result};

const MIB: u64 = 1 << 20;
const SMALLEST_BUDGET: u64 = 4 * MIB;
/// The most that a small share takes in a pack, and so in the memory of a checkpoint.
const LARGEST_THRESHOLD: u64 = MIB;
const SLOWEST_SCRUB: u64 = 4 << 10;

/// Which devices are told of space that is new or was freed. The WAL and the reserve never are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deallocate {
    /// A drive or block device that offers it, but no file.
    #[default]
    Auto,
    /// A file too. It gets holes, and its file system gets the space back. Writing there again is
    /// slower; and a later open counts the holes as free space, although a file system that has
    /// filled since may fail the writes to them.
    Always,
    /// None.
    Never,
}

/// How to open or make a store. Sizes are in bytes.
///
/// ```
/// let options = barelog::Options::default().max_size(1 << 30).memory_budget(64 << 20);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Options {
    pub(crate) device: DeviceOptions,
    pub(crate) max_size: Option<u64>,
    pub(crate) wal_size: Option<u64>,
    pub(crate) overwrite: bool,
    pub(crate) upgrade: bool,
    pub(crate) key: Option<Key>,
    pub(crate) lock_timeout: Duration,
    pub(crate) deallocate: Deallocate,
    pub(crate) memory_budget: u64,
    pub(crate) retained_capacity: Retained,
    pub(crate) group: GroupLimits,
    pub(crate) body_threshold: Option<u64>,
    pub(crate) checksum_each_batch: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) scrub_interval: Option<Duration>,
    pub(crate) scrub_rate: u64,
    /// The open is part of a restore.
    pub(crate) restoring: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceOptions::default(),
            max_size: None,
            wal_size: None,
            overwrite: false,
            upgrade: false,
            key: None,
            lock_timeout: Duration::ZERO,
            deallocate: Deallocate::Auto,
            memory_budget: 256 * MIB,
            retained_capacity: Retained(1024 * MIB),
            group: GroupLimits { wal_extent: WalExtent(8 * MIB), body_work: BodyWork(8 * MIB) },
            body_threshold: None,
            checksum_each_batch: false,
            seed: None,
            scrub_interval: None,
            scrub_rate: 64 * MIB,
            restoring: false,
        }
    }
}

/// The memory budget, divided.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allotment {
    /// Bodies, and groups until their checkpoint.
    pub(crate) writes: usize,
    /// The lists of records that await a checkpoint.
    pub(crate) lists: usize,
    /// Records that were read from the device. The default just fits the largest batch.
    pub(crate) reads: usize,
    pub(crate) indexes: usize,
    /// Each of the buffer pools for checkpoints' writes and for reading metadata.
    pub(crate) background: usize,
}

impl Options {
    /// The back end for a path. The default is io_uring where it is allowed.
    pub fn io(mut self, mode: IoMode) -> Self {
        self.device.io = mode;
        self
    }

    /// Writes nothing, also after a crash: the WAL is then replayed in memory.
    ///
    /// On a file or a block device it takes no lock, so another process may have the store open for
    /// writing, or open it later. The reader then sees what that *owner* has acknowledged, within
    /// 200 ms.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.device.read_only = read_only;
        self
    }

    /// How long the device may take over one transfer before the store halts. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.device.timeout = timeout;
        self
    }

    /// How long an open waits for another to release the device, before it fails with
    /// [`OpenError::Locked`](crate::OpenError::Locked). By default it does not wait.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.lock_timeout = timeout;
        self
    }

    /// Encrypts a new store, and its backups, under this key. An existing store must be encrypted
    /// under it. [`rekey`](crate::rekey()) changes a store's key.
    pub fn key(mut self, key: Key) -> Self {
        self.key = Some(key);
        self
    }

    /// For a new store, the size that it never passes. By default a file grows until its file
    /// system is full, and a device is used whole.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = Some(bytes);
        self
    }

    /// For a new store, the size of the WAL: at least 1 MiB. The default is 64 MiB, or a quarter
    /// of a store that is too small for that. In a file, the default WAL begins at 1 MiB and grows
    /// to that size as the load needs; one whose size is given has it from the start, and keeps it
    /// until [`compact`](crate::compact).
    pub fn wal_size(mut self, bytes: u64) -> Self {
        self.wal_size = Some(bytes);
        self
    }

    /// Lets `create` and [`restore`](crate::restore()) destroy whatever the file or device holds.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Has a writable open give a store of an earlier release all the features of this one. That
    /// release then refuses the store. By default, a store keeps the format that it has.
    pub fn upgrade(mut self, upgrade: bool) -> Self {
        self.upgrade = upgrade;
        self
    }

    /// Whether to tell the device of space that holds nothing. By default a drive is told, and a
    /// file is not.
    pub fn deallocate(mut self, deallocate: Deallocate) -> Self {
        (self.deallocate, self.device.punch_holes) = (deallocate, deallocate == Deallocate::Always);
        self
    }

    /// The memory for buffers and caches, taken as needed: at least 4 MiB, and 256 MiB by
    /// default. A batch must fit in half of it. Records that the caller keeps do not count.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = bytes;
        self
    }

    /// How much may await a checkpoint, bodies included. The default is 1 GiB.
    pub fn retained_capacity(mut self, bytes: u64) -> Self {
        self.retained_capacity = Retained(bytes);
        self
    }

    /// The most that one group writes to the WAL. The default is 8 MiB, or a quarter of the WAL.
    pub fn group_wal_extent(mut self, bytes: u64) -> Self {
        self.group.wal_extent = WalExtent(bytes);
        self
    }

    /// The most payload of bodies that one barrier waits for. The default is 8 MiB.
    pub fn group_body_work(mut self, bytes: u64) -> Self {
        self.group.body_work = BodyWork(bytes);
        self
    }

    /// The size from which a partition's share of a batch is written once, as a body, instead of
    /// through the WAL: at most 1 MiB. The default is 16 blocks, which is usually 64 KiB.
    pub fn body_threshold(mut self, bytes: u64) -> Self {
        self.body_threshold = Some(bytes);
        self
    }

    /// Gives each small batch a checksum of its own, so that a flipped bit costs one batch and not all
    /// those in its block. That takes 44 bytes for each batch, and slows appends that do not wait.
    /// Batches that are compressed together are still lost together.
    pub fn checksum_each_batch(mut self, each: bool) -> Self {
        self.checksum_each_batch = each;
        self
    }

    /// Has the store [scrub](crate::Store::scrub) itself this long after the open, and again this
    /// long after each scrub's end. By default it does not.
    pub fn scrub_interval(mut self, interval: Duration) -> Self {
        self.scrub_interval = Some(interval);
        self
    }

    /// How fast a scrub reads: at least 4 KiB a second, and 64 MiB by default.
    pub fn scrub_rate(mut self, bytes_per_second: u64) -> Self {
        self.scrub_rate = bytes_per_second.max(SLOWEST_SCRUB);
        self
    }

    /// Replaces the system's randomness, so that a simulation repeats. Give each open its own
    /// seed: two that share one can mistake each other's leftovers for their own.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let require =
            |holds, text: &str| if holds { Ok(()) } else { Err(Error::Unsuitable(text.into())) };
        require(self.memory_budget >= SMALLEST_BUDGET, "the memory budget must be at least 4 MiB")?;
        require(!self.device.timeout.is_zero(), "the timeout must be more than zero")?;
        let threshold = self.body_threshold.unwrap_or(1);
        require(
            (1..=LARGEST_THRESHOLD).contains(&threshold),
            "the body threshold must be 1 byte to 1 MiB",
        )
    }

    pub(crate) fn allotment(&self) -> Allotment {
        let part = usize::try_from(self.memory_budget).unwrap_or(usize::MAX) / 64;
        Allotment {
            writes: 32 * part,
            lists: 8 * part,
            reads: 18 * part,
            indexes: 2 * part,
            background: part,
        }
    }
}
