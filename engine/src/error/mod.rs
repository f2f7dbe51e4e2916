//! What a call or a token can return.

mod backup;
mod damage;
mod key;

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use barelog_nvme::{Action, IoError, OpenError, Status};

pub use self::backup::BackupError;
pub use self::damage::{Damage, Part};
pub use self::key::KeyError;

/// The result of a call into a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a submission is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Retained capacity, which a checkpoint releases.
    RetainedCapacity,
    /// Room in the WAL, which a checkpoint releases.
    Wal,
    /// The memory budget.
    Memory,
    /// Space that the file is growing for, or that is reserved and may come back.
    Space,
    /// An earlier submission to the partition, such as its deletion.
    Partition,
}

impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::RetainedCapacity => "retained capacity",
            Self::Wal => "room in the WAL",
            Self::Memory => "memory",
            Self::Space => "space",
            Self::Partition => "an earlier change of the partition",
        })
    }
}

/// A failure.
///
/// A submission that fails is certain never to appear, so that a retry is safe, unless
/// [`is_unknown`](Self::is_unknown) says otherwise.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device could not be opened.
    #[error(transparent)]
    Open(Arc<OpenError>),
    /// The device holds nothing.
    #[error("it is blank, not a barelog store; create a store on it first")]
    Blank,
    /// The device holds something else.
    #[error("it is not a barelog store and holds other data, which is untouched; check the path")]
    NotAStore,
    /// The device holds a backup.
    #[error(
        "{}it is a backup, not a store, and is untouched; make a store of it with `barelog restore`",
        Prefix(device)
    )]
    #[non_exhaustive]
    IsABackup {
        /// The name of the device.
        device: String,
    },
    /// A store was to be made where there is one.
    #[error("it already holds a barelog store, which is untouched; open that, or overwrite it")]
    AlreadyAStore,
    /// A later release wrote the store.
    #[error(
        "{}the store has a newer format (version {version}, features {features:#x}) than this \
         release reads, and is untouched; upgrade barelog",
        Prefix(device)
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The name of the device.
        device: String,
        /// The store's format version.
        version: u32,
        /// The feature flags that this release does not know.
        features: u64,
    },
    /// A later release has given the store features that this one can read and cannot write.
    #[error(
        "{}the store has features ({features:#x}) that this release can only read, and is untouched; \
         open it read-only, or upgrade barelog",
        Prefix(device)
    )]
    #[non_exhaustive]
    ReadOnlyFormat {
        /// The name of the device.
        device: String,
        /// The feature flags that this release does not know.
        features: u64,
    },
    /// The file or device is smaller than the store on it.
    #[error(
        "{}the store was cut short: it has {found} of its {expected} bytes, and is untouched; \
         copy it again, whole, or save what is left with `barelog salvage`",
        Prefix(device)
    )]
    #[non_exhaustive]
    CutShort {
        /// The name of the device.
        device: String,
        /// The store's size.
        expected: u64,
        /// The device's size.
        found: u64,
    },
    /// A restore was writing over the device, and did not finish.
    #[error(
        "a restore or a salvage onto it did not finish, so it holds no store; its source is untouched, so run it again"
    )]
    UnfinishedRestore,
    /// Something is wrong with a backup, or with the place for one.
    #[error(transparent)]
    Backup(#[from] BackupError),
    /// The key does not suit the store.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// A reader could not keep up with the process that writes the store.
    #[error(
        "the process that writes the store reused its space before that could be read; nothing is \
         damaged or changed; try again, or give the store more room"
    )]
    Overtaken,
    /// The options, or the device, cannot make a working store.
    #[error("{0}")]
    Unsuitable(String),
    /// Something on the device is not what was written.
    #[error("{}{}", Prefix(&.0.device), .0)]
    Damaged(Box<Damage>),
    /// The device failed a command, or the caller is a child of `fork` ([`Status::Forked`]).
    #[error("{0}; {remedy}", remedy = remedy_for(.0))]
    Io(IoError),
    /// Records could not be read from the device. A later try may succeed.
    #[error(
        "offsets {offsets:?} cannot be read: {cause}; the others can; try again, and if it keeps failing, restore a backup or copy what is intact with `barelog salvage`"
    )]
    #[non_exhaustive]
    Unreadable {
        /// Which records.
        offsets: Range<u64>,
        /// The device's error.
        cause: IoError,
    },
    /// The kernel gave no more memory, or no thread.
    #[error(
        "the system is out of resources ({0}); what was acknowledged is safe; lower the memory budget, or raise the limits"
    )]
    System(Arc<io::Error>),

    /// The write of this submission's body failed, or that of one before it in its partitions.
    #[error("not stored: {0}; what was acknowledged is safe; resume the writer and append again")]
    NotStored(IoError),
    /// An earlier submission to the partition was not stored, so this one would leave a hole.
    #[error(
        "not stored: an earlier write to this partition failed; resume the writer first, and fill a batch anew"
    )]
    WriterStopped,
    /// The submission was in flight when the store halted. The next open decides.
    #[error(
        "the outcome is unknown: {0}; {remedy}",
        remedy = after_halt(.0, "reopen the store and see where the partition ends")
    )]
    Unknown(IoError),
    /// The submission was in flight when the core was dropped. The next open decides.
    #[error(
        "the outcome is unknown: the store was dropped first; what was acknowledged is safe; reopen it and see where the partition ends"
    )]
    Abandoned,
    /// The store serves reads and refuses writes until it is reopened.
    #[error(
        "the store takes no writes since {0}; {remedy}",
        remedy = after_halt(.0, "check the device, and reopen it")
    )]
    Halted(IoError),
    /// A checkpoint failed. The WAL stays, and the next checkpoint tries again. One that lacks
    /// space gives [`Full`](Self::Full) instead.
    #[error("a checkpoint failed, and what was acknowledged is safe in the WAL: {0}")]
    CheckpointFailed(Box<Error>),
    /// A checkpoint was about to name bytes that no proof covers. This is a bug in barelog, and the
    /// store halts.
    #[error(
        "bytes {0:?} were never proven durable, so they were not published; please report this"
    )]
    Unproven(Range<u64>),

    /// Not now: poll or wait, and try again.
    #[error("the store is busy, waiting for {0}; try again")]
    Busy(Resource),
    /// There is no space, and none is about to come back.
    #[error(
        "the store is full, and what it holds is safe; trim or delete partitions, free space in its file system, or raise its cap with `barelog grow`"
    )]
    Full,
    /// There is no space, because the file failed to grow although its file system has room.
    #[error(
        "the store's file cannot grow: {0}; what it holds is safe; check the device and its file system, and try again"
    )]
    CannotGrow(IoError),
    /// This can never fit.
    #[error(
        "{what} is too large: {size} is over the limit of {limit}; nothing of it is stored, so make it smaller"
    )]
    #[non_exhaustive]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How much was asked for.
        size: u64,
        /// The most that is allowed.
        limit: u64,
    },
    /// A metadata key, or the name of a partition, a position or a hold, is empty.
    #[error("a name or a metadata key must have 1 to 255 bytes, and this one is empty")]
    EmptyName,
    /// A partition was to be made under a name that one has.
    #[error("there is a partition named {0:?} already; use that, or delete it first")]
    PartitionExists(String),
    /// The partition's next offset is not the one that the submission expected.
    #[error(
        "not stored: the partition's next offset is {next}, and {expected} was expected; see what else was appended before trying again"
    )]
    #[non_exhaustive]
    WrongOffset {
        /// What the submission expected.
        expected: u64,
        /// The offset that the next record will get.
        next: u64,
    },
    /// A position lies beyond the partition's durable end.
    #[error("offset {offset} lies beyond the durable end, {end}; wait for the records first")]
    #[non_exhaustive]
    OutOfRange {
        /// What was asked for.
        offset: u64,
        /// The offset after the last durable record.
        end: u64,
    },
    /// No partition has this name.
    #[error("there is no partition named {0:?}")]
    NoSuchPartition(String),
    /// The handle's partition was deleted or replaced, or belongs to another store or an earlier
    /// open; or the reservation was committed already.
    #[error(
        "the handle is stale: its partition was deleted or replaced, it is from another open, or it is used up; get a new one"
    )]
    StaleHandle,
    /// The record was trimmed.
    #[error("offset {offset} was trimmed; the first record that is kept is {first}")]
    #[non_exhaustive]
    Trimmed {
        /// What was asked for.
        offset: u64,
        /// The first offset that is kept.
        first: u64,
    },
    /// The partition was truncated under a reader, or records in flight that it has read were not
    /// stored. So offsets that it has passed may now hold other records.
    #[error("the partition was truncated during the read; start the read again")]
    Truncated,
    /// The store was opened read-only.
    #[error("the store is open read-only, so nothing is changed; open it writable")]
    ReadOnly,
    /// The store was closed.
    #[error("the store is closed; what was acknowledged is safe; open it again")]
    Closed,
}

impl Error {
    /// Whether the submission may or may not be stored. If not, it certainly is not.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Abandoned)
    }

    /// Names the device that the error is about, if it has a place for that and has no name yet.
    pub(crate) fn on(mut self, name: &str) -> Self {
        let device = match &mut self {
            Self::Damaged(damage) => &mut damage.device,
            Self::IsABackup { device }
            | Self::NewerFormat { device, .. }
            | Self::ReadOnlyFormat { device, .. }
            | Self::CutShort { device, .. } => device,
            Self::Unsuitable(why) => return Self::Unsuitable(format!("{}{why}", Prefix(name))),
            _ => return self,
        };
        if device.is_empty() {
            *device = name.into();
        }
        self
    }

    /// Names the backup that the error is about, where a call has several.
    pub(crate) fn in_backup(self, name: &str) -> Self {
        match self {
            Self::Backup(error) => {
                BackupError::In { name: name.into(), error: Box::new(error) }.into()
            }
            other => other,
        }
    }

    /// Fails if `size` is over `limit`.
    pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<()> {
        if size > limit {
            return Err(Self::TooLarge { what, size: size as u64, limit: limit as u64 });
        }
        Ok(())
    }
}

/// A device's name at the start of a message.
struct Prefix<'a>(&'a str);

impl fmt::Display for Prefix<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(formatter, "{:?}: ", self.0) }
    }
}

fn after_halt(cause: &IoError, usual: &str) -> String {
    match cause.status {
        Status::Unlinked => "the store can still be read, so back it up before you close it".into(),
        Status::Forked => "the parent process learns the outcome".into(),
        _ => format!("what was acknowledged is safe; {usual}"),
    }
}

fn remedy_for(error: &IoError) -> &'static str {
    match error.action {
        _ if error.status == Status::Forked => {
            "this changed nothing; open the store after the fork"
        }
        Action::Read if !error.status.is_device_wide() => {
            "this changed nothing; try again, and if it keeps failing, restore a backup or copy \
             what is intact with `barelog salvage`"
        }
        _ if error.status.is_out_of_space() => {
            "no acknowledged record is lost; free some space, and try again"
        }
        _ => "no acknowledged record is lost; check the device, and try again",
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Box::new(damage))
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::Open(Arc::new(error))
    }
}

/// A failure to get memory or a thread, as an [`Error`].
pub(crate) fn system(error: io::Error) -> Error {
    Error::System(Arc::new(error))
}

/// Bytes that pass their checksum and make no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl Malformed {
    #[inline]
    pub(crate) fn unless(holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self) }
    }
}
