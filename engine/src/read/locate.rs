//! Finds the layer, and the span, that holds an offset.

use std::ops::Range;
use std::task::{Poll, ready};

use barelog_segments::{Offset, PartitionId, Span, Spans};

use super::{IndexFault, Indexes};
use crate::partition::{Held, Layer, Partition};
use crate::storage::Storage;
use crate::{Damage, Error, Part, Result};

pub(super) enum Located<'a> {
    /// In a small batch of this layer, which counts up to this offset.
    Memory(&'a Layer, Offset),
    /// In this span, whose records count up to this offset.
    Device(Span, Offset),
}

pub(super) struct Locator<'a> {
    pub(super) id: PartitionId,
    pub(super) partition: &'a Partition,
    pub(super) indexes: &'a mut Indexes,
}

impl<'a> Locator<'a> {
    /// Finds a durable offset that is kept. It may have to wait for a segment's index.
    pub(super) fn locate(
        &mut self,
        offset: Offset,
        storage: &mut Storage,
    ) -> Poll<Result<Located<'a>>> {
        let partition = self.partition;
        let lost = |offsets: Range<Offset>, extent| {
            Damage::new(Part::Index, extent).of(&partition.name, &offsets)
        };
        let mut end = partition.durable.next;
        for layer in partition.layers() {
            if let Some(batch) = layer.batches_from(offset).next().filter(|_| offset >= layer.from)
            {
                return Poll::Ready(Ok(match batch.records {
                    Held::Small { .. } => Located::Memory(layer, end),
                    Held::Body(index) => {
                        Located::Device(layer.bodies[index as usize].clone(), batch.end().min(end))
                    }
                }));
            }
            end = end.min(layer.from);
        }

        let find = |spans: Spans| {
            let (span, offsets) =
                spans.from(offset).next().filter(|(_, offsets)| offsets.start == offset)?;
            Some(Located::Device(span.clone(), offsets.end.min(end)))
        };
        let index = partition.stored.as_ref().map(|stored| &stored.index);
        let Some(segment) = index.and_then(|index| index.segment_of(offset)) else {
            let found = index.and_then(|index| find(index.newest()));
            return Poll::Ready(found.ok_or_else(|| lost(offset..end, Default::default()).into()));
        };
        let rest = offset..segment.offsets.end.min(end);
        let found = match ready!(self.indexes.get(storage, self.id, segment)?) {
            Ok(list) => find(Spans { list: &list, offsets: segment.offsets.clone() }),
            Err(IndexFault::Damaged) => None,
            Err(IndexFault::Unreadable(cause)) => {
                return Poll::Ready(Err(Error::Unreadable {
                    offsets: rest.start.0..rest.end.0,
                    cause,
                }));
            }
        };
        Poll::Ready(found.ok_or_else(|| lost(rest, segment.spans.copies[0].extents()[0]).into()))
    }
}
