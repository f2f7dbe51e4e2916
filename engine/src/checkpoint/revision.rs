//! What a checkpoint makes of one partition's frozen layer.

use std::ops::Range;

use barelog_nvme::Extent;
use barelog_segments::{Draft, IndexEdit, Offset, PartitionId, Segment, Span, Usage};

use crate::format::catalog::{PartitionEdit, Record};
use crate::partition::{Bounds, Held, Layer, Partition};

/// What the old state holds and the new one does not.
#[derive(Default)]
pub(super) struct Dropped {
    /// What the current checkpoint names.
    pub(super) published: Usage,
    /// Bodies that were trimmed or truncated before any checkpoint named them.
    pub(super) unpublished: Vec<Extent>,
}

pub(super) struct Revision {
    pub(super) id: PartitionId,
    /// The stored records that stay.
    pub(super) keep: Range<Offset>,
    /// Those that are narrowed, written again or new.
    pub(super) segments: Vec<Segment>,
    /// Those after the last segment. They are in order only once the small records are placed.
    pub(super) spans: Vec<Span>,
    /// How many of `spans` are from earlier checkpoints. They come first.
    pub(super) old_spans: usize,
}

/// The layer and the bounds at the cut.
pub(super) fn frozen(partition: &Partition) -> &(Layer, Bounds) {
    partition.frozen.as_deref().expect("a cut lists only partitions that it froze")
}

impl Revision {
    /// Sorts what needs no I/O into what stays and what is dropped: the newest spans, and bodies.
    pub(super) fn new(
        id: PartitionId,
        partition: &Partition,
        draft: &mut Draft,
        dropped: &mut Dropped,
    ) -> Self {
        let (layer, bounds) = frozen(partition);
        let keep = bounds.first..layer.from;
        let mut spans = Vec::new();
        let newest =
            partition.stored.as_ref().map(|stored| stored.index.newest()).unwrap_or_default();
        for (span, stays) in newest.spans().sift(keep.clone()) {
            if stays { spans.push(span.clone()) } else { dropped.published.add_place(&span.place) }
        }
        let old_spans = spans.len();

        let held = layer.batches.iter().filter_map(|batch| match batch.records {
            Held::Body(index) => Some(index as usize),
            Held::Small { .. } => None,
        });
        let mut held = held.peekable();
        for (index, body) in layer.bodies.iter().enumerate() {
            if held.next_if_eq(&index).is_some() {
                draft.name(&body.place);
                spans.push(body.clone());
            } else {
                dropped.unpublished.extend(body.place.extents());
            }
        }
        Self { id, keep, segments: Vec::new(), spans, old_spans }
    }

    /// The record for the catalog. There is none for a partition that came and went unlisted.
    pub(super) fn into_record(self, partition: &Partition) -> Option<Record> {
        let (layer, bounds) = frozen(partition);
        if bounds.deleted {
            return partition.stored.is_some().then_some(Record::Delete(self.id));
        }
        let Self { id, keep, segments, spans: newest, .. } = self;
        let edit = PartitionEdit {
            name: partition.stored.is_none().then(|| (*partition.name).into()),
            staged: bounds.staged,
            timestamp: bounds.timestamp,
            index: IndexEdit { offsets: bounds.offsets(), keep, segments, newest },
            metadata: layer.metadata.clone(),
        };
        Some(Record::Partition(id, edit))
    }
}
