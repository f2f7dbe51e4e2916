//! Finds the layer, and the span, that holds an offset or a time.

use std::ops::Range;
use std::task::{Poll, ready};

use barelog_segments::{Offset, PartitionId, Span, Spans, Timestamp};

use super::reverse::LONGEST_STEP;
use super::{IndexFault, Indexes};
use crate::partition::{Held, Layer, Partition};
use crate::storage::Storage;
use crate::{Damage, Error, Part, Result};

/// How many recent batches a cursor takes at once.
pub(super) const BATCHES_AT_ONCE: usize = 256;

pub(super) enum Located<'a> {
    /// In a small batch of this layer, which counts up to this offset.
    Memory(&'a Layer, Offset),
    /// In this span, whose records count up to this offset.
    Device(Span, Offset),
}

pub(crate) struct Locator<'a> {
    pub(crate) id: PartitionId,
    pub(crate) partition: &'a Partition,
    pub(crate) indexes: &'a mut Indexes,
}

impl<'a> Locator<'a> {
    /// An offset before which all durable records are older than `time`, and within a span of the
    /// first that is not. It may have been trimmed.
    pub(super) fn seek(&mut self, time: Timestamp, storage: &mut Storage) -> Poll<Result<Offset>> {
        let mut end = self.partition.durable.next;
        for layer in self.partition.layers() {
            let older = layer
                .batches
                .partition_point(|batch| batch.timestamp < time && batch.first_offset < end);
            if let Some(last) = layer.batches.range(..older).next_back() {
                // The later records of a packed span may be newer than its first.
                let is_span = matches!(last.records, Held::Body(_));
                return Poll::Ready(Ok(if is_span {
                    last.first_offset
                } else {
                    last.end().min(end)
                }));
            }
            end = end.min(layer.from);
        }

        let last_older = |list: &[Span], end: Offset| {
            let older =
                list.partition_point(|span| span.timestamp < time && span.first_offset < end);
            list[..older].last().map(|span| span.first_offset)
        };
        let Some(stored) = &self.partition.stored else { return Poll::Ready(Ok(Offset(0))) };
        if let Some(offset) = last_older(&stored.index.newest().list, end) {
            return Poll::Ready(Ok(offset));
        }
        let segments = stored.index.segments();
        let older = segments
            .partition_point(|segment| segment.timestamp < time && segment.offsets.start < end);
        let Some(segment) = segments[..older].last() else { return Poll::Ready(Ok(Offset(0))) };
        // If the index is lost, reading from the segment's start says so.
        let list = ready!(self.indexes.get(storage, self.id, segment)?).ok();
        let found = list.and_then(|list| last_older(&list, end.min(segment.offsets.end)));
        Poll::Ready(Ok(found.unwrap_or_default().max(segment.offsets.start)))
    }
    /// Where to begin, to read the records before `end` with one read. The last of them is kept.
    pub(super) fn start_of_step(
        &mut self,
        end: Offset,
        storage: &mut Storage,
    ) -> Poll<Result<Offset>> {
        let last = Offset(end.0 - 1);
        let start = match ready!(self.locate(last, storage)) {
            Ok(Located::Device(span, _)) => span.first_offset,
            Ok(Located::Memory(layer, _)) => {
                let before = layer
                    .batches
                    .range(..layer.batches.partition_point(|batch| batch.first_offset < end));
                let small = before
                    .rev()
                    .take(BATCHES_AT_ONCE)
                    .take_while(|batch| matches!(batch.records, Held::Small { .. }));
                small.last().map_or(last, |batch| batch.first_offset)
            }
            // Reading the whole segment says so, in one error.
            Err(Error::Damaged(_) | Error::Unreadable { .. }) => {
                let segment =
                    self.partition.stored.as_ref().and_then(|stored| stored.index.segment_of(last));
                return Poll::Ready(Ok(segment.map_or(last, |segment| segment.offsets.start)));
            }
            Err(error) => return Poll::Ready(Err(error)),
        };
        Poll::Ready(Ok(start.max(Offset(end.0.saturating_sub(LONGEST_STEP)))))
    }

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
            let found = index.and_then(|index| find(index.newest().spans()));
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
        Poll::Ready(found.ok_or_else(|| {
            lost(rest, segment.spans.copies[0].extents()[0])
                .in_generation(segment.spans.generation)
                .into()
        }))
    }
}
