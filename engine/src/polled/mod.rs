//! The engine as a single-threaded state machine, for a program that runs its own event loop.
//!
//! A [`Core`] starts no thread and takes no lock. Its owner submits, calls [`Core::poll`], and
//! looks at the tokens. Nothing happens between polls.
//!
//! ```
//! use barelog::polled::{Core, Cursor};
//! use std::task::Poll;
//!
//! # let folder = tempfile::tempdir()?;
//! let mut core = Core::create(folder.path().join("log"), Default::default())?;
//! let orders = core.partition("orders")?;
//! let writer = core.writer(orders)?;
//! let token = core.append(&writer, b"one espresso")?;
//! while token.outcome().is_none() {
//!     core.poll(); // or `wait`, to sleep until the device answers
//! }
//! let Poll::Ready(Some(record)) = core.read(&mut Cursor::new(orders, ..)) else { panic!() };
//! assert_eq!(&*record?, b"one espresso");
//! core.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod drive;
mod inspect;
mod lifecycle;
mod submit;

use barelog_nvme::{Action, IoError};
use barelog_segments::PartitionId;
use barelog_wal::OpenId;

pub use self::lifecycle::Install;
pub use crate::backup::Snapshot;
use crate::checkpoint::{Checkpoints, TRIES_TO_READ};
use crate::partition::Partitions;
pub use crate::read::Cursor;
use crate::read::Reads;
use crate::retention::Sweeps;
use crate::scrub::Scrubs;
use crate::storage::Storage;
pub use crate::write::Token;
use crate::write::Writes;
use crate::{Device, Error, Options, Recovery, Result, open};

/// Names a partition of one open [`Core`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub(crate) open: u64,
    pub(crate) id: PartitionId,
}

/// The right to change a partition, until a write to it fails.
///
/// After such a failure every writer of the partition is refused, so that a caller with appends in
/// flight cannot leave a hole unawares. To resume, get a new one from [`Core::writer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    pub(crate) partition: Partition,
    pub(crate) failures: u32,
}

impl AsRef<Self> for Writer {
    fn as_ref(&self) -> &Self {
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The superblock names an earlier open still, so no group may be written: not even the trims
    /// and deletions that the store makes by itself.
    Recovering,
    Open,
    ReadOnly,
    /// What is in flight goes on, and the last checkpoint follows.
    Closing,
    Halted(IoError),
}

/// An open store that its owner drives.
///
/// Dropping it without [`close`](Self::close) is like a crash: what was acknowledged is safe, and
/// the next open replays the WAL.
pub struct Core {
    pub(crate) storage: Storage,
    pub(crate) partitions: Partitions,
    pub(crate) writes: Writes,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) reads: Reads,
    pub(crate) sweeps: Sweeps,
    pub(crate) open: OpenId,
    pub(crate) scrubs: Scrubs,
    state: State,
    recovery: Recovery,
}

impl Core {
    /// Opens a store, and recovers it if it was not closed.
    pub fn open(device: impl Into<Device>, options: Options) -> Result<Self> {
        open::open(device.into(), &options)
    }

    /// Makes a store on a missing file, or on a file or device whose first and last MiB are zeros.
    pub fn create(device: impl Into<Device>, options: Options) -> Result<Self> {
        open::create(device.into(), &options)
    }

    /// Opens a store, or makes one where [`create`](Self::create) would.
    pub fn open_or_create(device: impl Into<Device>, options: Options) -> Result<Self> {
        open::open_or_create(device.into(), &options)
    }

    pub(crate) fn assemble(
        storage: Storage,
        partitions: Partitions,
        writes: Writes,
        checkpoints: Checkpoints,
        reads: Reads,
        recovery: Recovery,
        (open, writable): (OpenId, bool),
    ) -> Self {
        let state = if writable { State::Open } else { State::ReadOnly };
        tracing::info!(
            backend = %storage.queue.backend(),
            writable,
            clean = recovery.clean,
            replayed_groups = recovery.groups,
            partitions = partitions.named().len(),
            "the store is open"
        );
        Self {
            sweeps: Sweeps::new(storage.options.restoring),
            scrubs: Scrubs::new(&storage),
            storage,
            partitions,
            writes,
            checkpoints,
            reads,
            open,
            state,
            recovery,
        }
    }

    /// Finishes what is in flight, makes a checkpoint, and marks the store as closed.
    ///
    /// After an error, what was acknowledged is safe all the same.
    pub fn close(mut self) -> Result<()> {
        self.finish()
    }

    /// Makes the closing checkpoint, and keeps the core.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let token = self.begin_close()?;
        self.wait_for(&token)
    }

    /// Makes the checkpoint that a recovery ends with, and nothing else meanwhile.
    pub(crate) fn finish_recovery(&mut self) -> Result<()> {
        self.state = State::Recovering;
        // The next open would count anew, so only this one can come to give an index up.
        for retries_left in (0..=TRIES_TO_READ).rev() {
            let token = self.checkpoints.request(&self.writes, false);
            match self.wait_for(&token) {
                Ok(()) => break,
                Err(error)
                    if retries_left > 0
                        && is_failed_read(&error)
                        && self.state == State::Recovering => {}
                Err(error) => return Err(error),
            }
        }
        if self.state == State::Recovering {
            self.state = State::Open;
        }
        Ok(())
    }

    /// Refuses further submissions, and returns the token of the last checkpoint.
    pub(crate) fn begin_close(&mut self) -> Result<Token> {
        if self.state == State::ReadOnly {
            return Ok(Token::resolved(Ok(())));
        }
        self.check_writable()?;
        tracing::debug!("the store is closing");
        self.state = State::Closing;
        Ok(self.checkpoints.request(&self.writes, true))
    }

    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.state {
            State::Open => Ok(()),
            State::ReadOnly => Err(Error::ReadOnly),
            State::Recovering | State::Closing => Err(Error::Closed),
            State::Halted(cause) => Err(Error::Halted(cause)),
        }
    }

    pub(crate) fn handle(&self, id: PartitionId) -> Partition {
        Partition { open: self.open.0, id }
    }

    /// The partition that a handle names, unless its deletion is durable.
    fn resolve(&self, handle: Partition) -> Result<&crate::partition::Partition> {
        let found = self
            .partitions
            .get(handle.id)
            .filter(|found| handle.open == self.open.0 && !found.durable.deleted);
        found.ok_or(Error::StaleHandle)
    }
}

fn is_failed_read(error: &Error) -> bool {
    let Error::CheckpointFailed(cause) = error else { return false };
    matches!(**cause, Error::Io(IoError { action: Action::Read, .. }))
}

impl Drop for Core {
    fn drop(&mut self) {
        self.writes.abandon(&Error::Abandoned);
        self.checkpoints.abandon(&Error::Closed);
    }
}

impl std::fmt::Debug for Core {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Core")
            .field("queue", &self.storage.queue)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
