//! Loads segments' indexes on demand, and keeps the latest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Poll;

use barelog_nvme::{Address, IoError};
use barelog_segments::{Generation, PartitionId, Segment, Span};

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
    /// With what was wrong with the first copy, if this is the second.
    Loading(Arc<Load>, Option<IndexFault>),
    Ready(List),
}

pub(crate) struct Indexes {
    slots: BTreeMap<Key, Slot>,
    /// Oldest first, with their weights.
    order: VecDeque<(Key, usize)>,
    weight: usize,
    limit: usize,
    /// Those that were found with a bad first copy.
    half_lost: BTreeSet<Key>,
    /// Their partitions, until a checkpoint is told of them.
    pub(crate) to_repair: Vec<PartitionId>,
}

fn key(segment: &Segment) -> Key {
    (segment.spans.copies[0].start(), segment.spans.generation)
}

impl Indexes {
    pub(super) fn new(limit: usize) -> Self {
        let (slots, order, half_lost, to_repair) = Default::default();
        Self { slots, order, weight: 0, limit, half_lost, to_repair }
    }

    pub(crate) fn needs_repair(&self, segment: &Segment) -> bool {
        self.half_lost.contains(&key(segment))
    }

    /// Starts to load an index, unless it is there.
    pub(crate) fn prefetch(&mut self, storage: &mut Storage, segment: &Segment) -> Result<()> {
        if self.slots.contains_key(&key(segment)) {
            return Ok(());
        }
        let place = &segment.spans.copies[0];
        let weight = storage.format.padded(EXPANSION * place.length());
        while self.weight + weight > self.limit && self.order.len() >= FEWEST_KEPT {
            let Some((oldest, weight)) = self.order.pop_front() else { break };
            self.slots.remove(&oldest);
            self.weight -= weight;
        }
        self.slots.insert(key(segment), Slot::Loading(storage.load(place)?, None));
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
        let (loaded, earlier_fault) = match slot {
            Slot::Ready(list) => return Ok(Poll::Ready(Ok(Arc::clone(list)))),
            Slot::Loading(load, earlier_fault) => (load.poll(), *earlier_fault),
        };
        let Poll::Ready(loaded) = loaded else { return Ok(Poll::Pending) };
        let decoded =
            loaded.as_ref().map_err(|&error| IndexFault::Unreadable(error)).and_then(|bytes| {
                let intact = segment.spans.matches(&storage.format, bytes);
                intact.then(|| Segment::decode(bytes)).flatten().ok_or(IndexFault::Damaged)
            });
        Ok(match (decoded, earlier_fault) {
            (Ok(list), _) => {
                let list = List::from(list);
                *slot = Slot::Ready(Arc::clone(&list));
                if earlier_fault.is_some() && self.half_lost.insert(key(segment)) {
                    tracing::warn!(at = %key(segment).0, "one copy of an index is lost");
                    self.to_repair.push(partition);
                }
                Poll::Ready(Ok(list))
            }
            (Err(fault), None) => {
                *slot = Slot::Loading(storage.load(&segment.spans.copies[1])?, Some(fault));
                Poll::Pending
            }
            (Err(fault), Some(earlier)) => {
                self.slots.remove(&key(segment));
                Poll::Ready(Err(if matches!(fault, IndexFault::Damaged) { earlier } else { fault }))
            }
        })
    }
}
