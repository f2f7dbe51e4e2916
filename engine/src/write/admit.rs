//! Admission: checks a submission, reserves what it needs, and gives it its offsets and its token.

use std::sync::Arc;

use barelog_nvme::Buffer;
use barelog_segments::{Body, Codec, Format, Offset, encoded_length, put_record};
use barelog_wal::{BodyWork, Cost, GroupSequence, Memory};
use smallvec::SmallVec;

use super::budget::Need;
use super::operation::partition_of;
use super::price::{is_large, price, threshold_for};
use super::submission::{AdmittedStep, Submission};
use super::token_queue::GroupTokens;
use super::{Charge, Loan, Operation, Share, Step, Writes};
use crate::error::system;
use crate::event::Trigger;
use crate::format::entry::{Append, LONGEST_APPEND};
use crate::handle::Writer;
use crate::partition::Partitions;
use crate::storage::Storage;
use crate::token::Token;
use crate::{Error, Resource, Result};

/// A partition gets a lease after this many small appends in a row that found another in flight.
const STREAK_FOR_LEASE: u8 = 4;

/// The buffers for a submission's bodies, each with the index of its step and its codec.
pub(crate) struct Unfilled(SmallVec<[(usize, Buffer, Option<Codec>); 1]>, Format);

impl Unfilled {
    /// Copies, compresses and checksums the records.
    pub(crate) fn fill(self, steps: &mut [Step]) {
        for (index, buffer, codec) in self.0 {
            if let Operation::Append(share) = &mut steps[index].operation {
                share.fill_body(buffer, &self.1, codec);
            }
        }
    }
}

/// What admission works on. A submission that it refuses leaves no trace.
pub(crate) struct Admission<'a> {
    pub(crate) writes: &'a mut Writes,
    pub(crate) partitions: &'a mut Partitions,
    pub(crate) storage: &'a mut Storage,
}

impl Admission<'_> {
    /// A shortcut through [`submit`](Self::submit) for one small record, which it copies straight
    /// into the partition's open run or the forming group. It refuses nothing itself: where it
    /// returns `None`, `submit` decides.
    #[inline(always)]
    pub(crate) fn append(self, writer: &Writer, record: &[u8]) -> Option<Token> {
        if encoded_length(record.len()) >= self.writes.body_threshold {
            return None;
        }
        let run = partition_of(self.partitions, writer).ok()?.order.run.as_ref();
        run.and_then(|run| run.append(writer.failures, record))
            .or_else(|| self.append_without_room(writer, record))
    }

    fn append_without_room(self, writer: &Writer, record: &[u8]) -> Option<Token> {
        let Self { writes, partitions, storage } = self;
        let id = writer.partition.id;
        while partitions[id].order.run.is_some() {
            if !writes.extend_lease(id, &mut partitions[id], storage) {
                writes.recall(id, partitions, storage);
            } else if let Some(token) =
                partitions[id].order.run.as_ref()?.append(writer.failures, record)
            {
                return Some(token);
            }
        }

        let Writes { log, budget, pool, unresolved, meters, .. } = writes;
        let (partition, encoded) = (&mut partitions[id], encoded_length(record.len()));
        let first_offset = partition.head.next;
        if partition.order.queued > 0 || first_offset == Offset::MAX {
            return None;
        }
        let (mut charge, quiet) =
            (Charge::small(encoded), partition.order.is_quiet(log.proven().sequence));
        if budget.is_first_append(partition) {
            charge += Charge::first_append(partition, &storage.format, quiet);
        }
        budget.check(storage, log, charge, LONGEST_APPEND + encoded, Need::Records).ok()?;

        let timestamp = partition.head.time_for(storage.now());
        let entry =
            Append { partition: id, first_offset, timestamp, count: 1, length: encoded as u32 };
        let cost = Cost { entry_bytes: entry.size() + encoded, body_work: BodyWork(0) };
        // Counting a reference waits for all stores before it, so it comes before the copy.
        let outcomes = Arc::clone(partition.order.outcomes());
        put_record(entry.put(log.join(pool, cost, Memory::WithinLimit).ok()??), record);

        partition.head.append(first_offset, 1, timestamp).expect("the head is below the limit");
        let (number, groups_end) = (partition.order.next_number(), log.end());
        budget.admit(charge);
        budget.assign(groups_end, charge);
        meters.count_appended(1, record.len());
        partition.order.paid_in = budget.epoch;
        let trigger = Trigger::group(GroupSequence(groups_end.0 - 1));
        let tokens = GroupTokens { groups_end, number };
        unresolved.add(&mut partition.order, &outcomes, tokens, || storage.clock.elapsed());

        partition.order.streak = if quiet { 0 } else { partition.order.streak.saturating_add(1) };
        if partition.watched.head {
            partitions.notify_head(id);
        } else if partition.order.streak >= STREAK_FOR_LEASE {
            writes.extend_lease(id, partition, storage);
        }
        Some(Token { outcomes, number, trigger, offsets: first_offset.0..first_offset.0 + 1 })
    }

    /// What the steps hold until their checkpoint, if the store has that now. Leases give way.
    fn price(&mut self, steps: &[Step], threshold: usize) -> Result<Charge> {
        let Self { writes, partitions, storage } = self;
        steps.iter().for_each(|step| writes.recall(step.writer.partition.id, partitions, storage));
        match price(steps, threshold, writes, partitions, storage) {
            Err(Error::Busy(_)) if writes.recall_all(partitions, storage) => {
                price(steps, threshold, writes, partitions, storage)
            }
            priced => priced,
        }
    }

    /// A buffer in which the caller writes a record of this length, where a body would have it.
    pub(crate) fn reserve(mut self, writer: &Writer, length: usize) -> Result<Buffer> {
        partition_of(self.partitions, writer)?;
        Share::check_totals(1, length)?;
        let length = Body::length(&self.storage.format, 1, Body::encoded_in_place(length));
        self.writes.check_bodies(length)?;
        self.take_buffer(length)
    }

    /// Admits steps that are stored together or not at all.
    pub(crate) fn submit(mut self, steps: &mut [Step]) -> Result<Token> {
        if steps.is_empty() {
            return Ok(Token::resolved(Ok(())));
        }
        let threshold = threshold_for(steps, self.writes)?;
        let charge = self.price(steps, threshold)?;
        self.take_buffers(steps, threshold)?.fill(steps);
        let submission = Submission::prepare(steps, charge, self.partitions, self.storage)?;
        self.enter(submission, steps)
    }

    /// The submission joins the forming group, or waits in a body batch if it has bodies or anything
    /// before it in its partitions does.
    fn enter(self, mut submission: Submission, steps: &mut [Step]) -> Result<Token> {
        let Self { writes, partitions, storage } = self;
        let behind = |step: &AdmittedStep| partitions[step.partition].order.queued > 0;
        let waits = !submission.bodies.is_empty() || submission.admitted.iter().any(behind);
        let entry_bytes = submission.entries.len();
        let fits = writes.check_entries(entry_bytes).and_then(|()| {
            match writes.log.has_room(entry_bytes) {
                false => Err(Error::Busy(Resource::Wal)),
                true if waits => Ok(()),
                true => submission.join(&mut writes.log, &mut writes.pool, Memory::WithinLimit),
            }
        });
        fits.map_err(|error| submission.withdraw(partitions, storage, error))?;

        if waits {
            submission.charge.memory += entry_bytes as u64;
        }
        writes.budget.admit(submission.charge);
        submission.commit(steps, partitions, storage);
        for share in steps.iter().filter_map(Step::share) {
            writes.meters.count_appended(share.count, share.payload);
        }
        let (outcomes, number) =
            submission.admitted[0].place.clone().expect("it was just committed");
        let trigger = if waits {
            writes.log.promise(entry_bytes);
            Trigger::BodyBatch(writes.body_batches.enqueue(submission, partitions, &writes.log))
        } else {
            for step in steps.iter().filter(|step| step.share().is_some()) {
                partitions[step.writer.partition.id].order.paid_in = writes.budget.epoch;
            }
            writes.await_acknowledgement(submission, partitions);
            Trigger::group(GroupSequence(writes.log.end().0 - 1))
        };
        let change = steps.iter().find(|step| !matches!(step.operation, Operation::Require(_)));
        let offsets = &change.unwrap_or(&steps[0]).offsets;
        Ok(Token { outcomes, number, trigger, offsets: offsets.start.0..offsets.end.0 })
    }

    /// The buffers for the large shares' bodies, so that the caller can fill them before it submits.
    pub(crate) fn lend(mut self, steps: &[Step]) -> Result<(Unfilled, Loan)> {
        let threshold = threshold_for(steps, self.writes)?;
        self.price(steps, threshold)?;
        Ok((self.take_buffers(steps, threshold)?, self.writes.loans.clone()))
    }

    fn take_buffer(&mut self, length: usize) -> Result<Buffer> {
        let Writes { pool, log, loans, .. } = &mut *self.writes;
        pool.take(length).map_err(system)?.ok_or(Error::Busy(Resource::Memory)).or_else(|busy| {
            // With nothing of the store's own left to come back, waiting would never end.
            if log.used().0 == 0 && !loans.is_shared() {
                pool.take_past_limit(length).map_err(system)
            } else {
                Err(busy)
            }
        })
    }

    /// Every buffer is taken before any is filled, so that a refusal wastes no copy.
    fn take_buffers(&mut self, steps: &[Step], threshold: usize) -> Result<Unfilled> {
        let mut unfilled = Unfilled(SmallVec::new(), self.storage.format);
        for (index, step) in steps.iter().enumerate() {
            if let Some(share) =
                step.share().filter(|share| is_large(share, threshold) && share.body.is_none())
            {
                let codec = self.storage.codec_for(&self.partitions[step.writer.partition.id].head);
                let buffer = self.take_buffer(share.body_length(&self.storage.format))?;
                unfilled.0.push((index, buffer, codec));
            }
        }
        Ok(unfilled)
    }
}
