//! A submission that has its offsets, and has yet to join a group.

use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::{Barrier, Command, IoError, Pool};
use barelog_segments::{BodyRecords, Offset, PartitionId, RecordBatch, Span, Timestamp};
use barelog_wal::{BodyWork, Cost, GroupSequence, Log, Memory};
use smallvec::SmallVec;

use super::operation::partition_of;
use super::{Charge, Operation, Share, Step};
use crate::change::{CatalogGrowth, Change};
use crate::error::system;
use crate::format::encode;
use crate::format::entry::Entry;
use crate::metadata::entry_size;
use crate::partition::{Bounds, Partition, Partitions};
use crate::storage::Storage;
use crate::token::Outcomes;
use crate::{Error, Resource, Result};

/// One step's effect on its partition.
pub(super) struct AdmittedStep {
    pub(super) partition: PartitionId,
    /// The head before the step.
    pub(super) before: Bounds,
    /// Where its outcome will be, and under which number, once it is admitted.
    pub(super) place: Option<(Arc<Outcomes>, u64)>,
}

pub(super) struct Outgoing {
    pub(super) span: Span,
    /// From its admission until it is submitted.
    pub(super) write: Option<Command>,
    /// From its admission on, for readers of records in flight.
    pub(super) records: Option<BodyRecords>,
}

pub(super) struct Submission {
    pub(super) entries: SmallVec<[u8; 64]>,
    pub(super) admitted_at: Duration,
    body_work: BodyWork,
    pub(super) charge: Charge,
    pub(super) admitted: SmallVec<[AdmittedStep; 1]>,
    pub(super) bodies: SmallVec<[Outgoing; 1]>,
    /// Over its bodies' writes, once they are submitted.
    pub(super) barrier: Option<Barrier>,
    /// The first group that its token does not depend on.
    pub(super) groups_end: GroupSequence,
    /// It is not stored, and keeps its place only to resolve in order.
    pub(super) refused: bool,
    /// The write of its own that failed.
    pub(super) failure: Option<IoError>,
}

impl Submission {
    /// Moves the partitions' heads on, allocates the bodies, and writes the entries.
    pub(super) fn prepare(
        steps: &mut [Step],
        charge: Charge,
        partitions: &mut Partitions,
        storage: &mut Storage,
    ) -> Result<Self> {
        let mut submission = Self {
            entries: SmallVec::new(),
            admitted_at: storage.clock.elapsed(),
            body_work: BodyWork(0),
            charge,
            admitted: SmallVec::new(),
            bodies: SmallVec::new(),
            barrier: None,
            groups_end: GroupSequence::default(),
            refused: false,
            failure: None,
        };
        let now = storage.now();
        match steps.iter_mut().try_for_each(|step| submission.add(step, now, partitions, storage)) {
            Ok(()) => Ok(submission),
            Err(error) => Err(submission.withdraw(partitions, storage, error)),
        }
    }

    fn add(
        &mut self,
        step: &mut Step,
        now: Timestamp,
        partitions: &mut Partitions,
        storage: &mut Storage,
    ) -> Result<()> {
        let (partition, found) =
            (step.writer.partition.id, partition_of(partitions, &step.writer)?);
        self.admitted.push(AdmittedStep { partition, before: found.head, place: None });
        let head = &mut found.head;
        let change = match step.operation {
            Operation::Require(condition) => {
                step.offsets = head.next..head.next;
                return condition.check(found);
            }
            Operation::Change(ref change) => change.clone(),
            Operation::Append(ref share) => self.place(share, head, now, storage)?,
            Operation::Purge => Change::Trim { before: head.next },
        };
        change.check()?;
        // What is within the limits and still cannot follow is the commit of a spent install.
        head.apply(&change).map_err(|_| Error::StaleHandle)?;
        encode(&mut self.entries, &Entry { partition, change });
        step.offsets =
            Offset(head.next.0 - step.share().map_or(0, |share| share.count as u64))..head.next;
        if let Some(share) = step.share().filter(|share| share.body.is_none()) {
            let start = self.entries.len();
            self.entries.resize(start + share.encoded, 0);
            share.put(&mut self.entries[start..]);
        }
        Ok(())
    }

    /// The change that appends a share at the head. It allocates the share's body, if it has one.
    fn place(
        &mut self,
        share: &Share,
        head: &Bounds,
        now: Timestamp,
        storage: &mut Storage,
    ) -> Result<Change<'static>> {
        let (first_offset, count) = (head.next, share.count as u32);
        let timestamp = head.time_for(share.timestamp.unwrap_or(now));
        let Some(body) = &share.body else {
            return Ok(Change::Append {
                first_offset,
                timestamp,
                count,
                length: share.encoded as u32,
            });
        };
        let (length, saved) = (body.padded_length(), body.saved());
        let place = storage.space.allocate(length).ok_or(Error::Busy(Resource::Space))?;
        let span = Span {
            first_offset,
            timestamp,
            generation: storage.generation.advance(),
            place,
            saved,
        };
        self.bodies.push(Outgoing { span: span.clone(), write: None, records: None });
        self.body_work += BodyWork(share.payload as u64);
        Ok(Change::Body { span, count, checksum: body.checksum() })
    }

    pub(super) fn cost(&self) -> Cost {
        Cost { entry_bytes: self.entries.len(), body_work: self.body_work }
    }

    /// Copies the entries into the forming group.
    pub(super) fn join(&mut self, log: &mut Log, pool: &mut Pool, memory: Memory) -> Result<()> {
        let target = log.join(pool, self.cost(), memory).map_err(system)?;
        target.ok_or(Error::Busy(Resource::Memory))?.copy_from_slice(&self.entries);
        self.groups_end = log.end();
        Ok(())
    }

    /// Moves the heads back. Any later submission to its partitions must have done so first.
    pub(super) fn rewind(&self, partitions: &mut Partitions) {
        self.admitted.iter().rev().for_each(|step| partitions[step.partition].head = step.before);
    }

    /// Undoes [`prepare`](Self::prepare), and passes the reason on.
    pub(super) fn withdraw(
        &self,
        partitions: &mut Partitions,
        storage: &mut Storage,
        reason: Error,
    ) -> Error {
        self.rewind(partitions);
        self.bodies.iter().for_each(|body| storage.space.release_place(&body.span.place));
        reason
    }

    /// Numbers the steps, and turns the bodies into writes.
    pub(super) fn commit(
        &mut self,
        steps: &mut [Step],
        partitions: &mut Partitions,
        storage: &Storage,
    ) {
        let mut outgoing = self.bodies.iter_mut();
        for (step, admitted) in steps.iter_mut().zip(&mut self.admitted) {
            partitions.notify_head(admitted.partition);
            let Partition { order, truncations, .. } = &mut partitions[admitted.partition];
            admitted.place = Some((Arc::clone(order.outcomes()), order.next_number()));
            if step.offsets.end < admitted.before.next {
                truncations.note_head(step.offsets.end);
            }
            if let Some(CatalogGrowth::Metadata((key, Some(value)))) =
                step.change().map(Change::catalog_growth)
            {
                order.metadata_growth =
                    order.metadata_growth.saturating_add(entry_size(key, value) as u32);
            }
            if let Operation::Append(share) = &mut step.operation
                && let Some(body) = share.body.take()
                && let Some(Outgoing { span, write, records }) = outgoing.next()
            {
                let Span { first_offset, timestamp, .. } = *span;
                let batch = RecordBatch {
                    first_offset,
                    timestamp,
                    count: share.count as u32,
                    records: &*span,
                };
                (*write, *records) =
                    Some(body.into_write(&storage.format, admitted.partition, batch)).unzip();
            }
        }
    }
}
