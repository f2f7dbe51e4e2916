//! Takes admitted submissions to the device: first their bodies, and then their WAL groups.

use std::mem;

use barelog_nvme::IoError;

use super::Writes;
use super::submission::{AdmittedStep, Outgoing, Submission};
use super::token_queue::GroupTokens;
use crate::event::Event;
use crate::ids::BodyBatchId;
use crate::partition::Partitions;
use crate::storage::{Storage, Tag};

impl Writes {
    /// Submits the bodies for which there is room, and says whether a body batch was started.
    pub(crate) fn write_bodies(&mut self, storage: &mut Storage) -> bool {
        let any = self.body_batches.can_start(self.log.limits());
        self.body_batches.start(&mut storage.queue, self.log.limits());
        any
    }

    /// Notes the end of a body's write. If it failed, only that submission and those behind it in
    /// its partitions are not stored.
    pub(crate) fn finish_body(
        &mut self,
        id: BodyBatchId,
        index: usize,
        result: Result<(), IoError>,
        partitions: &mut Partitions,
    ) {
        self.body_batches.finish_body(id, index, result, partitions);
    }

    /// Has the body batches whose bodies are written join the log.
    pub(crate) fn join_body_batches(
        &mut self,
        partitions: &mut Partitions,
        storage: &mut Storage,
        events: &mut Vec<Event>,
    ) {
        while let Some((id, mut submissions)) =
            self.body_batches.join_ready(&mut self.log, &mut self.pool, partitions)
        {
            for mut submission in submissions.drain(..) {
                if submission.refused {
                    self.discard(&mut submission, storage);
                }
                for step in &submission.admitted {
                    partitions[step.partition].order.queued -= 1;
                }
                self.unresolved.add_body_batch(submission.groups_end, id);
                self.await_acknowledgement(submission, partitions);
            }
            self.body_batches.recycle(submissions);
            events.push(Event::Room);
        }
    }

    /// Whether a group can be written, with or without the records that are staged in runs.
    #[inline]
    pub(super) fn can_write(&self, with_runs: bool) -> bool {
        let staged = || self.leases.staged_bytes();
        self.failure.is_none()
            && self.log.can_write((with_runs && self.leases.has_staged()).then_some(&staged))
    }

    /// Submits the groups for which there is room.
    ///
    /// It also keeps reads from burying the writes, until the log is sealed. Beside large groups
    /// they may take as much of the device as those do.
    pub(crate) fn write_groups(&mut self, partitions: &mut Partitions, storage: &mut Storage) {
        // The runs are taken only once, since callers may fill them as fast as they are emptied.
        let mut took_runs = false;
        while self.can_write(!took_runs) {
            let takes_runs = !took_runs && self.leases.has_staged() && self.log.next_is_open();
            if takes_runs {
                self.take_runs(partitions, storage);
            }
            self.pack_next_group(partitions, storage);
            if takes_runs {
                self.log_taken_runs(partitions, storage);
            }
            if self.failure.is_none() {
                self.log.write(&mut storage.queue, Tag::UnderBarrier.into());
            }
            took_runs |= takes_runs;
        }
        let queue = &mut storage.queue;
        let active = !self.is_idle() || self.log.needs_seal();
        let (read, quickest) =
            (queue.counters().bytes_read, self.meters.commits.least().unwrap_or_default());
        self.read_limit.adjust(self.last_proven_at, read, quickest);
        queue.limit_reads(active.then(|| self.read_limit.bytes().max(self.log.last_size())));
    }

    /// Has the token of a submission that has joined a group resolve with that group.
    pub(super) fn await_acknowledgement(
        &mut self,
        submission: Submission,
        partitions: &mut Partitions,
    ) {
        let groups_end = submission.groups_end;
        self.budget.assign(groups_end, submission.charge);
        for AdmittedStep { partition, place, .. } in submission.admitted {
            let Some((outcomes, number)) = place else { continue };
            let tokens = GroupTokens { groups_end, number };
            let order = &mut partitions[partition].order;
            self.unresolved.add(order, &outcomes, tokens, || submission.admitted_at);
        }
        for Outgoing { span, records, .. } in submission.bodies {
            self.pending.keep_body(groups_end, span.generation, records);
        }
    }

    /// Gives back what a refused submission holds. None of its writes is in flight.
    fn discard(&mut self, submission: &mut Submission, storage: &mut Storage) {
        self.budget.refund(mem::take(&mut submission.charge));
        submission.barrier.take().into_iter().for_each(|barrier| storage.queue.abandon(barrier));
        for body in submission.bodies.drain(..) {
            match submission.failure {
                Some(_) => storage.set_aside(body.span.place),
                None => storage.space.release_place(&body.span.place),
            }
        }
    }
}
