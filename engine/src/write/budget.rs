//! Reserves, at admission, all that a submission needs up to its checkpoint or its recovery.

use std::collections::VecDeque;
use std::mem;
use std::ops::{AddAssign, SubAssign};

use barelog_segments::{Format, Pack, RecordBatch, Size};
use barelog_wal::{GroupSequence, Log, Retained};

use crate::ids::Epoch;
use crate::metadata::entry_size;
use crate::partition::{Held, Layer, MOST_TAILS, Partition, Partitions};
use crate::storage::Storage;
use crate::{Error, Resource, Result};

/// A byte that the catalog gains takes this many: two copies, and two more for the next snapshot.
const CATALOG_FACTOR: u64 = 4;
/// The most that a span and its entry in the account of used space take in the catalog.
const SPAN_RECORD: u64 = 56;
/// The most that a partition's record takes, without its name, spans and metadata.
const PARTITION_RECORD: u64 = 64;
/// Blocks that a checkpoint may spend on padding, whatever it holds.
const CHECKPOINT_BLOCKS: u64 = 16;
/// Blocks that appends leave for metadata, so that a full store still takes a little of it.
const METADATA_BLOCKS: u64 = 16;

/// What a submission holds until its checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Charge {
    /// The blocks of its bodies. A recovery would need as many again, to copy them.
    pub(crate) bodies: u64,
    /// Space that the checkpoint will allocate.
    pub(crate) space: u64,
    /// Memory outside the buffer pool.
    pub(crate) memory: u64,
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        self.bodies += other.bodies;
        self.space += other.space;
        self.memory += other.memory;
    }
}

impl SubAssign for Charge {
    fn sub_assign(&mut self, other: Self) {
        self.bodies -= other.bodies;
        self.space -= other.space;
        self.memory -= other.memory;
    }
}

impl Charge {
    /// A list may be twice as long as what it holds.
    const LISTED_BATCH: u64 = 2 * size_of::<RecordBatch<Held>>() as u64;

    /// The sixteenth covers the padding of packs, and the spans in the catalog.
    pub(super) fn small(encoded: usize) -> Self {
        Self::small_batches(1, encoded)
    }

    /// A body has a span, and ends that of the small records before it. In a fragmented store it
    /// may be in as many extents as it has blocks.
    pub(super) fn body(length: usize) -> Self {
        let (bodies, memory) = (length as u64, 8 * Self::LISTED_BATCH);
        Self { bodies, space: CATALOG_FACTOR * 2 * SPAN_RECORD + bodies / 64, memory }
    }

    /// `count` small batches with this many encoded bytes in all.
    pub(super) fn small_batches(count: usize, encoded: usize) -> Self {
        let packed = (count * Pack::most_for(0) + encoded) as u64;
        Self { bodies: 0, space: packed + packed / 16, memory: count as u64 * Self::LISTED_BATCH }
    }

    /// A recovery would pack its records anew, which may take a few more frames, and
    /// may not compress them.
    pub(super) fn packed_span(size: Size) -> Self {
        let length = size.original() as usize;
        Self::body(length + length / 16)
    }

    /// A name, or a key and its value.
    pub(super) fn catalog(bytes: usize) -> Self {
        let bytes = bytes as u64 + PARTITION_RECORD;
        Self { bodies: 0, space: CATALOG_FACTOR * bytes, memory: 3 * bytes }
    }

    /// A partition's first append in an epoch: the checkpoint carries its tails forward, and may
    /// give it two more spans.
    pub(super) fn first_append(partition: &Partition, format: &Format, quiet: bool) -> Self {
        let newest =
            partition.stored.as_ref().map(|stored| stored.index.newest().list).unwrap_or_default();
        let known: u64 =
            newest.iter().rev().take(MOST_TAILS).map(|span| span.place.length() as u64).sum();
        let settled = quiet && partition.frozen.is_none() && partition.live.is_none();
        let tail = if settled { known.min(format.block()) } else { format.block() };
        let space = tail + tail / 16 + CATALOG_FACTOR * 2 * SPAN_RECORD;
        Self { bodies: 0, space, memory: 4 * size_of::<Layer>() as u64 }
    }

    /// At least what admission charged for the changes that a replay has left in a partition.
    fn replayed(partition: &Partition, format: &Format) -> Self {
        let mut charge = Self::default();
        let Some(layer) = &partition.live else { return charge };
        if partition.stored.is_none() {
            charge += Self::catalog(partition.name.len());
        }
        if !layer.batches.is_empty() {
            charge += Self::first_append(partition, format, false);
        }
        for batch in &layer.batches {
            let bytes = layer.bytes_of(batch) as usize;
            let is_body = matches!(batch.records, Held::Body(_));
            charge += if is_body { Self::body(bytes) } else { Self::small(bytes) };
        }
        for (key, value) in &layer.metadata {
            charge += Self::catalog(entry_size(key, value.as_deref().unwrap_or_default()));
        }
        charge
    }
}

/// How far into the reserve a submission may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// It only drops things, and the reserve covers its checkpoint.
    Nothing,
    Metadata,
    Records,
}

#[derive(Debug)]
pub(crate) struct Budget {
    retained_limit: Retained,
    memory_limit: u64,
    pub(super) epoch: Epoch,
    /// Of all that no checkpoint has released.
    admitted: Charge,
    /// The parts of that which have joined unproven groups, each with the group after its own.
    joined: VecDeque<(GroupSequence, Charge)>,
    /// The part of that which was acknowledged since the last cut.
    acknowledged: Charge,
    /// Space for a recovery to copy the bodies that no watermark covers.
    copies: u64,
    /// Its parts that are acknowledged, by group.
    copies_by_group: VecDeque<(GroupSequence, u64)>,
    /// What the current catalog takes, and so what the next snapshot needs.
    pub(super) catalog_space: u64,
    /// What the running checkpoint has allocated of the space that is reserved for it, less what it
    /// has reserved itself.
    spent: i64,
}

impl Budget {
    pub(super) fn new(retained_limit: Retained, memory_limit: u64, catalog_space: u64) -> Self {
        Self {
            retained_limit,
            memory_limit,
            epoch: Epoch(1),
            admitted: Charge::default(),
            joined: VecDeque::new(),
            acknowledged: Charge::default(),
            copies: 0,
            copies_by_group: VecDeque::new(),
            catalog_space,
            spent: 0,
        }
    }

    pub(super) fn retained(&self, log: &Log) -> Retained {
        Retained(log.used().0 + self.admitted.bodies)
    }

    pub(super) fn bodies(&self) -> u64 {
        self.admitted.bodies
    }

    pub(super) fn is_used_to(&self, quarters: u64, log: &Log) -> bool {
        self.retained(log).0 >= self.retained_limit.0 / 4 * quarters
            || self.admitted.memory >= self.memory_limit / 4 * quarters
    }

    /// Whether an append may be the partition's first in its epoch, and so pays
    /// [`Charge::first_append`]. The epoch of one that waits in a body batch is not known.
    #[inline]
    pub(super) fn is_first_append(&self, partition: &Partition) -> bool {
        partition.order.paid_in != self.epoch || partition.order.queued > 0
    }

    /// Whether a checkpoint would release any reservation.
    pub(super) fn holds_space(&self) -> bool {
        self.admitted.space + self.copies > 0
    }

    /// Free space that is not spoken for, by a submission or by the reserve that keeps trims,
    /// deletions and one checkpoint possible. Those can cut holes, each of which the catalog lists.
    pub(crate) fn spare(&self, storage: &Storage) -> i64 {
        let holes = storage.space.area().length / 256;
        let reserve = self.catalog_space + holes + CHECKPOINT_BLOCKS * storage.format.block();
        let reserved = self.admitted.space + self.copies + reserve;
        storage.space.free() as i64 + self.spent - reserved as i64
    }

    /// Says whether a submission fits now. The first one always fits the limits on what is
    /// retained. [`Resource::Space`] may turn out to be a full store.
    #[inline(always)]
    pub(super) fn check(
        &self,
        storage: &mut Storage,
        log: &Log,
        charge: Charge,
        entry_bytes: usize,
        need: Need,
    ) -> Result<()> {
        let (retained, extent) = (self.retained(log), log.ring().extent_of(entry_bytes));
        if need > Need::Nothing {
            let block = storage.format.block();
            let margin = if need == Need::Records { METADATA_BLOCKS * block } else { 0 };
            // A restore must fit where the original did, and is never recovered if it is cut.
            let beyond = if storage.options.restoring { 0 } else { charge.bodies + margin };
            let wanted = charge.bodies + charge.space + beyond;
            let headroom = if need == Need::Records { storage.room_for_compaction } else { 0 };
            let mut spare = self.spare(storage) - (wanted + headroom) as i64;
            if spare < 0 {
                let what = "the space that the batch needs until its checkpoint, in bytes,";
                let most = storage.capacity()
                    - storage.capacity() / 256
                    - (CHECKPOINT_BLOCKS * block).min(storage.capacity() / 2);
                if wanted > most {
                    return Err(Error::TooLarge { what, size: wanted, limit: most });
                }
            }
            if !storage.grow_ahead(spare) && spare < 0 && !self.holds_space() {
                storage.take_back_set_aside();
                spare = self.spare(storage) - (wanted + headroom) as i64;
            }
            if spare < 0 {
                return Err(Error::Busy(Resource::Space));
            }
        }
        if retained.0 > 0 && retained + Retained(extent.0 + charge.bodies) > self.retained_limit {
            return Err(Error::Busy(Resource::RetainedCapacity));
        }
        if self.admitted.memory > 0 && self.admitted.memory + charge.memory > self.memory_limit {
            return Err(Error::Busy(Resource::Memory));
        }
        if !log.has_room(entry_bytes) {
            return Err(Error::Busy(Resource::Wal));
        }
        Ok(())
    }

    pub(super) fn admit(&mut self, charge: Charge) {
        self.admitted += charge;
        self.copies += charge.bodies;
    }

    /// Reserves what the checkpoint of replayed groups needs, before anything new is admitted.
    /// A watermark covers their bodies.
    pub(super) fn inherit(&mut self, partitions: &Partitions, format: &Format) {
        for partition in partitions.changed() {
            let charge = Charge::replayed(partition, format);
            self.admitted += charge;
            self.acknowledged += charge;
        }
    }

    /// Undoes [`admit`](Self::admit), for a submission that is not stored.
    pub(super) fn refund(&mut self, charge: Charge) {
        self.admitted -= charge;
        self.copies -= charge.bodies;
    }

    /// Notes that an admitted charge belongs to the group before `groups_end`, the last so far.
    #[inline]
    pub(super) fn assign(&mut self, groups_end: GroupSequence, charge: Charge) {
        match self.joined.back_mut() {
            Some((last, sum)) if *last == groups_end => *sum += charge,
            _ if charge == Charge::default() => {}
            _ => self.joined.push_back((groups_end, charge)),
        }
    }

    /// Has the group before `groups_end` hold `new` in the place of `old`.
    pub(super) fn exchange(&mut self, groups_end: GroupSequence, old: Charge, new: Charge) {
        self.refund(old);
        self.admit(new);
        if let Some((_, sum)) = self.joined.iter_mut().find(|joined| joined.0 == groups_end) {
            *sum -= old;
            *sum += new;
        }
    }

    pub(super) fn acknowledge(&mut self, group: GroupSequence) {
        if let Some((_, charge)) = self.joined.pop_front_if(|joined| joined.0 <= group.next()) {
            self.acknowledged += charge;
            self.copies_by_group.extend((charge.bodies > 0).then_some((group, charge.bodies)));
        }
    }

    /// A recovery would no longer copy the bodies of the groups before `watermark`.
    pub(super) fn confirm(&mut self, watermark: GroupSequence) {
        while let Some((_, bytes)) =
            self.copies_by_group.pop_front_if(|(group, _)| *group < watermark)
        {
            self.copies -= bytes;
        }
    }

    /// What is admitted from now on belongs to the next checkpoint.
    pub(super) fn begin_epoch(&mut self) {
        self.epoch.0 += 1;
    }

    /// The charges of all that a checkpoint has just frozen.
    pub(super) fn cut(&mut self) -> Charge {
        mem::take(&mut self.acknowledged)
    }

    /// Notes that the running checkpoint has allocated `bytes` of what is reserved for it.
    pub(crate) fn spend(&mut self, bytes: u64) {
        self.spent += bytes as i64;
    }

    /// Reserves `bytes` more for the running checkpoint.
    pub(crate) fn reserve(&mut self, bytes: u64) {
        self.spent -= bytes as i64;
    }

    /// Notes that the running checkpoint has failed, and given back what it allocated.
    pub(crate) fn roll_back(&mut self) {
        self.spent = 0;
    }

    pub(super) fn release(&mut self, charge: Charge) {
        self.admitted -= charge;
        self.spent = 0;
    }
}
