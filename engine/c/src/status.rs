//! The codes that C sees, and which error gets which.

use barelog::slices::SliceError;
use barelog::{BackupError, Error, OpenError};

use self::barelog_status::*;

/// What a call or a submission came to. The numbers never change.
///
/// A negative status is a failure, and later releases may add more of them. Each is certain:
/// nothing was or will be stored, so a retry is safe. The one exception is BARELOG_UNKNOWN.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum barelog_status {
    /// Done. For a token: stored durably.
    BARELOG_OK = 0,
    /// The timeout came first. The submission, or the read, goes on; ask again.
    BARELOG_PENDING = 1,
    /// The reader has no more records.
    BARELOG_END = 2,

    /// The submission may or may not be stored. Reopen the store and look.
    BARELOG_UNKNOWN = -1,
    /// Its write failed, or that of one before it in its partitions. Resume the writer.
    BARELOG_NOT_STORED = -2,
    /// It was not admitted within the timeout, or a reader fell behind the owner. Try again.
    BARELOG_BUSY = -3,
    /// There is no space. Trim or delete.
    BARELOG_FULL = -4,
    /// It can never fit.
    BARELOG_TOO_LARGE = -5,
    /// The partition does not end at the expected offset.
    BARELOG_WRONG_OFFSET = -6,
    /// The offset lies beyond what is allowed.
    BARELOG_OUT_OF_RANGE = -7,
    /// The offset lies before the first that is kept.
    BARELOG_TRIMMED = -8,
    /// The partition was truncated under the reader. Start the read again.
    BARELOG_TRUNCATED = -9,
    /// The handle's partition is gone or another store's, or the handle is used up.
    BARELOG_STALE_HANDLE = -10,
    /// There is no such store, partition, key or position.
    BARELOG_NOT_FOUND = -11,
    /// There already is such a store or partition, or something else in the place for a backup.
    BARELOG_EXISTS = -12,
    /// A pointer is NULL that must not be.
    BARELOG_NULL_POINTER = -13,
    /// An argument or an option is not valid.
    BARELOG_INVALID = -14,
    /// The store is open read-only.
    BARELOG_READ_ONLY = -15,
    /// The store is closed.
    BARELOG_CLOSED = -16,
    /// The store takes no writes since its device failed. Reopen it.
    BARELOG_HALTED = -17,
    /// The store is open elsewhere.
    BARELOG_LOCKED = -18,
    /// The device holds something other than a store, or a backup, and is untouched.
    BARELOG_NOT_A_STORE = -19,
    /// The machine, the device or this release lacks something that is needed.
    BARELOG_UNSUPPORTED = -20,
    /// Something on the device is not what was written.
    BARELOG_DAMAGED = -21,
    /// The device failed a command.
    BARELOG_IO = -22,
    /// The kernel refused something, such as access, memory or a thread.
    BARELOG_SYSTEM = -23,
    /// A bug in barelog. Please report the message.
    BARELOG_INTERNAL = -24,
    /// The key is missing or wrong, or the store is not encrypted. Nothing was written.
    BARELOG_KEY = -25,
}

/// A negative status with its message.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) barelog_status, pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self(BARELOG_INVALID, message.into())
    }

    pub(crate) fn too_large(what: &str, size: usize, limit: usize) -> Self {
        Self(BARELOG_TOO_LARGE, format!("{what} is too large: {size} is over the limit of {limit}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error.to_string())
    }
}

fn status_of(error: &Error) -> barelog_status {
    match error {
        _ if error.is_unknown() => BARELOG_UNKNOWN,
        Error::NotStored(_) | Error::WriterStopped => BARELOG_NOT_STORED,
        Error::Busy(_) | Error::Overtaken => BARELOG_BUSY,
        Error::Full => BARELOG_FULL,
        Error::TooLarge { .. } => BARELOG_TOO_LARGE,
        Error::WrongOffset { .. } => BARELOG_WRONG_OFFSET,
        Error::OutOfRange { .. } => BARELOG_OUT_OF_RANGE,
        Error::Trimmed { .. } => BARELOG_TRIMMED,
        Error::Truncated => BARELOG_TRUNCATED,
        Error::StaleHandle => BARELOG_STALE_HANDLE,
        Error::Blank | Error::NoSuchPartition(_) => BARELOG_NOT_FOUND,
        Error::AlreadyAStore | Error::PartitionExists(_) => BARELOG_EXISTS,
        Error::EmptyName | Error::Unsuitable(_) => BARELOG_INVALID,
        Error::ReadOnly => BARELOG_READ_ONLY,
        Error::Closed => BARELOG_CLOSED,
        Error::Halted(_) => BARELOG_HALTED,
        Error::NotAStore | Error::IsABackup { .. } | Error::UnfinishedRestore => {
            BARELOG_NOT_A_STORE
        }
        Error::NewerFormat { .. } | Error::ReadOnlyFormat { .. } => BARELOG_UNSUPPORTED,
        Error::Damaged(_) | Error::CutShort { .. } => BARELOG_DAMAGED,
        Error::Io(_) | Error::CannotGrow(_) | Error::Unreadable { .. } => BARELOG_IO,
        Error::System(_) => BARELOG_SYSTEM,
        Error::CheckpointFailed(cause) => status_of(cause),
        Error::Key(_) => BARELOG_KEY,
        Error::Backup(cause) => match cause.without_name() {
            BackupError::Key(_) => BARELOG_KEY,
            BackupError::MissingBase { .. } => BARELOG_NOT_FOUND,
            BackupError::NotAChain | BackupError::OtherStore => BARELOG_INVALID,
            BackupError::NotABackup => BARELOG_NOT_A_STORE,
            BackupError::Occupied | BackupError::WouldReplace => BARELOG_EXISTS,
            BackupError::NewerFormat { .. } => BARELOG_UNSUPPORTED,
            BackupError::Io(_) => BARELOG_IO,
            BackupError::Overtaken => BARELOG_FULL,
            _ => BARELOG_DAMAGED,
        },
        Error::Open(cause) => match **cause {
            OpenError::BadLocator { .. } => BARELOG_INVALID,
            OpenError::NotFound(_) => BARELOG_NOT_FOUND,
            OpenError::Exists(_) => BARELOG_EXISTS,
            OpenError::Locked(_) => BARELOG_LOCKED,
            OpenError::Unsupported { .. } => BARELOG_UNSUPPORTED,
            OpenError::Slice { ref error, .. } => match error {
                SliceError::Sliced => BARELOG_NOT_A_STORE,
                SliceError::NotSliced | SliceError::NotFound(_) => BARELOG_NOT_FOUND,
                SliceError::Exists(_) | SliceError::DeviceNotBlank | SliceError::NotBlank(_) => {
                    BARELOG_EXISTS
                }
                SliceError::NoRoom { .. } => BARELOG_FULL,
                SliceError::Damaged | SliceError::CutShort { .. } => BARELOG_DAMAGED,
                SliceError::NewerFormat(_) => BARELOG_UNSUPPORTED,
                _ => BARELOG_INVALID,
            },
            _ => BARELOG_SYSTEM,
        },
        _ => BARELOG_INTERNAL,
    }
}
