//! A checkpoint's work on segments: narrowing and dropping old ones, and making new ones.

use std::collections::VecDeque;

use barelog_nvme::IoError;
use barelog_segments::{Blob, Offset, Segment, Size, Span, Spans};

use super::output::{Sink, Stop, ready};
use super::revision::{Dropped, Revision, frozen};
use crate::Error;
use crate::partition::Partitions;
use crate::read::{IndexFault, Indexes};

/// How many indexes are read at once.
const LOADS_AHEAD: usize = 16;
/// The newest spans are in memory and in each of the partition's catalog records, until they are
/// this many.
const FEWEST_SPANS: usize = 32;
const MOST_SPANS: usize = 1024;
/// Runs that fail on one index that cannot be read, before its space is given up instead.
pub(crate) const TRIES_TO_READ: u32 = 3;

pub(super) struct Narrowing {
    /// The stored segments that do not simply stay, as indexes into the revisions and into the
    /// partition's segments.
    work: VecDeque<(usize, usize)>,
    /// It fails the run only at the end, so that each index has its try in each run.
    unreadable: Option<IoError>,
}

fn segments_of<'a>(partitions: &'a Partitions, revision: &Revision) -> &'a [Segment] {
    partitions[revision.id].stored.as_ref().map_or(&[], |stored| stored.index.segments())
}

impl Narrowing {
    pub(super) fn new(revisions: &[Revision], partitions: &Partitions, indexes: &Indexes) -> Self {
        let mut work = VecDeque::new();
        for (position, revision) in revisions.iter().enumerate() {
            let touched = |segment: &Segment| {
                !segment.lies_in(&revision.keep) || indexes.needs_repair(segment)
            };
            let segments = segments_of(partitions, revision).iter().enumerate();
            work.extend(
                segments
                    .filter(|(_, segment)| touched(segment))
                    .map(|(index, _)| (position, index)),
            );
        }
        Self { work, unreadable: None }
    }

    /// Reads each segment's index, to learn which spans go.
    pub(super) fn advance(
        &mut self,
        (revisions, dropped): (&mut [Revision], &mut Dropped),
        (partitions, indexes): (&Partitions, &mut Indexes),
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        for &(position, index) in self.work.iter().take(LOADS_AHEAD) {
            indexes
                .prefetch(sink.storage, &segments_of(partitions, &revisions[position])[index])?;
        }
        let Some(&(position, index)) = self.work.front() else {
            return self.unreadable.map_or(Ok(()), |error| Err(Error::Io(error).into()));
        };
        let revision = &mut revisions[position];
        let old = &segments_of(partitions, revision)[index];
        let list = match ready(indexes.get(sink.storage, revision.id, old)?)? {
            Ok(list) => Some(list),
            Err(IndexFault::Unreadable(error)) if indexes.count_failure(old) <= TRIES_TO_READ => {
                self.unreadable = Some(error);
                self.work.pop_front();
                return Err(Stop::Yield);
            }
            Err(_) => {
                tracing::error!(offsets = ?old.offsets, "an index is lost, and with it the space that it listed");
                None
            }
        };

        let offsets =
            old.offsets.start.max(revision.keep.start)..old.offsets.end.min(revision.keep.end);
        let mut new = (!offsets.is_empty()).then(|| Segment { offsets, ..old.clone() });
        if let (Some(new), Some(list)) = (&mut new, &list)
            && indexes.needs_repair(old)
        {
            let bytes = Segment::encode(list);
            if sink.can_spare(Blob::space_for(&sink.storage.format, bytes.len())) {
                new.spans = sink.write_blob(&bytes)?;
            }
        }
        if new.as_ref().is_none_or(|new| new.spans != old.spans) {
            old.spans.copies.iter().for_each(|copy| dropped.published.add_place(copy));
        }
        let spans = Spans { list: list.as_deref().unwrap_or(&[]), offsets: old.offsets.clone() };
        for (span, _) in spans.sift(revision.keep.clone()).filter(|(_, stays)| !stays) {
            dropped.published.add_place(&span.place);
            new.iter_mut().for_each(|new| new.size = new.size - span.size());
        }
        // Retention must not take truncated records for kept ones, and nothing tells how large they were.
        if list.is_none() && revision.keep.end < old.offsets.end {
            new.iter_mut().for_each(|new| new.size = Size::default());
        }
        revision.segments.extend(new);
        self.work.pop_front();
        Err(Stop::Yield)
    }
}

/// Moves a partition's spans into new segments, as long as they are enough and there is space.
pub(super) fn make_segments(
    revision: &mut Revision,
    partitions: &Partitions,
    sink: &mut Sink,
) -> Result<(), Stop> {
    revision.spans.sort_unstable_by_key(|span| span.first_offset);
    let (_, bounds) = frozen(&partitions[revision.id]);
    while revision.spans.len() >= FEWEST_SPANS {
        let (list, rest) = revision.spans.split_at(revision.spans.len().min(MOST_SPANS));
        let bytes = Segment::encode(list);
        if !sink.can_spare(Blob::space_for(&sink.storage.format, bytes.len())) {
            break;
        }
        let end: Offset = rest.first().map_or(bounds.next, |next| next.first_offset);
        revision.segments.push(Segment {
            offsets: list[0].first_offset.max(bounds.first)..end,
            timestamp: list[0].timestamp,
            size: list.iter().map(Span::size).sum(),
            spans: sink.write_blob(&bytes)?,
        });
        let count = list.len();
        revision.spans.drain(..count);
    }
    Ok(())
}
