//! A partition's durable changes between two checkpoints.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::ops::Range;

use barelog_nvme::Frozen;
use barelog_segments::{Offset, Placed, RecordBatch, Span};
use barelog_wal::GroupSequence;

use crate::format::catalog::MetadataEdit;

/// Where the records of a batch are, until a checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Held {
    /// In a group of [`Recent`]. The bytes may go on past the batch, after a truncation.
    Small { group: u32, position: u32, length: NonZeroU32 },
    /// In one of [`Layer::bodies`]: a body, or a span of a pack.
    Body(u32),
}
const _: () = assert!(size_of::<RecordBatch<Held>>() <= 40);

#[derive(Debug)]
pub(crate) struct Layer {
    /// The older layers count only below this offset.
    pub(crate) from: Offset,
    /// In order, with no gap. Only the first may hold trimmed records.
    pub(crate) batches: VecDeque<RecordBatch<Held>>,
    /// Those that no batch holds any more stay here, for the checkpoint to release.
    pub(crate) bodies: Vec<Span>,
    pub(crate) metadata: MetadataEdit,
}

impl Layer {
    pub(crate) fn new(from: Offset) -> Self {
        Self { from, batches: VecDeque::new(), bodies: Vec::new(), metadata: MetadataEdit::new() }
    }

    #[inline]
    pub(super) fn push(&mut self, batch: RecordBatch<Held>, spare: &mut SpareLists) {
        if self.batches.len() == self.batches.capacity() {
            spare.enlarge(&mut self.batches);
        }
        self.batches.push_back(batch);
    }

    pub(crate) fn push_body(&mut self, span: Span, count: u32) {
        let records = Held::Body(self.bodies.len() as u32);
        let Span { first_offset, timestamp, .. } = span;
        self.batches.push_back(RecordBatch { first_offset, timestamp, count, records });
        self.bodies.push(span);
    }

    /// Drops the batches that hold nothing of `kept`, and ends the last one where that does.
    pub(crate) fn keep(&mut self, kept: Range<Offset>) {
        self.from = self.from.min(kept.end);
        while self.batches.pop_back_if(|batch| batch.first_offset >= kept.end).is_some() {}
        if let Some(last) = self.batches.back_mut() {
            last.count = (last.end().min(kept.end) - last.first_offset) as u32;
        }
        while self.batches.pop_front_if(|batch| batch.end() <= kept.start).is_some() {}
    }

    pub(crate) fn bytes_of(&self, batch: &RecordBatch<Held>) -> u64 {
        match batch.records {
            Held::Small { length, .. } => u64::from(length.get()),
            Held::Body(index) => self.bodies[index as usize].place.length() as u64,
        }
    }

    /// The batches from the one that holds `offset` on.
    pub(crate) fn batches_from(&self, offset: Offset) -> impl Iterator<Item = &RecordBatch<Held>> {
        self.batches.range(self.batches.partition_point(|batch| batch.end() <= offset)..)
    }
}

/// The long lists of the last checkpoint's layers, emptied. Growing a busy partition's list anew
/// each time would cost it as much as all else that an acknowledgement does.
#[derive(Debug, Default)]
pub(super) struct SpareLists(Vec<VecDeque<RecordBatch<Held>>>);

impl SpareLists {
    const LONG: usize = 128;

    pub(super) fn keep(&mut self, Layer { mut batches, .. }: Layer) {
        // One that is mostly unused is not passed on for ever.
        if batches.len() >= Self::LONG.max(batches.capacity() / 4) {
            batches.clear();
            self.0.push(batches);
        }
    }

    #[cold]
    fn enlarge(&mut self, full: &mut VecDeque<RecordBatch<Held>>) {
        let wanted = full.len() >= Self::LONG / 2;
        if let Some(mut longer) = self.0.pop_if(|spare| wanted && spare.capacity() > full.len()) {
            longer.append(full);
            *full = longer;
        }
    }
}

/// The entries of the groups that no checkpoint has released: the WAL, as it is in memory.
#[derive(Debug, Default)]
pub(crate) struct Recent {
    first: GroupSequence,
    groups: VecDeque<Frozen>,
    /// The newest packs that hold a partition that has readers, so that a follower reads no device.
    packs: VecDeque<PackInMemory>,
}

/// The bytes of a pack that was written with a WAL group.
#[derive(Clone, Debug)]
pub(crate) struct PackInMemory {
    pub(crate) bytes: Frozen,
    pub(crate) spans: Vec<Placed>,
}

impl PackInMemory {
    /// The bytes of a span, if it is one of this pack's.
    pub(crate) fn bytes_of(&self, span: &Span) -> Option<Frozen> {
        let spans = self
            .spans
            .first()
            .filter(|first| first.span.generation == span.generation)
            .map(|_| &self.spans)?;
        let found = spans.iter().find(|placed| placed.span.place == span.place)?;
        Some(self.bytes.slice(found.bytes.clone()))
    }
}

impl Recent {
    /// Keeps the next group's entries, and returns the number by which [`Held`] names it.
    pub(crate) fn push(&mut self, sequence: GroupSequence, entries: Frozen) -> u32 {
        if self.groups.is_empty() {
            self.first = sequence;
        }
        self.groups.push_back(entries);
        sequence.0 as u32
    }

    /// Keeps a pack, and drops the oldest while they take more than `limit` bytes.
    pub(crate) fn keep_pack(&mut self, pack: PackInMemory, limit: usize) {
        self.packs.push_back(pack);
        let mut bytes: usize = self.packs.iter().map(|pack| pack.bytes.len()).sum();
        while let Some(oldest) = self.packs.pop_front_if(|_| bytes > limit) {
            bytes -= oldest.bytes.len();
        }
    }

    pub(crate) fn packed(&self, span: &Span) -> Option<Frozen> {
        self.packs.iter().rev().find_map(|pack| pack.bytes_of(span))
    }

    /// Drops the packs too, so that all its memory comes back with a checkpoint.
    pub(crate) fn release_before(&mut self, sequence: GroupSequence) {
        self.packs.clear();
        while self.first < sequence && self.groups.pop_front().is_some() {
            self.first = self.first.next();
        }
    }

    /// The group that holds a small batch's records, and where in it they are.
    #[inline]
    pub(crate) fn records(&self, held: Held) -> Option<(&Frozen, Range<usize>)> {
        let Held::Small { group, position, length } = held else { return None };
        let entries = &self.groups[group.wrapping_sub(self.first.0 as u32) as usize];
        Some((entries, position as usize..(position + length.get()) as usize))
    }
}
