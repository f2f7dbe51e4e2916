//! The write path's side of a checkpoint: where it cuts the log, and what its publication releases.

use std::mem;

use barelog_nvme::{IoError, Proof};
use barelog_segments::Format;
use barelog_wal::{GroupSequence, Log, Mark};

use super::{Budget, Charge, Writes};
use crate::ids::BodyBatchId;
use crate::partition::Partitions;
use crate::storage::Storage;

const BODIES_PER_CHECKPOINT: u64 = 96 << 20;

impl Writes {
    /// Whether this many quarters of anything that only a checkpoint releases are used.
    pub(crate) fn is_full_to(&self, quarters: u64) -> bool {
        let room = self.log.ring().length().min(self.pool.largest() as u64 / 2);
        self.log.used().0 - self.leases.reserved as u64 >= room / 4 * quarters
            || self.budget.is_used_to(quarters, &self.log)
    }

    /// Whether so many bodies and packs await a checkpoint that one is due, since only a checkpoint
    /// frees those that are dropped.
    pub(crate) fn has_many_bodies(&self) -> bool {
        self.budget.bodies() >= BODIES_PER_CHECKPOINT
    }

    /// Whether half of the WAL is used.
    pub(crate) fn wal_is_half_full(&self) -> bool {
        self.log.used().0 - self.leases.reserved as u64 >= self.log.ring().length() / 2
    }

    /// Whether a lease was too large for the WAL, since the last call.
    pub(crate) fn take_outgrew_wal(&mut self) -> bool {
        mem::take(&mut self.leases.outgrew_wal)
    }

    /// The same for a submission.
    pub(crate) fn take_needs_larger_wal(&mut self) -> bool {
        self.needs_larger_wal.take()
    }

    /// The WAL, for a checkpoint that changes its size.
    pub(crate) fn log(&mut self) -> &mut Log {
        &mut self.log
    }

    /// Whether a checkpoint would release any reservation of space.
    pub(crate) fn holds_space(&self) -> bool {
        self.budget.holds_space()
    }

    /// Free space that nothing has reserved. It is negative if more is reserved than is free.
    pub(crate) fn spare(&self, storage: &Storage) -> i64 {
        self.budget.spare(storage)
    }

    /// The reservations, from which a running checkpoint takes its space.
    pub(crate) fn budget(&mut self) -> &mut Budget {
        &mut self.budget
    }

    /// Reserves what the checkpoint of replayed groups needs, before anything new is admitted.
    pub(crate) fn inherit(&mut self, partitions: &Partitions, format: &Format) {
        self.budget.inherit(partitions, format);
    }

    /// The number after that of every group so far, forming ones included.
    pub(crate) fn groups_end(&self) -> GroupSequence {
        self.log.end()
    }

    pub(crate) fn last_body_batch(&self) -> BodyBatchId {
        self.body_batches.last_id()
    }

    /// Whether this body batch and every one before it have joined the log.
    pub(crate) fn has_joined(&self, id: BodyBatchId) -> bool {
        self.body_batches.have_passed(id)
    }

    /// Has all that is admitted from now on go to later groups, and returns the first of those.
    pub(crate) fn begin_cut(
        &mut self,
        partitions: &mut Partitions,
        storage: &Storage,
    ) -> GroupSequence {
        self.recall_all(partitions, storage);
        self.log.close();
        self.budget.begin_epoch();
        self.log.end()
    }

    /// What the submissions that were acknowledged since the last cut hold, and the proofs of their
    /// bodies.
    pub(crate) fn cut(&mut self) -> (Charge, Vec<Proof>) {
        (self.budget.cut(), mem::take(&mut self.proofs))
    }

    /// Frees the WAL before `mark` and what its submissions held, once both superblocks are past it.
    pub(crate) fn release(
        &mut self,
        mark: Mark,
        charge: Charge,
        catalog_space: u64,
        storage: &Storage,
    ) -> Result<(), IoError> {
        if !self.log.release(mark) {
            return Err(
                storage.broken("a bug in barelog: a checkpoint covers groups that are not proven")
            );
        }
        self.budget.confirm(mark.sequence);
        self.budget.release(charge);
        self.budget.catalog_space = catalog_space;
        Ok(())
    }
}
