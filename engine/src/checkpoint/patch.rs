//! Mends or discards records in the middle of a partition.
//!
//! A patch is carried out as a compaction's moves are: a checkpoint reads each span that it touches,
//! and packs that span anew. So a crash leaves each span as it was, or patched.

use std::collections::VecDeque;
use std::iter::successors;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use barelog_nvme::{Extent, Frozen};
use barelog_segments::{
    Bytes, Frames, LOST, MOST_LOST, Offset, Pack, PartitionId, Piece, RecordBatch, Scanned, Span,
    Timestamp, encoded_length, put_record,
};

use crate::partition::Partitions;
use crate::token::Token;
use crate::{Damage, Error, Part, Result};

/// A checkpoint passes over the spans that it writes or cuts itself, so a patch may need several.
const TRIES: u32 = 3;

pub(crate) struct Patch {
    pub(super) partition: PartitionId,
    offsets: Range<Offset>,
    /// A copy of each record, encoded. Without them the records are discarded.
    copies: Option<Vec<Bytes>>,
    /// How many truncations the partition had had at the request.
    truncations: u64,
}

/// How far one checkpoint has come with a patch.
#[derive(Clone, Default)]
pub(crate) struct Patched {
    /// All before this offset is done.
    pub(super) until: Offset,
    /// Damage for which the patch has no copies, in a span that it touches.
    pub(super) obstacle: Option<(Part, Extent, Range<Offset>)>,
}

impl Patch {
    pub(crate) fn mend(
        partitions: &Partitions,
        partition: PartitionId,
        first: Offset,
        records: &[impl AsRef<[u8]>],
    ) -> Self {
        let encode = |record: &[u8]| {
            let mut encoded = vec![0; encoded_length(record.len())];
            put_record(&mut encoded, record);
            Bytes::from(Arc::<[u8]>::from(encoded))
        };
        let copies = Some(records.iter().map(|record| encode(record.as_ref())).collect());
        let offsets = first..Offset(first.0.saturating_add(records.len() as u64));
        Self { copies, ..Self::discard(partitions, partition, offsets) }
    }

    pub(crate) fn discard(
        partitions: &Partitions,
        partition: PartitionId,
        offsets: Range<Offset>,
    ) -> Self {
        let found = &partitions[partition];
        let offsets = offsets.start..offsets.end.min(found.durable.next);
        Self { partition, offsets, copies: None, truncations: found.truncations.durable().count() }
    }

    pub(super) fn touches(&self, offsets: &Range<Offset>) -> bool {
        offsets.start < self.offsets.end && self.offsets.start < offsets.end
    }

    /// The most bytes that a span takes once it is patched.
    pub(super) fn length_of(&self, span: &Span, offsets: &Range<Offset>) -> usize {
        let copies = self.copies_of(offsets).map(|(_, copy)| Pack::most_for(copy.len()));
        span.size().original() as usize + copies.sum::<usize>() + 2 * Pack::most_for(LOST.len())
    }

    fn copies_of(&self, offsets: &Range<Offset>) -> impl Iterator<Item = (Offset, &Bytes)> {
        let start = offsets.start.max(self.offsets.start);
        let copies = self.copies.iter().flatten().skip((start - self.offsets.start) as usize);
        (start.0..offsets.end.0).map(Offset).zip(copies)
    }

    fn covers(&self, offsets: &Range<Offset>) -> bool {
        self.offsets.start <= offsets.start && offsets.end <= self.offsets.end
    }

    /// What takes the place of a span, or else the damaged records that the patch does not cover.
    /// `bytes` are the span's, if they could be read.
    pub(super) fn apply(
        &self,
        mut frames: Frames,
        bytes: Option<&Frozen>,
        mut time: Timestamp,
    ) -> Result<Vec<Piece>, Range<Offset>> {
        let (mut pieces, mut frame_end) = (Vec::new(), None);
        // With no bytes, the frames yield one loss of all that is wanted.
        while let Some(step) = frames.next(bytes.map_or(&[], |bytes| bytes)) {
            match (step, bytes) {
                (Scanned::Batch(batch), Some(bytes)) => {
                    let offsets = batch.first_offset..batch.end();
                    time = batch.timestamp;
                    if self.copies.is_none() && self.covers(&offsets) {
                        push_lost(&mut pieces, offsets, time);
                    } else if self.copies.is_some()
                        && self.touches(&offsets)
                        && *frames.records(bytes, batch.records.clone()) == *LOST
                    {
                        push_lost(
                            &mut pieces,
                            offsets.start..self.offsets.start.max(offsets.start),
                            time,
                        );
                        pieces.extend(
                            self.copies_of(&offsets)
                                .map(|(offset, copy)| piece(offset, time, 1, copy.clone())),
                        );
                        push_lost(
                            &mut pieces,
                            self.offsets.end.min(offsets.end)..offsets.end,
                            time,
                        );
                    } else {
                        let batch = batch.with(frames.records(bytes, batch.records.clone()));
                        let earlier = mem::replace(&mut frame_end, frames.frame_end());
                        pieces.push(Piece::Batch { batch, begins_frame: earlier != frame_end });
                    }
                }
                (Scanned::Batch(batch), None) => return Err(batch.first_offset..batch.end()),
                (Scanned::Lost(lost), _) if !self.covers(&lost.offsets) => return Err(lost.offsets),
                (Scanned::Lost(lost), _) if self.copies.is_none() => {
                    push_lost(&mut pieces, lost.offsets, time);
                }
                (Scanned::Lost(lost), _) => {
                    let copies = self.copies_of(&lost.offsets);
                    pieces
                        .extend(copies.map(|(offset, copy)| piece(offset, time, 1, copy.clone())));
                }
            }
        }
        Ok(pieces)
    }
}

fn piece(first_offset: Offset, timestamp: Timestamp, count: u32, records: Bytes) -> Piece {
    Piece::Batch {
        batch: RecordBatch { first_offset, timestamp, count, records },
        begins_frame: true,
    }
}

/// Adds offsets that have no records, to the last piece if that is of the same kind.
fn push_lost(pieces: &mut Vec<Piece>, offsets: Range<Offset>, time: Timestamp) {
    let is_lost =
        |last: &mut Piece| matches!(last, Piece::Batch { batch, .. } if *batch.records == *LOST);
    let start = match pieces.pop_if(is_lost) {
        Some(Piece::Batch { batch, .. }) => batch.first_offset,
        _ => offsets.start,
    };
    pieces.extend((start.0..offsets.end.0).step_by(MOST_LOST as usize).map(|first| {
        let count = (offsets.end.0 - first).min(MOST_LOST.into()) as u32;
        piece(Offset(first), time, count, Arc::<[u8]>::from(LOST).into())
    }));
}

struct Waiting {
    patch: Arc<Patch>,
    token: Token,
    /// What lies before this offset is done.
    from: Offset,
    tries: u32,
}

/// The patches that were asked for. A checkpoint takes the first.
#[derive(Default)]
pub(super) struct Patches(VecDeque<Waiting>);

impl Patches {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn request(&mut self, patch: Patch) -> Token {
        let (token, from) = (Token::background(), patch.offsets.start);
        self.0.push_back(Waiting { patch: Arc::new(patch), token: token.clone(), from, tries: 0 });
        token
    }

    /// The next patch, the offset from which it is to go on, and an offset in each segment that it
    /// touches. The patches before it, which have nothing left to do or cannot be done, end here.
    pub(super) fn next(
        &mut self,
        partitions: &Partitions,
    ) -> Option<(Arc<Patch>, Offset, Vec<Offset>)> {
        while let Some(Waiting { patch, from, .. }) = self.0.front_mut() {
            let found = partitions.get(patch.partition).filter(|found| !found.durable.deleted);
            let Some(partition) = found else {
                self.end(Err(&Error::StaleHandle));
                continue;
            };
            *from = partition.durable.first.max(*from);
            let rewound = partition.truncations.durable().lowest_since(patch.truncations);
            if rewound.is_some_and(|offset| offset < patch.offsets.end) {
                self.end(Err(&Error::Truncated));
            } else if *from >= patch.offsets.end {
                self.end(Ok(()));
            } else {
                let segment_of = |offset| partition.stored.as_ref()?.index.segment_of(offset);
                let segments = successors(segment_of(*from), |last| segment_of(last.offsets.end));
                let touched = segments.take_while(|segment| patch.touches(&segment.offsets));
                let offsets = touched.map(|segment| Offset(segment.offsets.end.0 - 1)).collect();
                return Some((Arc::clone(patch), *from, offsets));
            }
        }
        None
    }

    /// Takes the outcome of the checkpoint that had the first patch.
    pub(super) fn advance(&mut self, patched: &Patched, partitions: &Partitions) {
        let Some(Waiting { patch, from, tries, .. }) = self.0.front_mut() else { return };
        *tries = if patched.until > *from { 0 } else { *tries + 1 };
        *from = patched.until.max(*from);
        match (&patched.obstacle, partitions.get(patch.partition)) {
            _ if *from >= patch.offsets.end => self.end(Ok(())),
            (Some((part, extent, offsets)), Some(partition)) => {
                self.end(Err(&Damage::new(*part, *extent).of(&partition.name, offsets).into()));
            }
            _ if *tries == TRIES => self.end(Err(&Error::Full)),
            _ => {}
        }
    }

    /// Ends the first patch.
    pub(super) fn end(&mut self, outcome: Result<(), &Error>) {
        self.0.pop_front().into_iter().for_each(|waiting| waiting.token.resolve(outcome));
    }

    /// Fails every token, since no checkpoint will follow.
    pub(super) fn abandon(&mut self, error: &Error) {
        self.0.drain(..).for_each(|waiting| waiting.token.resolve(Err(error)));
    }
}

impl Drop for Patches {
    fn drop(&mut self) {
        self.abandon(&Error::Closed);
    }
}
