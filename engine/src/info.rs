//! What a store, a backup and a long operation tell of themselves.

use std::fmt;
use std::time::SystemTime;

use crate::{BackendKind, Compression, Damage};

/// A store's shape and contents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The back end in use.
    pub backend: BackendKind,
    /// The version of the on-device format.
    pub format_version: u32,
    /// A random number from its creation.
    pub store_id: u128,
    /// The unit of allocation, in bytes.
    pub block_size: u32,
    /// Whether it lacks features that [`Options::upgrade`](crate::Options::upgrade) would give it.
    pub can_upgrade: bool,
    /// Whether it is encrypted.
    pub encrypted: bool,
    /// The size that the WAL has or may grow to, in bytes.
    pub wal_size: u64,
    /// The bytes of the device that the store has now: the sum of `superblocks`, `wal`, `used`,
    /// `dead` and `unused`.
    pub size: u64,
    /// The size that it never passes, if one was set.
    pub max_size: Option<u64>,
    /// Bytes for the copies and mirrors of the superblock.
    pub superblocks: u64,
    /// Bytes that the WAL has now.
    pub wal: u64,
    /// Bytes beyond the WAL that hold records or metadata.
    pub used: u64,
    /// Bytes that hold nothing, in blocks that hold something else. A compaction wins most of them back.
    pub dead: u64,
    /// Bytes beyond the WAL in blocks that hold nothing. Some of them are reserved:
    /// [`SpaceUse::free`](crate::SpaceUse::free) is what submissions can have.
    pub unused: u64,
    /// The partitions, by name.
    pub partitions: Vec<PartitionInfo>,
}

/// What a partition durably holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its name.
    pub name: String,
    /// The first offset that is kept.
    pub first_offset: u64,
    /// The offset after the last durable record.
    pub next_offset: u64,
    /// About how much space its records take. What was dropped may count until the next checkpoint.
    pub bytes: u64,
    /// What they would take without compression.
    pub original_bytes: u64,
    /// How it compresses new records.
    pub compression: Compression,
    /// The name and offset of its lowest hold, which is the one that retention stops at.
    pub lowest_hold: Option<(String, u64)>,
}

/// What an open found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recovery {
    /// Whether the store had been closed, so that there was nothing to replay.
    pub clean: bool,
    /// Whether this is a read-only open, and another had the store open for writing.
    pub beside_owner: bool,
    /// Groups that were replayed from the WAL.
    pub groups: u64,
    /// Those of them that read back but were not known to be on the medium. A writable open has
    /// made them so; a read-only open serves them as they are.
    pub unconfirmed_groups: u64,
    /// The bodies that those groups refer to. A writable open has copied the ones that are kept.
    pub unconfirmed_bodies: u64,
    /// What was cut from the end of the WAL.
    pub torn_tail: Option<TornTail>,
    /// Damaged copies of metadata. A writable open has repaired them.
    pub damaged_copies: Vec<Damage>,
}

/// Groups that a crash left incomplete. None of them had been acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TornTail {
    /// Where on the device the WAL now ends.
    pub address: u64,
    /// How many groups were cut.
    pub groups: u64,
    /// Whether the first of them is whole, and it is one of its bodies that did not land.
    pub lacks_body: bool,
}

impl fmt::Display for TornTail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, groups, .. } = self;
        write!(formatter, "a torn tail of {groups} unacknowledged WAL group(s) at byte {address}")
    }
}

/// How far a backup, a restore, a salvage or a verification has come. A backup or a salvage copies
/// and then verifies, and a restore verifies and then copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Whether this is the pass that verifies.
    pub verifying: bool,
    /// The bytes that this pass has behind it.
    pub done: u64,
    /// About how many there are.
    pub total: u64,
}

/// What a backup holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupInfo {
    /// The id of the store that it was made from.
    pub store_id: u128,
    /// The size of that store's WAL, in bytes.
    pub wal_size: u64,
    /// The size that that store never passed, if one was set.
    pub max_size: Option<u64>,
    /// When it was begun.
    pub time: SystemTime,
    /// If it is incremental, when its base was begun.
    pub base_time: Option<SystemTime>,
    /// How many partitions.
    pub partitions: u64,
    /// How many records. An incremental backup counts only those that it holds itself.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
}
