//! What can go wrong with a command, and with opening a device.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::device_name::DeviceId;
use crate::{Extent, NvmeStatus, SliceError};

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Fills a buffer from the device.
    Read,
    /// Writes a buffer; the data may stay in a volatile cache.
    Write,
    /// Writes a buffer through to the medium (FUA, `RWF_DSYNC`). It covers no other write.
    DurableWrite,
    /// Moves the writes that have completed from the cache to the medium.
    Flush,
    /// Makes a file longer, and reserves the space in its file system.
    Grow,
    /// Writes zeros without a buffer; they may stay in a volatile cache.
    WriteZeroes,
    /// Tells the device that bytes are no longer needed. They then hold anything.
    Deallocate,
    /// Makes a file shorter.
    Shrink,
}

impl Action {
    /// Whether the command writes a buffer.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::DurableWrite)
    }

    /// Whether a failure may have cost the device the contents of its cache.
    pub(crate) fn syncs(self) -> bool {
        matches!(self, Self::Flush | Self::DurableWrite)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::DurableWrite => "durable write",
            Self::Flush => "flush",
            Self::Grow => "growth",
            Self::WriteZeroes => "zeroing",
            Self::Deallocate => "deallocation",
            Self::Shrink => "truncation",
        })
    }
}

const UNLINKED: &str =
    "was deleted or replaced while it was open, so its contents vanish when it is closed";
const FORKED: &str = "was opened before a fork, and only the parent process can use it";

/// Why a command failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Status {
    /// The kernel's `errno`.
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    Os(i32),
    /// The NVMe controller's status.
    #[error("{0}")]
    Nvme(NvmeStatus),
    /// The deadline passed. A write may still land.
    #[error("the device did not answer in time")]
    TimedOut,
    /// The controller was reset, and lost its cache.
    #[error("the controller was reset")]
    Reset,
    /// The device no longer answers at all.
    #[error("the device is gone")]
    Removed,
    /// A failed flush or a reset, possibly on another queue, came before the proof.
    #[error("the device may have lost its cache before the write was proven")]
    Voided,
    /// The command reaches past the end of the device.
    #[error("it lies past the end of the device")]
    OutOfRange,
    /// The command was refused before it reached the device, for this reason.
    #[error("{0}")]
    Invalid(&'static str),
    /// The file has lost its last name. See [`Queue::check_linked`](crate::Queue::check_linked).
    #[error("it {UNLINKED}")]
    Unlinked,
    /// The caller is a child of `fork`, and the device was opened by its parent.
    #[error("it {FORKED}")]
    Forked,
}

impl Status {
    /// Whether the status says that no more space can be had.
    pub fn is_out_of_space(self) -> bool {
        match self {
            Self::Nvme(status) => status.is_out_of_space(),
            _ => matches!(self, Self::Os(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)),
        }
    }

    /// Whether the failure concerns the whole device, so that no write in flight can be trusted.
    pub fn is_device_wide(self) -> bool {
        matches!(
            self,
            Self::TimedOut
                | Self::Reset
                | Self::Removed
                | Self::Voided
                | Self::Unlinked
                | Self::Forked
        )
    }
}

/// A failed command, with its status and its place. Equality does not compare the devices.
#[derive(Clone, Copy, Debug, Eq)]
#[non_exhaustive]
pub struct IoError {
    /// What the command was to do.
    pub action: Action,
    /// The part that failed. It is empty for a flush.
    pub extent: Extent,
    /// Why.
    pub status: Status,
    device: DeviceId,
}

impl IoError {
    pub(crate) fn new(device: DeviceId, action: Action, extent: Extent, status: Status) -> Self {
        Self { action, extent, status, device }
    }

    /// The [name](crate::Queue::name) of the device. It is known while the device is open, and
    /// until at least a thousand other devices have been opened and closed.
    pub fn device(&self) -> Option<String> {
        self.device.name()
    }
}

impl PartialEq for IoError {
    fn eq(&self, other: &Self) -> bool {
        (self.action, self.extent, self.status) == (other.action, other.extent, other.status)
    }
}

impl fmt::Display for IoError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, extent, status, .. } = self;
        let device = self.device().map_or("a closed device".into(), |name| format!("{name:?}"));
        match (status, extent.length) {
            (Status::Unlinked, _) => write!(formatter, "{device} {UNLINKED}"),
            (Status::Forked, _) => write!(formatter, "{device} {FORKED}"),
            (_, 0) => write!(formatter, "a {action} on {device} failed: {status}"),
            _ => write!(formatter, "the {action} of {extent} on {device} failed: {status}"),
        }
    }
}

impl std::error::Error for IoError {}

/// Why a device could not be opened. Nothing on it has changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The text names no device.
    #[error("{text:?} is not a device: {reason}")]
    #[non_exhaustive]
    BadLocator {
        /// What was given.
        text: String,
        /// What is wrong with it, and what is expected.
        reason: &'static str,
    },
    /// Nothing is at the path.
    #[error("{0:?} does not exist; check the path")]
    NotFound(PathBuf),
    /// A file was to be made, and the path is taken.
    #[error("{0:?} already exists, and is untouched; choose another path")]
    Exists(PathBuf),
    /// Another open, in this process or another, has the device.
    #[error("{0:?} is locked: it is open in this or another process{vfio}; close it there first", vfio = why_not_read(.0))]
    Locked(PathBuf),
    /// The device's slices, or its lack of them, stand in the way.
    #[error("{device:?}: {error}")]
    #[non_exhaustive]
    Slice {
        /// The name of the whole device.
        device: String,
        /// What is wrong.
        error: SliceError,
    },
    /// The device, or this machine, lacks something that is needed.
    #[error("{cause}; {remedy}")]
    #[non_exhaustive]
    Unsupported {
        /// What stands in the way.
        cause: String,
        /// What to do about it.
        remedy: String,
    },
    /// A system call failed.
    #[error("cannot {action}: {error}; {remedy}", remedy = remedy_for(.error))]
    #[non_exhaustive]
    System {
        /// What was being done.
        action: String,
        /// The kernel's answer.
        error: io::Error,
    },
}

fn why_not_read(device: &Path) -> &'static str {
    let name = device.to_string_lossy();
    match name.contains("vfio://") || name.contains("vfio-user://") {
        true => ", and through VFIO a second open cannot even read it",
        false => "",
    }
}

fn remedy_for(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => "check its owner and permissions",
        Some(libc::EROFS) => "make it writable, or only read it",
        Some(libc::ENOSPC | libc::EDQUOT) => "free some space",
        Some(libc::ENOMEM | libc::EAGAIN | libc::EMFILE | libc::ENFILE) => {
            "raise the process's limits"
        }
        _ => "check the path, and what `barelog doctor` and the kernel's log say",
    }
}

impl OpenError {
    /// A refusal that is about the slices of `device`.
    #[doc(hidden)]
    pub fn slice(device: &str, error: SliceError) -> Self {
        Self::Slice { device: device.into(), error }
    }

    pub(crate) fn forked(device: &str) -> Self {
        Self::unsupported(format!("{device:?} {FORKED}"), "open the device after the fork")
    }

    pub(crate) fn unsupported(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unsupported { cause: cause.into(), remedy: remedy.into() }
    }

    pub(crate) fn system(action: impl Into<String>, error: impl Into<io::Error>) -> Self {
        Self::System { action: action.into(), error: error.into() }
    }
}
