//! The calls that change a store. None waits: each returns a token, or [`Error::Busy`].

use std::ops::Range;
use std::sync::Arc;

use barelog_segments::Offset;

use super::{Core, Partition, Token, Writer};
use crate::change::Change;
use crate::checkpoint::Patch;
use crate::metadata::Kind;
use crate::open_run::OpenRun;
use crate::storage::size_under;
use crate::write::{Admission, Loan, Operation, Share, Step, Unfilled};
use crate::{Batch, Error, Reservation, Resource, Result};

impl Core {
    /// A writer for a partition. Its first record gets [`next_offset`](Self::next_offset).
    pub fn writer(&self, partition: Partition) -> Result<Writer> {
        Ok(Writer { partition, failures: self.resolve(partition)?.order.failures })
    }

    /// Appends a record.
    #[inline(always)]
    pub fn append(&mut self, writer: &Writer, record: &[u8]) -> Result<Token> {
        match self.append_at_once(writer, record) {
            Some(token) => Ok(token),
            None => self.append_many(writer, &[record]),
        }
    }

    #[inline(always)]
    pub(crate) fn append_at_once(&mut self, writer: &Writer, record: &[u8]) -> Option<Token> {
        self.check_writers([writer]).ok()?;
        let Self { writes, partitions, storage, .. } = self;
        Admission { writes, partitions, storage }.append(writer, record)
    }

    /// Where the writer's next small records can go without the core, if anywhere.
    pub(crate) fn open_run(&self, writer: &Writer) -> Option<&Arc<OpenRun>> {
        self.partitions.get(writer.partition.id)?.order.run.as_ref()
    }

    /// Appends records that are stored together or not at all.
    pub fn append_many(&mut self, writer: &Writer, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.submit_steps(&mut [Step::new(*writer, Operation::Append(Share::of(&records)))])
    }

    /// Room for a record of at most `length` bytes, for the caller to fill.
    pub fn reserve(&mut self, writer: &Writer, length: usize) -> Result<Reservation> {
        let buffer = self.admit([writer], |admission| admission.reserve(writer, length))?;
        let compresses =
            self.storage.codec_for(&self.partitions[writer.partition.id].head).is_some();
        let in_place_from = if compresses { usize::MAX } else { self.body_threshold() };
        Ok(Reservation::new(buffer, length, self.open, self.storage.format, in_place_from))
    }

    /// Appends a reserved record, and leaves the reservation empty. After an error it is as it was.
    pub fn commit(&mut self, writer: &Writer, reservation: &mut Reservation) -> Result<Token> {
        self.check_process()?;
        reservation.commit_with(*writer, |steps| self.submit_steps(steps))
    }

    /// Drops the records before `offset`, which becomes the first that is kept. If it lies past
    /// the end, it is also the next to be given out.
    pub fn trim(&mut self, writer: &Writer, offset: u64) -> Result<Token> {
        self.submit_one(writer, Change::Trim { before: Offset(offset) })
    }

    /// Drops the records from `offset` on. Their offsets are given out again.
    pub fn truncate(&mut self, writer: &Writer, offset: u64) -> Result<Token> {
        self.submit_one(writer, Change::Truncate { from: Offset(offset) })
    }

    /// Drops the partition. A new one of its name starts at 0, and its old handles are refused.
    pub fn delete(&mut self, writer: &Writer) -> Result<Token> {
        self.submit_one(writer, Change::Delete)
    }

    /// Sets a key of the partition's metadata, in order with its records.
    pub fn set_metadata(&mut self, writer: &Writer, key: &[u8], value: &[u8]) -> Result<Token> {
        self.submit_one(
            writer,
            Change::SetMetadata { key: &Kind::User.key(key), value: Some(value) },
        )
    }

    /// Removes a key of the partition's metadata, in order with its records.
    pub fn remove_metadata(&mut self, writer: &Writer, key: &[u8]) -> Result<Token> {
        self.submit_one(writer, Change::SetMetadata { key: &Kind::User.key(key), value: None })
    }

    /// Submits a batch, and notes in it the offsets that its records get. Conditions, positions,
    /// holds and retention all go this way.
    pub fn submit(&mut self, batch: &mut Batch) -> Result<Token> {
        batch.submit_with(|steps| self.submit_steps(steps))
    }

    /// Asks for a checkpoint that covers all that was submitted so far.
    pub fn checkpoint(&mut self) -> Result<Token> {
        self.check_writable()?;
        Ok(self.checkpoints.request(&self.writes, false))
    }

    /// Raises or removes the cap, as [`Store::grow`](crate::Store::grow) does.
    pub fn grow(&mut self, max_size: Option<u64>) -> Result<Token> {
        self.check_writable()?;
        let storage = &mut self.storage;
        if !storage.queue.geometry().growable {
            storage.queue.measure();
        }
        let old = (self.checkpoints.current().max_size, storage.space.area().end().0);
        size_under(max_size, old, storage.format.block(), storage.queue.geometry())
            .map_err(|error| error.on(&storage.device))?;
        self.checkpoints.set_max_size(max_size);
        self.checkpoint()
    }

    /// Asks for a compaction, as [`Store::compact`](crate::Store::compact) does.
    pub fn compact(&mut self) -> Result<Token> {
        self.check_writable()?;
        Ok(self.compactions.request())
    }

    /// Replaces damaged records, as [`Partition::mend`](crate::Partition::mend) does.
    pub fn mend(
        &mut self,
        partition: Partition,
        first: u64,
        records: &[impl AsRef<[u8]>],
    ) -> Result<Token> {
        self.check_writable()?;
        self.resolve(partition)?;
        let patch = Patch::mend(&self.partitions, partition.id, Offset(first), records);
        Ok(self.checkpoints.request_patch(patch))
    }

    /// Frees the space of records, as [`Partition::discard`](crate::Partition::discard) does.
    pub fn discard(&mut self, partition: Partition, offsets: Range<u64>) -> Result<Token> {
        self.check_writable()?;
        self.resolve(partition)?;
        let offsets = Offset(offsets.start)..Offset(offsets.end);
        Ok(self.checkpoints.request_patch(Patch::discard(&self.partitions, partition.id, offsets)))
    }

    /// Asks for a scrub, as [`Store::scrub`](crate::Store::scrub) does. It advances as the core
    /// is polled, and when the token is resolved, [`last_scrub`](Self::last_scrub) has its report.
    pub fn scrub(&mut self) -> Token {
        self.scrub_at(self.storage.options.scrub_rate)
    }

    pub(crate) fn scrub_at(&mut self, bytes_per_second: u64) -> Token {
        self.scrubs.request(bytes_per_second)
    }

    /// The size from which a share is written as a body.
    pub(crate) fn body_threshold(&self) -> usize {
        self.writes.body_threshold()
    }

    /// Counts a submission that was told to wait.
    pub(crate) fn count_busy(&mut self) {
        self.writes.count_busy();
    }

    fn submit_one(&mut self, writer: &Writer, change: Change) -> Result<Token> {
        self.submit_steps(&mut [Step::of(*writer, change)])
    }

    pub(crate) fn submit_steps(&mut self, steps: &mut [Step]) -> Result<Token> {
        self.check_writers(steps.iter().map(|step| &step.writer))?;
        let token = self.admit([], |admission| admission.submit(steps))?;
        self.sweeps.guard(steps, &token, &self.partitions);
        Ok(token)
    }

    /// The buffers for the steps' bodies.
    pub(crate) fn lend(&mut self, steps: &[Step]) -> Result<(Unfilled, Loan)> {
        self.admit(steps.iter().map(|step| &step.writer), |admission| admission.lend(steps))
    }

    #[inline]
    fn check_writers<'a>(&self, writers: impl IntoIterator<Item = &'a Writer>) -> Result<()> {
        self.check_writable()?;
        let ours = writers.into_iter().all(|writer| writer.partition.open == self.open.0);
        if ours { Ok(()) } else { Err(Error::StaleHandle) }
    }

    fn admit<'a, T>(
        &mut self,
        writers: impl IntoIterator<Item = &'a Writer>,
        admit: impl FnOnce(Admission) -> Result<T>,
    ) -> Result<T> {
        self.check_writers(writers)?;
        let Self { writes, partitions, storage, .. } = self;
        admit(Admission { writes, partitions, storage }).map_err(|error| match error {
            Error::Busy(resource) => self.refuse(resource),
            other => other,
        })
    }

    /// The answer to a submission that lacks a resource.
    #[cold]
    fn refuse(&mut self, resource: Resource) -> Error {
        // Appends that need no core would otherwise pass the one that waits.
        self.writes.recall_all(&mut self.partitions, &self.storage);
        if let Err(error) = self.relieve(resource) {
            return error;
        }
        self.count_busy();
        tracing::trace!(%resource, "a submission must wait");
        Error::Busy(resource)
    }

    /// Sets off what will bring a resource back, or says why nothing will.
    fn relieve(&mut self, resource: Resource) -> Result<()> {
        let Self { writes, partitions, storage, checkpoints, compactions, sweeps, .. } = self;
        if writes.take_needs_larger_wal() {
            return checkpoints.grow_wal(storage);
        }
        let comes_by_itself = match resource {
            Resource::Partition => true,
            Resource::Space => storage.wants_to_grow() || storage.has_retired(),
            Resource::Memory => writes.holds_bodies(),
            Resource::RetainedCapacity | Resource::Wal => false,
        };
        if comes_by_itself {
            return Ok(());
        }
        let settled = writes.is_idle() && checkpoints.is_idle() && !partitions.has_changes();
        if resource == Resource::Space {
            let may_drop = sweeps.urge(partitions, writes.proven().sequence)
                || !partitions.left_staged.is_empty();
            if settled && !may_drop && !writes.holds_space() {
                if compactions.urge(storage) {
                    return Ok(());
                }
                if storage.revoke_pins() {
                    tracing::warn!(device = ?storage.device, "appends take back the space of a backup or a verification, which may fail");
                    return Ok(());
                }
                let error = storage.why_no_space();
                tracing::warn!(device = ?storage.device, "{error}");
                return Err(error);
            }
        }
        checkpoints.urge()
    }
}
