//! Finds a partition's records that are admitted and not yet durable, for a reader who asks.
//!
//! Appends pay nothing for this. The groups are indexed when such a reader comes, each entry once.

use std::collections::VecDeque;
use std::ops::Range;

use barelog_nvme::Frozen;
use barelog_segments::{Generation, Offset, PartitionId, RecordBatch, Span};
use barelog_wal::{GroupSequence, Log};
use rustc_hash::FxHashMap;

use super::body_batches::BodyBatches;
use crate::change::Change;
use crate::format::entry::entries;
use crate::partition::Partition;

/// The encoded records of a batch in flight.
pub(crate) enum Pending<'a> {
    /// Among entries, which may still move.
    Small(&'a [u8]),
    Body(&'a Frozen),
}

/// Where among some entries the records of a batch are.
#[derive(Clone)]
enum Position {
    Small(Range<usize>),
    Body(Generation),
}

#[derive(Default)]
pub(super) struct PendingIndex {
    /// The records of the bodies that unproven groups refer to, each with the group after its own.
    bodies: VecDeque<(GroupSequence, Generation, Frozen)>,
    /// By ascending offset: a batch that follows a truncation has displaced those that it cut.
    index: FxHashMap<PartitionId, VecDeque<RecordBatch<(GroupSequence, Position)>>>,
    /// The group, and the byte of it, up to which the index goes.
    indexed: (GroupSequence, usize),
}

/// The batches that some entries append. They are this open's own, and so well formed.
fn appended(
    bytes: &[u8],
    base: usize,
) -> impl Iterator<Item = (PartitionId, RecordBatch<Position>)> {
    entries(&bytes[base..]).flatten().filter_map(move |(entry, records)| {
        let batch = match entry.change {
            Change::Append { first_offset, timestamp, count, .. } => {
                let records = Position::Small(base + records.start..base + records.end);
                RecordBatch { first_offset, timestamp, count, records }
            }
            Change::Body {
                span: Span { first_offset, timestamp, generation, .. }, count, ..
            } => {
                RecordBatch { first_offset, timestamp, count, records: Position::Body(generation) }
            }
            _ => return None,
        };
        (batch.count > 0).then_some((entry.partition, batch))
    })
}

/// Cuts a list of batches off at `end`.
fn cut<T>(batches: &mut VecDeque<RecordBatch<T>>, end: Offset) {
    while batches.pop_back_if(|batch| batch.first_offset >= end).is_some() {}
    if let Some(last) = batches.back_mut() {
        last.count = (last.end().min(end) - last.first_offset) as u32;
    }
}

impl PendingIndex {
    pub(super) fn keep_body(
        &mut self,
        groups_end: GroupSequence,
        generation: Generation,
        records: Option<Frozen>,
    ) {
        self.bodies.extend(records.map(|records| (groups_end, generation, records)));
    }

    pub(super) fn holds_bodies(&self) -> bool {
        !self.bodies.is_empty()
    }

    pub(super) fn forget_before(&mut self, unproven: GroupSequence) {
        while self.bodies.pop_front_if(|(groups_end, ..)| *groups_end <= unproven).is_some() {}
        if !self.index.is_empty() {
            self.index.retain(|_, batches| {
                while batches.pop_front_if(|batch| batch.records.0 < unproven).is_some() {}
                !batches.is_empty()
            });
        }
    }

    fn catch_up(&mut self, log: &Log) {
        let (mut group, mut base) = self.indexed.max((log.proven().sequence, 0));
        while let Some(bytes) = log.unproven_entries(group) {
            for (id, batch) in appended(bytes, base) {
                let batches = self.index.entry(id).or_default();
                cut(batches, batch.first_offset);
                batches.push_back(batch.with((group, batch.records.clone())));
            }
            self.indexed = (group, bytes.len());
            (group, base) = (group.next(), 0);
        }
    }
    /// See [`Writes::in_flight`](super::Writes::in_flight).
    pub(super) fn in_flight<'a>(
        &'a mut self,
        (log, body_batches): (&'a Log, &'a BodyBatches),
        (id, partition): (PartitionId, &Partition),
        offset: Offset,
        most: usize,
    ) -> (Offset, VecDeque<RecordBatch<Pending<'a>>>) {
        self.catch_up(log);
        let Self { bodies, index, .. } = &*self;
        let mut found = VecDeque::new();
        let mut settled = partition.durable.next.min(partition.head.next);

        if let Some(joined) = index.get(&id) {
            settled = joined.front().map_or(settled, |first| settled.min(first.first_offset));
            let wanted = joined.range(joined.partition_point(|batch| batch.end() <= offset)..);
            found.extend(wanted.take(most).map_while(|batch| {
                Some(batch.with(match &batch.records {
                    (group, Position::Small(range)) => {
                        Pending::Small(&log.unproven_entries(*group)?[range.clone()])
                    }
                    (_, Position::Body(generation)) => {
                        Pending::Body(&bodies.iter().find(|body| body.1 == *generation)?.2)
                    }
                }))
            }));
        }

        let queued = body_batches.submissions().take_while(|_| partition.order.queued > 0);
        for submission in queued.filter(|queued| {
            !queued.refused && queued.admitted.iter().any(|step| step.partition == id)
        }) {
            for (_, batch) in appended(&submission.entries, 0).filter(|(of, _)| *of == id) {
                settled = settled.min(batch.first_offset);
                cut(&mut found, batch.first_offset);
                found.pop_front_if(|first| first.end() <= offset);
                let follows = found.back().is_none_or(|last| last.end() == batch.first_offset);
                let records = match &batch.records {
                    Position::Small(range) => {
                        Some(Pending::Small(&submission.entries[range.clone()]))
                    }
                    Position::Body(generation) => {
                        let body = submission
                            .bodies
                            .iter()
                            .find(|body| body.span.generation == *generation);
                        body.and_then(|body| body.records.as_ref()).map(Pending::Body)
                    }
                };
                if follows && batch.end() > offset && found.len() < most {
                    found.extend(records.map(|records| batch.with(records)));
                }
            }
        }
        cut(&mut found, partition.head.next);
        (settled, found)
    }
}
