//! Finds a partition's records that are admitted and not yet durable, for a reader who asks.
//!
//! Appends pay nothing for this. The groups are indexed when such a reader comes, each entry once.

use std::collections::VecDeque;
use std::ops::Range;

use barelog_nvme::Salt;
use barelog_segments::{BodyRecords, Bytes, Frames, Generation, Offset, PartitionId, RecordBatch};
use barelog_wal::{GroupSequence, Log};
use rustc_hash::FxHashMap;

use super::body_batches::BodyBatches;
use crate::change::Change;
use crate::format::entry::{Entry, entries};
use crate::partition::{PackInMemory, Partition};

/// The encoded records of a batch in flight.
pub(crate) enum Pending<'a> {
    /// Among entries, which may still move.
    Small(&'a [u8]),
    Packed(Bytes),
    Body(BodyRecords),
}

/// Where among some entries the records of a batch are.
#[derive(Clone)]
enum Position {
    Small(Range<usize>),
    Body(Generation),
    /// In a pack.
    Packed(Bytes),
}

#[derive(Default)]
pub(super) struct PendingIndex {
    /// The records of the bodies that unproven groups refer to, each with the group after its own.
    bodies: VecDeque<(GroupSequence, Generation, BodyRecords)>,
    /// The packs of unproven groups, each with the group after its own.
    packs: VecDeque<(GroupSequence, PackInMemory)>,
    /// By ascending offset: a batch that follows a truncation has displaced those that it cut.
    index: FxHashMap<PartitionId, VecDeque<RecordBatch<(GroupSequence, Position)>>>,
    /// The group, and the byte of it, up to which the index goes.
    indexed: (GroupSequence, usize),
}

/// The batches that some entries append. They are this open's own, and so well formed.
fn appended(
    bytes: &[u8],
    base: usize,
    pack: Option<(&PackInMemory, Salt)>,
) -> Vec<(PartitionId, RecordBatch<Position>)> {
    let mut found = Vec::new();
    for (Entry { partition, change }, records) in entries(&bytes[base..]).flatten() {
        let Some(batch) = change.added().filter(|batch| batch.count > 0) else { continue };
        match (&change, pack) {
            (Change::Body { span, .. }, _) => {
                found.push((partition, batch.with(Position::Body(span.generation))))
            }
            (Change::Packed { span, .. }, Some((pack, salt))) => {
                let frames =
                    Frames::new(salt, partition, span.clone(), batch.first_offset..batch.end());
                let batches = pack.bytes_of(span).and_then(|bytes| frames.all_intact(&bytes));
                let position =
                    |batch: RecordBatch<Bytes>| batch.with(Position::Packed(batch.records.clone()));
                found.extend(
                    batches.into_iter().flatten().map(|batch| (partition, position(batch))),
                );
            }
            _ => found.push((
                partition,
                batch.with(Position::Small(base + records.start..base + records.end)),
            )),
        }
    }
    found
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
        records: Option<BodyRecords>,
    ) {
        self.bodies.extend(records.map(|records| (groups_end, generation, records)));
    }

    /// Keeps the pack of the group before `groups_end`, whose entries it has replaced.
    pub(super) fn keep_pack(&mut self, groups_end: GroupSequence, pack: PackInMemory) {
        self.packs.push_back((groups_end, pack));
        self.index.clear();
        self.indexed = Default::default();
    }

    /// The pack of a group that is proven now.
    pub(super) fn take_pack(&mut self, unproven: GroupSequence) -> Option<PackInMemory> {
        Some(self.packs.pop_front_if(|(groups_end, _)| *groups_end <= unproven)?.1)
    }

    pub(super) fn holds_bodies(&self) -> bool {
        !self.bodies.is_empty() || !self.packs.is_empty()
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
            let pack = self.packs.iter().find(|pack| pack.0 == group.next());
            for (id, batch) in appended(bytes, base, pack.map(|pack| (&pack.1, log.ring().salt))) {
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
                        Pending::Body(bodies.iter().find(|body| body.1 == *generation)?.2.clone())
                    }
                    (_, Position::Packed(records)) => Pending::Packed(records.clone()),
                }))
            }));
        }

        let queued = body_batches.submissions().take_while(|_| partition.order.queued > 0);
        for submission in queued.filter(|queued| {
            !queued.refused && queued.admitted.iter().any(|step| step.partition == id)
        }) {
            for (_, batch) in
                appended(&submission.entries, 0, None).into_iter().filter(|(of, _)| *of == id)
            {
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
                        body.and_then(|body| body.records.clone()).map(Pending::Body)
                    }
                    Position::Packed(records) => Some(Pending::Packed(records.clone())),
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
