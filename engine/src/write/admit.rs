//! Admission: checks a submission, reserves what it needs, and gives it its offsets and its token.

use std::sync::Arc;

use barelog_nvme::Buffer;
use barelog_segments::{Body, Offset, Timestamp, encoded_length, put_record};
use barelog_wal::{BodyWork, Cost, GroupSequence, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::acknowledge::Receipt;
use super::budget::Need;
use super::submission::Submission;
use super::{Bells, Charge, Operation, Share, Step, Token, Writes};
use crate::error::system;
use crate::format::entry::{Append, LONGEST_APPEND};
use crate::format::key::entry_size;
use crate::limits::MAX_METADATA;
use crate::partition::{Partition, Partitions};
use crate::polled::Writer;
use crate::storage::Storage;
use crate::{Error, Resource, Result};

/// A share shorter than this takes less room in the WAL than a reference to it would.
const SHORTEST_BODY: usize = 128;

/// Held for as long as a caller has a body that it has yet to submit, so that others know that
/// this memory will come back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loan(Arc<()>);

impl Loan {
    fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// The buffers for a submission's bodies, each with the index of its step.
#[derive(Default)]
pub(crate) struct Unfilled(SmallVec<[(usize, Buffer); 1]>);

impl Unfilled {
    /// Copies and checksums the records.
    pub(crate) fn fill(self, steps: &mut [Step]) {
        for (index, buffer) in self.0 {
            if let Operation::Append(share) = &mut steps[index].operation {
                share.fill_body(buffer);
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

/// The writer's partition, if the writer may change it.
#[inline]
pub(super) fn partition_of<'a>(
    partitions: &'a mut Partitions,
    writer: &Writer,
) -> Result<&'a mut Partition> {
    match partitions.get_mut(writer.partition.id) {
        Some(partition) if partition.head.deleted => Err(Error::StaleHandle),
        Some(partition) if partition.order.failures != writer.failures => Err(Error::WriterStopped),
        Some(partition) => Ok(partition),
        None => Err(Error::StaleHandle),
    }
}

/// The time of day, for records.
#[inline]
pub(super) fn now(storage: &Storage) -> Timestamp {
    storage.clock.since_epoch().into()
}

impl Admission<'_> {
    /// Admits one record straight into the forming group, if it is small, nothing of its partition
    /// waits in a wave, and there is room. If not, [`submit`](Self::submit) is the way, and says why.
    #[inline(always)]
    pub(crate) fn append(self, writer: &Writer, record: &[u8]) -> Option<Token> {
        let Writes { log, budget, pool, receipts, body_threshold, meters, .. } = &mut *self.writes;
        let (id, encoded) = (writer.partition.id, encoded_length(record.len()));
        let partition = partition_of(self.partitions, writer).ok()?;
        let first_offset = partition.head.next;
        if encoded >= *body_threshold || partition.order.parked > 0 || first_offset == Offset::MAX {
            return None;
        }

        let mut charge = Charge::small(encoded);
        if partition.order.paid_in != budget.era {
            let quiet = partition.order.is_quiet(log.proven().sequence);
            charge += Charge::first_append(partition, &self.storage.format, quiet);
        }
        budget.check(self.storage, log, charge, LONGEST_APPEND + encoded, Need::Records).ok()?;

        let timestamp = now(self.storage).max(partition.head.timestamp);
        let entry =
            Append { partition: id, first_offset, timestamp, count: 1, length: encoded as u32 };
        let cost = Cost { entry_bytes: entry.size() + encoded, body_work: BodyWork(0) };
        // Counting a reference waits for all stores before it, so it comes before the copy.
        let lane = Arc::clone(partition.order.lane());
        put_record(entry.put(log.join(pool, cost, Memory::WithinLimit).ok()??), record);

        budget.admit(charge);
        partition.head.append(1, timestamp);
        meters.count_appended(1, record.len());
        partition.order.paid_in = budget.era;
        let (number, groups_end) = (partition.order.take_place(), log.end());
        let bell = Bells::of_group(GroupSequence(groups_end.0 - 1));
        let receipt = Receipt { groups_end, number, bell, charge };
        receipts.add(&mut partition.order, &lane, receipt, || self.storage.clock.elapsed());
        if partition.watched.head {
            self.partitions.stir_head(id);
        }
        Some(Token { lane, number, bell, offsets: first_offset.0..first_offset.0 + 1 })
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
        let threshold = self.threshold_for(steps)?;
        let charge = self.price(steps, threshold)?;
        self.take_buffers(steps, threshold)?.fill(steps);
        let submission = Submission::draw_up(steps, charge, self.partitions, self.storage)?;
        self.writes.enter(submission, steps, self.partitions, self.storage)
    }

    /// The buffers for the large shares' bodies, so that the caller can fill them before it submits.
    pub(crate) fn lend(mut self, steps: &[Step]) -> Result<(Unfilled, Loan)> {
        let threshold = self.threshold_for(steps)?;
        self.price(steps, threshold)?;
        Ok((self.take_buffers(steps, threshold)?, self.writes.loans.clone()))
    }

    /// Checks the limits, and returns the length from which these shares become bodies. It is
    /// lower than usual if the small ones would not fit the WAL together.
    fn threshold_for(&self, steps: &[Step]) -> Result<usize> {
        steps.iter().try_for_each(|step| step.operation.check())?;
        let shares = || steps.iter().filter_map(Step::share);
        let total = |part: fn(&Share) -> usize| shares().map(part).fold(0, usize::saturating_add);
        Share::check_totals(total(|share| share.count), total(|share| share.payload))?;
        let small = |threshold| {
            shares().map(|share| share.encoded).filter(move |&length| length < threshold)
        };
        let mut threshold = self.writes.body_threshold;
        while threshold > SHORTEST_BODY
            && small(threshold).sum::<usize>() > self.writes.largest_entries() / 2
        {
            threshold /= 2;
        }
        Ok(threshold)
    }

    /// What the steps hold until their checkpoint, if the store has that now.
    fn price(&mut self, steps: &[Step], threshold: usize) -> Result<Charge> {
        let Writes { log, budget, .. } = &*self.writes;
        let (mut charge, mut need, mut entry_bytes) = (Charge::default(), Need::Nothing, 0);
        // What the earlier steps have paid for: partitions, and the growth of keys and in all.
        let (mut paid, mut key_growth, mut metadata_growth) =
            (FxHashSet::default(), FxHashMap::default(), FxHashMap::default());
        for step in steps {
            let id = step.writer.partition.id;
            let partition = partition_of(self.partitions, &step.writer)?;
            let quiet = partition.order.is_quiet(log.proven().sequence);
            if quiet {
                partition.order.metadata_growth = 0;
            }
            match step.operation {
                Operation::Append(ref share) => {
                    need = Need::Records;
                    if is_large(share, threshold) {
                        charge += Charge::body(Body::length(
                            &self.storage.format,
                            share.count as u32,
                            share.encoded,
                        ));
                    } else {
                        charge += Charge::small(share.encoded);
                        entry_bytes += share.encoded;
                    }
                    // It is not known in which era a submission that waits in a wave will land.
                    let pays = match steps.len() {
                        1 => partition.order.paid_in != budget.era || partition.order.parked > 0,
                        _ => paid.insert(id),
                    };
                    if pays {
                        charge += Charge::first_append(partition, &self.storage.format, quiet);
                    }
                }
                Operation::Create(name) | Operation::Stage(name) => {
                    need = Need::Records;
                    charge += Charge::catalog(name.len());
                }
                Operation::SetMetadata(key, value) => {
                    let size =
                        |value: Option<&[u8]>| value.map_or(0, |value| entry_size(key, value));
                    let growth = size(value).saturating_sub(size(partition.metadata(key)));
                    if growth > 0 {
                        let counted: &mut usize = key_growth.entry((id, key)).or_default();
                        let in_batch: &mut usize = metadata_growth.entry(id).or_default();
                        *in_batch += growth.saturating_sub(*counted);
                        *counted = growth.max(*counted);
                        check_metadata(partition, *in_batch, quiet)?;
                    }
                    // A value that does not grow takes the place of the old one in the next snapshot.
                    if growth > 0 || (value.is_some() && !quiet) {
                        need = need.max(Need::Metadata);
                        charge += Charge::catalog(size(value));
                    }
                }
                Operation::Publish
                | Operation::Trim(_)
                | Operation::Purge
                | Operation::Truncate(_)
                | Operation::Delete
                | Operation::Require(_) => {}
            }
        }
        self.writes.check_bodies(charge.bodies as usize)?;
        self.writes.check_entries(entry_bytes)?;
        budget.check(self.storage, log, charge, entry_bytes, need)?;
        Ok(charge)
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
        let mut unfilled = Unfilled::default();
        for (index, step) in steps.iter().enumerate() {
            if let Some(share) =
                step.share().filter(|share| is_large(share, threshold) && share.body.is_none())
            {
                let length = Body::length(&self.storage.format, share.count as u32, share.encoded);
                unfilled.0.push((index, self.take_buffer(length)?));
            }
        }
        Ok(unfilled)
    }
}

impl Writes {
    /// The most bytes of entries in one submission.
    fn largest_entries(&self) -> usize {
        self.log.ring().largest_submission().min(self.pool.largest() / 4)
    }

    fn check_bodies(&self, bytes: usize) -> Result<()> {
        let what = "the batch, in bytes of the memory budget's half for writes,";
        Error::check_size(what, bytes, self.pool.largest())
    }

    pub(super) fn check_entries(&self, bytes: usize) -> Result<()> {
        let what =
            "the batch, in bytes of the WAL (half of it, or an eighth of the memory budget),";
        Error::check_size(what, bytes, self.largest_entries())
    }
}

fn is_large(share: &Share, threshold: usize) -> bool {
    share.encoded >= threshold
}

/// Checks that a partition's metadata stays within its limit, whatever is in flight.
fn check_metadata(partition: &Partition, growth: usize, quiet: bool) -> Result<()> {
    let durable: usize = partition.all_metadata().map(|(key, value)| entry_size(key, value)).sum();
    let size = durable + partition.order.metadata_growth as usize + growth;
    let checked = Error::check_size("the partition's metadata, in bytes,", size, MAX_METADATA);
    checked.map_err(|too_large| if quiet { too_large } else { Error::Busy(Resource::Partition) })
}
