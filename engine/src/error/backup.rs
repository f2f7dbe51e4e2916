//! What can be wrong with a backup.

use std::ops::Range;

use barelog_nvme::IoError;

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
    /// The store was full, and took back the space that it had kept for the backup.
    #[error(
        "the backup is abandoned: the store was full, and appends needed the space of records that \
         it had yet to copy; an earlier backup is untouched; give the store more room, or back it \
         up faster"
    )]
    Overtaken,
    /// The backup's device failed a command.
    #[error("in the backup, {0}; check its device and its free space")]
    Io(IoError),
}
