//! A partition's durable changes between two checkpoints.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::ops::Range;

use barelog_segments::{Offset, RecordBatch, Size, Span};

use crate::format::catalog::MetadataEdit;

/// Where the records of a batch are, until a checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Held {
    /// In a group of [`Recent`](super::Recent). The bytes may go on past the batch, after a truncation.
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
        self.size_of(batch).stored
    }

    pub(super) fn size_of(&self, batch: &RecordBatch<Held>) -> Size {
        match batch.records {
            Held::Small { length, .. } => Size { stored: length.get().into(), saved: 0 },
            Held::Body(index) => self.bodies[index as usize].size(),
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
