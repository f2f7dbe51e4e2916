//! All that one run of a checkpoint writes, under one barrier.

use std::mem;
use std::task::Poll;

use barelog_nvme::{Barrier, Buffer, Command, Extent, IoError, Pool, Priority};
use barelog_segments::{Blob, Draft, Pack, PartitionId, Place, Placed, Span};

use crate::Error;
use crate::error::system;
use crate::storage::{Storage, Tag};
use crate::write::Budget;

/// So few that the log's writes never queue behind much.
const WRITES_IN_FLIGHT: usize = 4;

/// Why a step of a checkpoint is not done.
pub(super) enum Stop {
    /// It has done enough for one poll.
    Yield,
    /// It waits for the device.
    Wait,
    /// This run has failed, and another may succeed.
    Fail(Error),
    Halt(IoError),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

/// The value, or a wait.
pub(super) fn ready<T>(poll: Poll<T>) -> Result<T, Stop> {
    match poll {
        Poll::Ready(value) => Ok(value),
        Poll::Pending => Err(Stop::Wait),
    }
}

#[derive(Default)]
pub(super) struct Output {
    /// Every write joins it as it is submitted.
    pub(super) barrier: Option<Barrier>,
    pub(super) draft: Draft,
    pub(super) in_flight: usize,
    allocated: Vec<Place>,
    failed: Vec<Extent>,
    pub(super) failure: Option<IoError>,
}

/// An [`Output`], with what it needs to write.
pub(super) struct Sink<'a> {
    pub(super) output: &'a mut Output,
    pub(super) storage: &'a mut Storage,
    pub(super) budget: &'a mut Budget,
    pub(super) pool: &'a mut Pool,
}

impl Output {
    pub(super) fn finish_write(&mut self, result: Result<(), IoError>) {
        self.in_flight -= 1;
        if let Err(error) = result {
            self.failed.push(error.extent);
            self.failure.get_or_insert(error);
        }
    }

    /// Gives back the space of a run that failed, but for where a write did. None is in flight.
    pub(super) fn roll_back(&mut self, storage: &mut Storage) {
        self.barrier.take().into_iter().for_each(|barrier| storage.queue.abandon(barrier));
        for place in mem::take(&mut self.allocated) {
            let hit = |extent: &Extent| self.failed.iter().any(|failed| failed.overlaps(*extent));
            if place.extents().iter().any(hit) {
                storage.set_aside(place);
            } else {
                storage.space.release_place(&place);
            }
        }
    }
}

impl Sink<'_> {
    pub(super) fn buffer(&mut self, length: usize) -> Result<Buffer, Stop> {
        Ok(self.pool.take_past_limit(self.storage.format.padded(length)).map_err(system)?)
    }

    /// An empty pack that takes this many bytes.
    pub(super) fn pack(&mut self, length: usize) -> Result<Pack, Stop> {
        let buffer = self.buffer(length)?;
        Ok(self.storage.pack(buffer))
    }

    /// Waits until there is room for another write, and space for `bytes`.
    pub(super) fn prepare(&mut self, bytes: u64) -> Result<(), Stop> {
        if self.output.in_flight >= WRITES_IN_FLIGHT {
            return Err(Stop::Wait);
        }
        Ok(ready(self.storage.secure(bytes))??)
    }

    /// Whether `bytes` can be spent on something that nobody reserved them for.
    pub(super) fn can_spare(&self, bytes: u64) -> bool {
        self.budget.spare(self.storage) >= bytes as i64 && self.storage.space.free() >= bytes
    }

    /// Adds `bytes` to what is reserved for this run's packs, if they can be spared.
    pub(super) fn reserve(&mut self, bytes: u64) -> bool {
        let spared = self.can_spare(bytes);
        self.budget.reserve(if spared { bytes } else { 0 });
        spared
    }

    fn submit(&mut self, write: Command) {
        let queue = &mut self.storage.queue;
        let barrier = self.output.barrier.get_or_insert_with(|| queue.barrier(Priority::Normal));
        queue.submit(write.under(barrier).tag(Tag::Checkpoint.into()));
        self.output.in_flight += 1;
    }

    /// Writes a pack, after [`prepare`](Self::prepare).
    pub(super) fn write_pack(
        &mut self,
        pack: Pack,
        mut placed: impl FnMut(PartitionId, Span),
    ) -> Result<(), Stop> {
        let Self { output, storage, budget, .. } = self;
        let write = pack.into_write(
            &mut storage.space,
            storage.generation.advance(),
            |Placed { partition, span, .. }| {
                budget.spend(span.place.length() as u64);
                output.draft.name(&span.place);
                output.allocated.push(span.place.clone());
                placed(partition, span);
            },
        );
        self.submit(write.ok_or(Error::Full)?.0);
        Ok(())
    }

    /// Writes metadata twice.
    pub(super) fn write_blob(&mut self, bytes: &[u8]) -> Result<Blob, Stop> {
        self.prepare(Blob::space_for(&self.storage.format, bytes.len()))?;
        let buffer = self.buffer(bytes.len())?;
        let Storage { format, space, generation, .. } = self.storage;
        let (blob, writes) =
            Blob::write(format, space, generation.advance(), bytes, buffer).ok_or(Error::Full)?;
        for (copy, write) in blob.copies.iter().zip(writes) {
            self.output.draft.name(copy);
            self.output.allocated.push(copy.clone());
            self.submit(write);
        }
        Ok(blob)
    }
}
