//! How to open a device.

use std::time::Duration;

use crate::Scope;

/// The back end for a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// io_uring where it is allowed; otherwise `Sync`, with a note that says so. For a file on tmpfs
    /// or ramfs, the thread that polls makes the system calls itself.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// `pwritev2` and `preadv2` on a few threads.
    Sync,
    /// NVMe passthrough, or an error. The path must be a namespace's character device, such as
    /// `/dev/ng0n1`, for which `Auto` and `Uring` choose this too.
    Passthrough,
}

/// How to open a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// The back end for a path.
    pub io: IoMode,
    /// Refuse every write. Read-only opens of a path share it with each other, never with a writer.
    pub read_only: bool,
    /// The most transfers in flight. The device may allow fewer.
    pub depth: usize,
    /// How long the device may take over one transfer.
    pub timeout: Duration,
    /// Offer zeroing and deallocation on a file too. Both leave it with unwritten extents, into
    /// which a durable write costs about twice as much; after a deallocation it can also find the
    /// disk full.
    pub punch_holes: bool,
    /// How much of the device the open locks.
    #[doc(hidden)]
    pub scope: Scope,
    /// Has a read-only open of a path take no lock, so that it neither excludes a writer nor is
    /// excluded by one. What it reads may then change at any time.
    #[doc(hidden)]
    pub beside_writer: bool,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self {
            io: IoMode::Auto,
            read_only: false,
            depth: 128,
            timeout: Duration::from_secs(30),
            punch_holes: false,
            scope: Scope::WHOLE,
            beside_writer: false,
        }
    }
}

impl DeviceOptions {
    pub(crate) fn takes_no_lock(&self) -> bool {
        self.read_only && self.beside_writer
    }
}
