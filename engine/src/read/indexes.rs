//! Loads segments' indexes on demand, and keeps the latest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Poll;

use barelog_nvme::{Address, IoError};
use barelog_segments::{Choice, Generation, PartitionId, Segment, Span};

use crate::Result;
use crate::storage::{Load, Storage};

/// So many stay whatever they weigh, or a load could be evicted before anyone saw its end.
const FEWEST_KEPT: usize = 64;
/// A list in memory is about this many times as large as its blob.
const EXPANSION: usize = 3;

type Key = (Address, Generation);
type List = Arc<[Span]>;

/// Why neither copy of an index can be had.
#[derive(Clone, Copy, Debug)]
pub(crate) enum IndexFault {
    Damaged,
    Unreadable(IoError),
}

enum Slot {
    /// Both copies, so that the loss of either is found while the other is there.
    Loading([Arc<Load>; 2]),
    Ready(List),
}

pub(crate) struct Indexes {
    slots: BTreeMap<Key, Slot>,
    /// Oldest first, with their weights.
    order: VecDeque<(Key, usize)>,
    weight: usize,
    limit: usize,
    /// Those that were found with one bad copy.
    half_lost: BTreeSet<Key>,
    /// How many checkpoints have failed to read each, since anyone last could.
    failures: BTreeMap<Key, u32>,
    /// The partitions of those with one bad copy, until a checkpoint is told of them.
    to_repair: Vec<PartitionId>,
}

fn key(segment: &Segment) -> Key {
    (segment.spans.copies[0].start(), segment.spans.generation)
}

impl Indexes {
    pub(super) fn new(limit: usize) -> Self {
        let (slots, order, half_lost, failures, to_repair) = Default::default();
        Self { slots, order, weight: 0, limit, half_lost, failures, to_repair }
    }

    pub(crate) fn needs_repair(&self, segment: &Segment) -> bool {
        self.half_lost.contains(&key(segment))
    }

    /// The partitions in which an index was found to have a bad copy since the last call.
    pub(crate) fn take_to_repair(&mut self) -> Vec<PartitionId> {
        std::mem::take(&mut self.to_repair)
    }

    /// Starts to load an index, unless it is there.
    pub(crate) fn prefetch(&mut self, storage: &mut Storage, segment: &Segment) -> Result<()> {
        if self.slots.contains_key(&key(segment)) {
            return Ok(());
        }
        let [first, second] = &segment.spans.copies;
        let weight = storage.format.padded(EXPANSION * first.length());
        while self.weight + weight > self.limit && self.order.len() >= FEWEST_KEPT {
            let Some((oldest, weight)) = self.order.pop_front() else { break };
            self.slots.remove(&oldest);
            self.weight -= weight;
        }
        let loads = [storage.load(first)?, storage.load(second)?];
        self.slots.insert(key(segment), Slot::Loading(loads));
        self.order.push_back((key(segment), weight));
        self.weight += weight;
        Ok(())
    }

    /// A segment's spans. After a fault, the next call tries the device again.
    pub(crate) fn get(
        &mut self,
        storage: &mut Storage,
        partition: PartitionId,
        segment: &Segment,
    ) -> Result<Poll<Result<List, IndexFault>>> {
        self.prefetch(storage, segment)?;
        let Some(slot) = self.slots.get_mut(&key(segment)) else { return Ok(Poll::Pending) };
        let loaded = match slot {
            Slot::Ready(list) => return Ok(Poll::Ready(Ok(Arc::clone(list)))),
            Slot::Loading(loads) => loads.each_ref().map(|load| load.poll()),
        };
        let [Poll::Ready(first), Poll::Ready(second)] = loaded else { return Ok(Poll::Pending) };
        let Choice { intact, bad, unreadable } =
            segment.spans.choose(&storage.format, [first, second]);
        let Some(list) = intact.and_then(|bytes| Segment::decode(bytes)).map(List::from) else {
            self.slots.remove(&key(segment));
            return Ok(Poll::Ready(Err(
                unreadable.map_or(IndexFault::Damaged, IndexFault::Unreadable)
            )));
        };
        *slot = Slot::Ready(Arc::clone(&list));
        self.failures.remove(&key(segment));
        if bad.is_some() {
            self.note_lost_copy(partition, segment);
        }
        Ok(Poll::Ready(Ok(list)))
    }

    /// Notes that a checkpoint could not read an index, and returns how many in a row could not.
    pub(crate) fn count_failure(&mut self, segment: &Segment) -> u32 {
        let count = self.failures.entry(key(segment)).or_default();
        *count = count.saturating_add(1);
        *count
    }

    /// Has a checkpoint write an index again.
    pub(crate) fn note_lost_copy(&mut self, partition: PartitionId, segment: &Segment) {
        if self.half_lost.insert(key(segment)) {
            tracing::warn!(at = %key(segment).0, "one copy of an index is lost");
            self.to_repair.push(partition);
        }
    }
}
