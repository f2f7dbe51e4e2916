//! Backups. A [`Snapshot`] is written as a stream of [`items`] in checksummed [`chunks`], and
//! [`restore`] makes a new store of them. `docs/operations.md` describes the format.

mod chunks;
mod destination;
mod fill;
mod items;
mod restore;
mod snapshot;
mod target;

use std::ops::Range;
use std::time::SystemTime;

pub(crate) use self::fill::build;
pub(crate) use self::items::{Item, Visit, lost_runs};
pub use self::restore::restore;
pub use self::snapshot::Snapshot;
pub(crate) use self::target::Original;
use crate::IoError;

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
    /// How many partitions.
    pub partitions: u64,
    /// How many records.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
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

/// What is wrong with a backup, or with the place for one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// The file to restore from is something else.
    #[error("it is not a barelog backup; check the path")]
    NotABackup,
    /// A backup was to be written over something else. A device must be blank.
    #[error(
        "it holds something that a backup must not replace, which is untouched; name a new file, \
         an earlier backup or a blank device"
    )]
    Occupied,
    /// A later release wrote the backup.
    #[error(
        "the backup has a newer format (version {version}) than this release reads, and is \
         untouched; upgrade barelog"
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The backup's format version.
        version: u32,
    },
    /// The backup ends before its end mark.
    #[error("the backup was cut short, at about {found} bytes; copy it again, whole")]
    #[non_exhaustive]
    CutShort {
        /// The bytes that it has, in whole sectors.
        found: u64,
    },
    /// The backup is not what was written.
    #[error("the backup is damaged in bytes {bytes:?}; use another copy, or make a new backup")]
    #[non_exhaustive]
    Damaged {
        /// The chunk that fails its check.
        bytes: Range<u64>,
    },
    /// The backup's device failed a command.
    #[error("in the backup, {0}; check its device and its free space")]
    Io(IoError),
}
