//! Submissions that wait for bodies: their own, or those before them in their partitions.
//!
//! A *wave* is the large shares that were admitted before one poll, up to a group's limits, with
//! whatever is queued behind them. When its last body has completed, all of it joins the log.

use std::collections::VecDeque;
use std::mem;

use barelog_nvme::{IoError, Priority, Queue};
use barelog_wal::{BodyWork, Cost, GroupLimits, Log, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::submission::Submission;
use super::{Bells, Lane, Writes};
use crate::Error;
use crate::partition::Partitions;
use crate::storage::{Storage, Tag};

/// How many groups' worth of bodies are with the device at once: one for it to work on, and one
/// to follow. More would only lengthen its queue for everybody else.
const GROUPS_OF_BODIES: u64 = 2;

/// Waves are numbered as they begin, round and round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WaveId(pub(crate) u32);

struct Wave {
    id: WaveId,
    submissions: Vec<Submission>,
    cost: Cost,
    /// Its bodies are submitted, and nothing more joins it.
    started: bool,
    /// Bodies that are with the device.
    writing: usize,
    /// Earlier waves that touch one of its partitions.
    after: SmallVec<[WaveId; 4]>,
}

#[derive(Default)]
pub(crate) struct Waves {
    waves: VecDeque<Wave>,
    last_id: WaveId,
    /// Emptied lists, for the next waves.
    spare: Vec<Vec<Submission>>,
}

impl Waves {
    pub(crate) fn is_empty(&self) -> bool {
        self.waves.is_empty()
    }

    /// The newest wave.
    pub(crate) fn last_id(&self) -> WaveId {
        self.last_id
    }

    /// Whether `id` and every wave before it have joined the log.
    pub(crate) fn have_passed(&self, id: WaveId) -> bool {
        self.waves.front().is_none_or(|first| first.id.0.wrapping_sub(id.0) as i32 > 0)
    }

    pub(super) fn park(
        &mut self,
        submission: Submission,
        partitions: &mut Partitions,
        log: &Log,
    ) -> WaveId {
        let cost = submission.cost();
        let open =
            |wave: &Wave| !wave.started && log.ring().may_join(log.limits(), wave.cost, cost);
        if !self.waves.back().is_some_and(open) {
            self.last_id = WaveId(self.last_id.0.wrapping_add(1));
            self.waves.push_back(Wave {
                id: self.last_id,
                submissions: self.spare.pop().unwrap_or_default(),
                cost: Cost::default(),
                started: false,
                writing: 0,
                after: SmallVec::new(),
            });
        }
        let last = self.waves.len() - 1;
        let wave = &mut self.waves[last];
        for touch in &submission.touches {
            let order = &mut partitions[touch.partition].order;
            if order.parked > 0
                && order.last_wave != wave.id
                && !wave.after.contains(&order.last_wave)
            {
                wave.after.push(order.last_wave);
            }
            (order.parked, order.last_wave) = (order.parked + 1, wave.id);
        }
        wave.cost = wave.cost + cost;
        wave.submissions.push(submission);
        wave.id
    }

    /// The first wave that is not started, if the device has room for it. A wave that is over the
    /// limit counts as no more than that, so it holds no other partition up.
    fn next_to_start(&self, limits: &GroupLimits) -> Option<usize> {
        let index = self.waves.iter().position(|wave| !wave.started)?;
        let writing = self.waves.range(..index).filter(|wave| wave.writing > 0);
        let work =
            writing.fold(BodyWork(0), |sum, wave| sum + wave.cost.body_work.min(limits.body_work));
        (work.0 < limits.body_work.0.max(1).saturating_mul(GROUPS_OF_BODIES)).then_some(index)
    }

    pub(super) fn can_start(&self, limits: &GroupLimits) -> bool {
        self.next_to_start(limits).is_some()
    }

    /// Submits the bodies of the waves for which the device has room.
    pub(super) fn start(&mut self, queue: &mut Queue, limits: &GroupLimits) {
        while let Some(index) = self.next_to_start(limits) {
            let wave = &mut self.waves[index];
            wave.started = true;
            for (index, submission) in wave.submissions.iter_mut().enumerate() {
                for write in submission.bodies.iter_mut().filter_map(|body| body.write.take()) {
                    let barrier = submission
                        .barrier
                        .get_or_insert_with(|| queue.barrier(Priority::Foreground));
                    queue.submit(write.under(barrier).tag(Tag::Body(wave.id, index).into()));
                    wave.writing += 1;
                }
            }
        }
    }

    /// Notes the end of a body's write, which if it failed concerns that body alone.
    pub(crate) fn finish_body(
        &mut self,
        id: WaveId,
        index: usize,
        result: Result<(), IoError>,
        partitions: &mut Partitions,
    ) {
        let Some(position) = self.waves.iter().position(|wave| wave.id == id) else { return };
        let wave = &mut self.waves[position];
        wave.writing -= 1;
        if let Err(error) = result {
            tracing::warn!(%error, "a body is not stored");
            wave.submissions[index].failure = Some(error);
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
            self.waves.range_mut(position..).flat_map(|wave| &mut wave.submissions).skip(index);
        let Some(first) = later.next().filter(|first| !first.refused) else { return };
        let mut stopped: FxHashSet<_> = first.touches.iter().map(|touch| touch.partition).collect();
        let mut refused = vec![first];
        for submission in later.filter(|submission| !submission.refused) {
            if submission.touches.iter().any(|touch| stopped.contains(&touch.partition)) {
                stopped.extend(submission.touches.iter().map(|touch| touch.partition));
                refused.push(submission);
            }
        }
        for submission in &mut refused {
            submission.refused = true;
            submission.bodies.iter_mut().for_each(|body| body.write = None);
            for touch in &submission.touches {
                let Some((lane, number)) = &touch.place else { continue };
                lane.refuse_from(*number, error);
                partitions[touch.partition].order.end_lane();
            }
        }
        let mut void_from = FxHashMap::default();
        for touch in refused.iter().flat_map(|submission| &submission.touches) {
            let from =
                void_from.entry(touch.partition).or_insert(partitions[touch.partition].head.next);
            *from = touch.before.next.min(*from);
        }
        for (id, from) in void_from {
            partitions[id].truncations.note_head(from);
            partitions.stir_head(id);
        }
        refused.iter().rev().for_each(|submission| submission.rewind(partitions));
    }

    /// The first wave that waits for nothing any more.
    fn ready(&self) -> Option<usize> {
        let is_waiting = |id: &WaveId| self.waves.iter().any(|wave| wave.id == *id);
        self.waves.iter().position(|wave| {
            wave.started && wave.writing == 0 && !wave.after.iter().any(is_waiting)
        })
    }

    /// In the order of their admission.
    pub(super) fn submissions(&self) -> impl Iterator<Item = &Submission> {
        self.waves.iter().flat_map(|wave| &wave.submissions)
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &Lane> {
        let touches = self.submissions().flat_map(|parked| &parked.touches);
        touches.filter_map(|touch| touch.place.as_ref().map(|(lane, _)| &**lane))
    }
}

impl Writes {
    /// Has the waves that are ready join the log.
    pub(crate) fn release_waves(&mut self, partitions: &mut Partitions, storage: &mut Storage) {
        while let Some(position) = self.waves.ready() {
            // It stays in the list meanwhile, so that a refusal still reaches what is behind it.
            for index in 0..self.waves.waves[position].submissions.len() {
                if let Err(error) = self.join_from_wave(position, index) {
                    self.waves.refuse(position, index, &error, partitions);
                }
            }
            let Some(Wave { id, mut submissions, .. }) = self.waves.waves.remove(position) else {
                return;
            };
            for mut submission in submissions.drain(..) {
                if submission.refused {
                    self.discard(&mut submission, storage);
                }
                submission
                    .touches
                    .iter()
                    .for_each(|touch| partitions[touch.partition].order.parked -= 1);
                self.await_acknowledgement(submission, Bells::of_wave(id), partitions);
            }
            self.waves.spare.push(submissions);
            self.rung |= Bells::ROOM;
        }
    }

    fn join_from_wave(&mut self, position: usize, index: usize) -> Result<(), Error> {
        let submission = &mut self.waves.waves[position].submissions[index];
        self.log.redeem(submission.cost().entry_bytes);
        submission.groups_end = self.log.end();
        if !submission.refused {
            submission.join(&mut self.log, &mut self.pool, Memory::Counted)?;
            submission.barrier.take().into_iter().for_each(|bodies| self.log.depend_on(bodies));
        }
        Ok(())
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
