//! What can be wrong with a backup.

use std::ops::Range;
use std::time::SystemTime;

use barelog_nvme::IoError;

use super::KeyError;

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
    /// The store took back the space that it had kept for the backup, because it was full, or
    /// because the process that writes it was restarted.
    #[error(
        "the backup is abandoned: the store needed the space of records that it had yet to copy, \
         or was restarted; an earlier backup is untouched; give the store more room, \
         or back it up faster"
    )]
    Overtaken,
    /// The key does not suit the backup.
    #[error(transparent)]
    Key(KeyError),
    /// An incremental backup was to be restored without its base.
    #[error(
        "a link of the chain is missing: {of:?} holds only what changed since the backup of {}, \
         which was {name:?} then; name that one too",
        humantime::format_rfc3339_micros(*time)
    )]
    #[non_exhaustive]
    MissingBase {
        /// The incremental backup.
        of: String,
        /// The name that its base had when it was made.
        name: String,
        /// When the base was begun.
        time: SystemTime,
    },
    /// The backups to restore are not one full backup with incremental ones, each on the one before.
    #[error(
        "the backups are not one chain; name one full backup, and the incremental ones that follow it"
    )]
    NotAChain,
    /// The base of an incremental backup was made from another store.
    #[error("it is a backup of another store, and cannot be a base; make a full backup")]
    OtherStore,
    /// An incremental backup was to be written over a backup.
    #[error(
        "it is a backup, which an incremental one could depend on, and is untouched; name a new \
         file, or remove that one first"
    )]
    WouldReplace,
    /// One of several backups has this error.
    #[error("{name:?}: {error}")]
    #[non_exhaustive]
    In {
        /// The name of that backup.
        name: String,
        /// What is wrong with it.
        error: Box<BackupError>,
    },
    /// The backup's device failed a command.
    #[error("in the backup, {0}; check its device and its free space")]
    Io(IoError),
}

impl BackupError {
    /// The error itself, without the name of the backup that has it.
    pub fn without_name(&self) -> &Self {
        match self {
            Self::In { error, .. } => error,
            _ => self,
        }
    }
}
