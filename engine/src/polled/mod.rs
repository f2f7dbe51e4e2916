//! The engine as a single-threaded state machine, for a program that runs its own event loop.
//!
//! A [`Core`] starts no thread and waits for no lock. Its owner submits, calls [`Core::poll`], and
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

mod create;
mod drive;
mod expire;
mod follow;
mod inspect;
mod submit;
#[cfg(test)]
mod tests;

use std::time::Duration;

use barelog_nvme::{Action, IoError, Process, Queue, Status};
use barelog_segments::PartitionId;
use barelog_wal::OpenId;

pub use self::create::Install;
pub use crate::backup::Snapshot;
use crate::beside::{Follower, Following};
use crate::checkpoint::{Checkpoints, TRIES_TO_READ};
use crate::compaction::{self, Compactions};
use crate::event::Event;
pub use crate::handle::{Partition, Writer};
use crate::open::{self, Opened, Resume};
use crate::partition::Partitions;
pub use crate::read::Cursor;
use crate::read::{Reader, Reads};
use crate::retention::Sweeps;
use crate::scrub::Scrubs;
use crate::storage::Storage;
pub use crate::token::Token;
use crate::write::Writes;
use crate::{Device, Error, Options, Recovery, Result};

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
    // What the activities share.
    storage: Storage,
    partitions: Partitions,
    // The activities. Each keeps its own state, and borrows what it needs for one step.
    writes: Writes,
    reads: Reads,
    checkpoints: Checkpoints,
    compactions: Compactions,
    sweeps: Sweeps,
    scrubs: Scrubs,
    /// Set for a read-only open that took no lock.
    following: Option<Following>,
    /// What has happened, until the owner takes it or the next poll begins.
    events: Vec<Event>,
    open: OpenId,
    state: State,
    /// The one that opened the store. A child of `fork` has none of its buffers.
    process: Process,
    /// When to check next that the store's file still has a name, if it is a file.
    link_check_at: Option<Duration>,
    recovery: Recovery,
    notes: Vec<String>,
}

impl Core {
    /// Opens a store, and recovers it if it was not closed.
    ///
    /// A core that is [read-only](Options::read_only) on a path follows the store's owner as it is
    /// polled. Every 25 ms, one poll then waits for a few reads.
    pub fn open(device: impl Into<Device>, options: Options) -> Result<Self> {
        device.into().with(|device| {
            let queue = device.open_beside_owner(&options)?;
            if !queue.is_beside_writer() {
                return Self::new(open::open_locked(queue, &options)?);
            }
            let (follower, opened) = Follower::open(queue, &options)?;
            let mut core = Self::new(opened)?;
            core.following = Some(Following::new(follower, core.recovery.beside_owner));
            core.reads.looks = Some(Default::default());
            Ok(core)
        })
    }

    /// Makes a store on a missing file, or on a file or device whose first and last MiB are zeros
    /// and which has no trace of a store.
    pub fn create(device: impl Into<Device>, options: Options) -> Result<Self> {
        device.into().with(|device| Self::new(open::create(device, &options)?))
    }

    /// Opens a store, or makes one where [`create`](Self::create) would.
    pub fn open_or_create(device: impl Into<Device>, options: Options) -> Result<Self> {
        if options.device.read_only {
            return Self::open(device, options);
        }
        device.into().with(|device| Self::new(open::open_or_create(device, &options)?))
    }

    /// Makes a core of what an open yielded, and finishes its recovery.
    pub(crate) fn new(opened: Opened) -> Result<Self> {
        let Opened {
            storage,
            partitions,
            writes,
            checkpoints,
            reads,
            open,
            recovery,
            notes,
            resume,
        } = opened;
        tracing::info!(
            device = ?storage.device,
            backend = %storage.queue.backend(),
            writable = resume != Resume::ReadOnly,
            clean = recovery.clean,
            replayed_groups = recovery.groups,
            partitions = partitions.named().len(),
            "the store is open"
        );
        let mut core = Self {
            sweeps: Sweeps::new(storage.options.restoring),
            scrubs: Scrubs::new(&storage),
            compactions: Compactions::default(),
            following: None,
            process: Process::current(),
            link_check_at: storage.queue.geometry().growable.then_some(Duration::ZERO),
            notes,
            storage,
            partitions,
            writes,
            reads,
            checkpoints,
            events: Vec::new(),
            open,
            state: if resume == Resume::ReadOnly { State::ReadOnly } else { State::Open },
            recovery,
        };
        if resume == Resume::ByCheckpoint {
            core.finish_recovery()?;
        }
        Ok(core)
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

    /// Another queue on the device, which keeps the lock, in the place of this core.
    pub(crate) fn into_queue(self) -> Result<Queue> {
        let mut queue = self.storage.queue.add_queue()?;
        drop(self);
        queue.claim()?;
        Ok(queue)
    }

    /// Writes the superblock that a restore has withheld, after [`finish`](Self::finish).
    pub(crate) fn reveal(&mut self) -> Result<()> {
        self.checkpoints.reveal(&mut self.storage)
    }

    /// Makes the checkpoint that a recovery ends with, and nothing else meanwhile.
    fn finish_recovery(&mut self) -> Result<()> {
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
        self.halt_if_unlinked();
        self.check_writable()?;
        tracing::debug!("the store is closing");
        self.state = State::Closing;
        self.writes.recall_all(&mut self.partitions, &self.storage);
        let (compactions, context, _) = self.compaction();
        Ok(compactions.close(context))
    }

    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(Error::Io(self.forked())) }
    }

    /// What a child of `fork` is told.
    #[cold]
    pub(crate) fn forked(&self) -> IoError {
        self.storage.queue.error(Action::Write, Status::Forked)
    }

    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.check_process()?;
        match self.state {
            State::Open => Ok(()),
            State::ReadOnly => Err(Error::ReadOnly),
            State::Recovering | State::Closing => Err(Error::Closed),
            State::Halted(cause) => Err(Error::Halted(cause)),
        }
    }

    fn reader(&mut self) -> Reader<'_> {
        let Self { reads, partitions, writes, storage, open, .. } = self;
        Reader { reads, partitions, writes, storage, open: *open }
    }

    fn compaction(&mut self) -> (&mut Compactions, compaction::Context<'_>, &mut Vec<Event>) {
        let Self { compactions, storage, partitions, writes, checkpoints, reads, events, .. } =
            self;
        (
            compactions,
            compaction::Context {
                storage,
                partitions,
                writes,
                checkpoints,
                indexes: reads.indexes(),
            },
            events,
        )
    }

    fn handle(&self, id: PartitionId) -> Partition {
        Partition { open: self.open.0, id }
    }

    /// The partition that a handle names, unless its deletion is durable.
    fn resolve(&self, handle: Partition) -> Result<&crate::partition::Partition> {
        self.check_process()?;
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
        self.compactions.abandon(&Error::Closed);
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
