//! The sparse index: from an offset or a time to the span that holds it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::encoded_spans::EncodedSpans;
use crate::{Blob, Offset, Size, Span, Timestamp};

/// Spans in order, of which only `offsets` count.
#[derive(Clone, Debug)]
pub struct Spans<'a> {
    /// Each begins after the one before.
    pub list: &'a [Span],
    /// The records that are kept. A span that has none of them is released, and only still listed.
    pub offsets: Range<Offset>,
}

impl<'a> Spans<'a> {
    /// The spans that hold kept records from `offset` on, each with those records.
    pub fn from(
        &self,
        offset: Offset,
    ) -> impl Iterator<Item = (&'a Span, Range<Offset>)> + use<'a> {
        let (list, kept) = (self.list, offset.max(self.offsets.start)..self.offsets.end);
        let first = list.partition_point(|span| span.first_offset <= kept.start).saturating_sub(1);
        (first..list.len()).map_while(move |index| {
            let end = list.get(index + 1).map_or(kept.end, |next| next.first_offset.min(kept.end));
            let offsets = list[index].first_offset.max(kept.start)..end;
            (!offsets.is_empty()).then(|| (&list[index], offsets))
        })
    }

    /// The spans that hold kept records now, each with whether it still does once only `keep` is.
    pub fn sift(&self, keep: Range<Offset>) -> impl Iterator<Item = (&'a Span, bool)> + use<'a> {
        let stays =
            move |offsets: Range<Offset>| offsets.start.max(keep.start) < offsets.end.min(keep.end);
        self.from(Offset(0)).map(move |(span, offsets)| (span, stays(offsets)))
    }
}

/// A run of spans whose list is on the device, and is loaded on demand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    // The order of the fields is part of the format.
    /// The records that are kept. A trim or a truncation narrows this, and leaves the list alone.
    pub offsets: Range<Offset>,
    /// The time of its first span.
    pub timestamp: Timestamp,
    /// The size of the spans that are kept, or zero after a truncation that could not read the list.
    pub size: Size,
    /// The list.
    pub spans: Blob,
}

impl Segment {
    /// A list of spans, as its blob holds it.
    pub fn encode(spans: &[Span]) -> Vec<u8> {
        postcard::to_allocvec(spans).expect("a slice has a known length")
    }

    /// The list in a blob, if it is one.
    pub fn decode(bytes: &[u8]) -> Option<Vec<Span>> {
        postcard::from_bytes(bytes).ok().filter(|spans: &Vec<Span>| ascending(spans))
    }

    /// Whether all that it keeps lies in `range`.
    pub fn lies_in(&self, range: &Range<Offset>) -> bool {
        range.start <= self.offsets.start && self.offsets.end <= range.end
    }
}

fn ascending(spans: &[Span]) -> bool {
    spans.is_sorted_by(|earlier, later| earlier.first_offset < later.first_offset)
}

/// Where a partition's records lie, as of a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    offsets: Range<Offset>,
    segments: Box<[Segment]>,
    /// The spans after the last segment, until they are enough for one.
    newest: EncodedSpans,
}

/// The spans after an index's last segment.
#[derive(Clone, Debug, Default)]
pub struct Newest {
    /// In order.
    pub list: Vec<Span>,
    /// The records that they keep.
    pub offsets: Range<Offset>,
}

impl Newest {
    /// The same, borrowed.
    pub fn spans(&self) -> Spans<'_> {
        Spans { list: &self.list, offsets: self.offsets.clone() }
    }
}

/// What a checkpoint changes in an [`Index`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEdit {
    // The order of the fields is part of the format.
    /// The records from now on.
    pub offsets: Range<Offset>,
    /// The old segments that lie wholly in this range stay, unless `segments` replaces them.
    pub keep: Range<Offset>,
    /// Segments that are new, narrowed or written again.
    pub segments: Vec<Segment>,
    /// All the spans after the last segment.
    pub newest: Vec<Span>,
}

impl Index {
    /// The records.
    pub fn offsets(&self) -> Range<Offset> {
        self.offsets.clone()
    }

    /// The segments, in order.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The spans after the last segment.
    pub fn newest(&self) -> Newest {
        let start = self.segments.last().map_or(self.offsets.start, |last| last.offsets.end);
        Newest { list: self.newest.iter().collect(), offsets: start..self.offsets.end }
    }

    /// The segment that holds `offset`, unless it is among the newest spans.
    pub fn segment_of(&self, offset: Offset) -> Option<&Segment> {
        self.segments.get(self.segments.partition_point(|segment| segment.offsets.end <= offset))
    }

    /// The size of all spans.
    pub fn size(&self) -> Size {
        let newest = self.newest.iter().map(|span| span.size());
        self.segments.iter().map(|segment| segment.size).chain(newest).sum()
    }

    /// The edit that makes this index from an empty one.
    pub fn to_edit(&self) -> IndexEdit {
        let (segments, newest) = (self.segments.to_vec(), self.newest.iter().collect());
        IndexEdit { offsets: self.offsets(), keep: Range::default(), segments, newest }
    }

    /// Applies an edit, at a checkpoint or from the catalog.
    pub fn apply(&mut self, edit: IndexEdit) {
        let mut segments = std::mem::take(&mut self.segments).into_vec();
        segments.retain(|segment| segment.lies_in(&edit.keep));
        segments.reserve_exact(edit.segments.len());
        for segment in edit.segments {
            match segments.binary_search_by_key(&segment.offsets.start, |old| old.offsets.start) {
                Ok(index) => segments[index] = segment,
                Err(index) => segments.insert(index, segment),
            }
        }
        let newest = EncodedSpans::new(&edit.newest);
        *self = Self { offsets: edit.offsets, segments: segments.into(), newest };
    }

    /// Whether the segments and spans hold every record once, with no gap.
    pub fn is_whole(&self) -> bool {
        let mut next = self.offsets.start;
        let joined = self.segments.iter().all(|Segment { offsets, .. }| {
            std::mem::replace(&mut next, offsets.end) == offsets.start && !offsets.is_empty()
        });
        let newest = self.newest().list;
        let rest = match (newest.first(), newest.last()) {
            (Some(first), Some(last)) => {
                first.first_offset <= next && next.max(last.first_offset) < self.offsets.end
            }
            _ => next == self.offsets.end,
        };
        joined && rest && ascending(&newest) && self.offsets.end <= Offset::MAX
    }
}
