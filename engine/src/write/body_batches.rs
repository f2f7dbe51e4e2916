//! Submissions that wait for bodies: their own, or those before them in their partitions.
//!
//! A body batch is the large shares that were admitted before one poll, up to a group's limits,
//! with whatever is queued behind them. When its last body is written, all of it joins the log.

use std::collections::VecDeque;

use barelog_nvme::{IoError, Pool, Priority, Queue};
use barelog_wal::{BodyWork, Cost, GroupLimits, Log, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::submission::Submission;
use crate::Error;
use crate::ids::BodyBatchId;
use crate::partition::Partitions;
use crate::storage::Tag;
use crate::token::Outcomes;

/// How many groups' worth of bodies are with the device at once: one for it to work on, and one
/// to follow. More would only lengthen its queue for everybody else.
const GROUPS_OF_BODIES: u64 = 2;

struct BodyBatch {
    id: BodyBatchId,
    submissions: Vec<Submission>,
    cost: Cost,
    /// Its bodies are submitted, and nothing more joins it.
    started: bool,
    /// Bodies that are with the device.
    writing: usize,
    /// Earlier body batches that touch one of its partitions.
    after: SmallVec<[BodyBatchId; 4]>,
}

#[derive(Default)]
pub(super) struct BodyBatches {
    batches: VecDeque<BodyBatch>,
    last_id: BodyBatchId,
    /// Emptied lists, for the next body batches.
    spare: Vec<Vec<Submission>>,
}

impl BodyBatches {
    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The newest body batch.
    pub(super) fn last_id(&self) -> BodyBatchId {
        self.last_id
    }

    /// Whether `id` and every body batch before it have joined the log.
    pub(super) fn have_passed(&self, id: BodyBatchId) -> bool {
        self.batches.front().is_none_or(|first| first.id.0.wrapping_sub(id.0) as i32 > 0)
    }

    pub(super) fn enqueue(
        &mut self,
        submission: Submission,
        partitions: &mut Partitions,
        log: &Log,
    ) -> BodyBatchId {
        let cost = submission.cost();
        let open = |batch: &BodyBatch| {
            !batch.started && log.ring().may_join(log.limits(), batch.cost, cost)
        };
        if !self.batches.back().is_some_and(open) {
            self.last_id = BodyBatchId(self.last_id.0.wrapping_add(1));
            self.batches.push_back(BodyBatch {
                id: self.last_id,
                submissions: self.spare.pop().unwrap_or_default(),
                cost: Cost::default(),
                started: false,
                writing: 0,
                after: SmallVec::new(),
            });
        }
        let last = self.batches.len() - 1;
        let batch = &mut self.batches[last];
        for step in &submission.admitted {
            let order = &mut partitions[step.partition].order;
            if order.queued > 0
                && order.last_body_batch != batch.id
                && !batch.after.contains(&order.last_body_batch)
            {
                batch.after.push(order.last_body_batch);
            }
            (order.queued, order.last_body_batch) = (order.queued + 1, batch.id);
        }
        batch.cost = batch.cost + cost;
        batch.submissions.push(submission);
        batch.id
    }

    /// The first body batch that is not started, if the device has room for it. A body batch that is over the
    /// limit counts as no more than that, so it holds no other partition up.
    fn next_to_start(&self, limits: &GroupLimits) -> Option<usize> {
        let index = self.batches.iter().position(|batch| !batch.started)?;
        let writing = self.batches.range(..index).filter(|batch| batch.writing > 0);
        let work = writing
            .fold(BodyWork(0), |sum, batch| sum + batch.cost.body_work.min(limits.body_work));
        (work.0 < limits.body_work.0.max(1).saturating_mul(GROUPS_OF_BODIES)).then_some(index)
    }

    pub(super) fn can_start(&self, limits: &GroupLimits) -> bool {
        self.next_to_start(limits).is_some()
    }

    /// Submits the bodies of the body batches for which the device has room.
    pub(super) fn start(&mut self, queue: &mut Queue, limits: &GroupLimits) {
        while let Some(index) = self.next_to_start(limits) {
            let batch = &mut self.batches[index];
            batch.started = true;
            for (index, submission) in batch.submissions.iter_mut().enumerate() {
                for write in submission.bodies.iter_mut().filter_map(|body| body.write.take()) {
                    let barrier = submission
                        .barrier
                        .get_or_insert_with(|| queue.barrier(Priority::Foreground));
                    queue.submit(write.under(barrier).tag(Tag::Body(batch.id, index).into()));
                    batch.writing += 1;
                }
            }
        }
    }

    /// Notes the end of a body's write, which if it failed concerns that body alone.
    pub(super) fn finish_body(
        &mut self,
        id: BodyBatchId,
        index: usize,
        result: Result<(), IoError>,
        partitions: &mut Partitions,
    ) {
        let Some(position) = self.batches.iter().position(|batch| batch.id == id) else { return };
        let batch = &mut self.batches[position];
        batch.writing -= 1;
        if let Err(error) = result {
            tracing::warn!(%error, "a body is not stored");
            batch.submissions[index].failure = Some(error);
            self.refuse(position, index, &Error::NotStored(error), partitions);
        }
    }

    /// Refuses a submission and, transitively, whatever is behind it in its partitions.
    fn refuse(
        &mut self,
        position: usize,
        index: usize,
        error: &Error,
        partitions: &mut Partitions,
    ) {
        let mut later =
            self.batches.range_mut(position..).flat_map(|batch| &mut batch.submissions).skip(index);
        let Some(first) = later.next().filter(|first| !first.refused) else { return };
        let mut stopped: FxHashSet<_> = first.admitted.iter().map(|step| step.partition).collect();
        let mut refused = vec![first];
        for submission in later.filter(|submission| !submission.refused) {
            if submission.admitted.iter().any(|step| stopped.contains(&step.partition)) {
                stopped.extend(submission.admitted.iter().map(|step| step.partition));
                refused.push(submission);
            }
        }
        for submission in &mut refused {
            submission.refused = true;
            submission.bodies.iter_mut().for_each(|body| body.write = None);
            for step in &submission.admitted {
                let Some((outcomes, number)) = &step.place else { continue };
                outcomes.refuse_from(*number, error);
                partitions[step.partition].order.stop_writers();
            }
        }
        let mut void_from = FxHashMap::default();
        for step in refused.iter().flat_map(|submission| &submission.admitted) {
            let from =
                void_from.entry(step.partition).or_insert(partitions[step.partition].head.next);
            *from = step.before.next.min(*from);
        }
        for (id, from) in void_from {
            partitions[id].truncations.note_head(from);
            partitions.notify_head(id);
        }
        refused.iter().rev().for_each(|submission| submission.rewind(partitions));
    }

    /// The first body batch that waits for nothing any more.
    fn ready(&self) -> Option<usize> {
        let is_waiting = |id: &BodyBatchId| self.batches.iter().any(|batch| batch.id == *id);
        self.batches.iter().position(|batch| {
            batch.started && batch.writing == 0 && !batch.after.iter().any(is_waiting)
        })
    }

    /// Has the first body batch that waits for nothing join the log, and returns its submissions.
    /// Give the list back to [`recycle`](Self::recycle).
    pub(super) fn join_ready(
        &mut self,
        log: &mut Log,
        pool: &mut Pool,
        partitions: &mut Partitions,
    ) -> Option<(BodyBatchId, Vec<Submission>)> {
        let position = self.ready()?;
        // It stays in the list meanwhile, so that a refusal still reaches what is behind it.
        for index in 0..self.batches[position].submissions.len() {
            if let Err(error) = join(&mut self.batches[position].submissions[index], log, pool) {
                self.refuse(position, index, &error, partitions);
            }
        }
        self.batches.remove(position).map(|batch| (batch.id, batch.submissions))
    }

    pub(super) fn recycle(&mut self, emptied: Vec<Submission>) {
        self.spare.push(emptied);
    }

    /// In the order of their admission.
    pub(super) fn submissions(&self) -> impl Iterator<Item = &Submission> {
        self.batches.iter().flat_map(|batch| &batch.submissions)
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        let admitted = self.submissions().flat_map(|queued| &queued.admitted);
        admitted.filter_map(|step| step.place.as_ref().map(|(outcomes, _)| &**outcomes))
    }
}

fn join(submission: &mut Submission, log: &mut Log, pool: &mut Pool) -> Result<(), Error> {
    log.redeem(submission.cost().entry_bytes);
    submission.groups_end = log.end();
    if !submission.refused {
        submission.join(log, pool, Memory::Counted)?;
        submission.barrier.take().into_iter().for_each(|bodies| log.depend_on(bodies));
    }
    Ok(())
}
