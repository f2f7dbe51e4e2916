//! Moves the spans and indexes that a compaction has chosen, or that a patch touches, as part of a
//! checkpoint.
//!
//! A span is read, checked and packed anew, without the records that were dropped from it. Its old
//! place is freed as any other is, once the checkpoint is published. A span that is damaged, or for
//! which there is no room, stays where it is.

use std::collections::VecDeque;
use std::sync::Arc;

use barelog_segments::{
    Blob, Frames, Offset, Pack, PartitionId, Place, Segment, Span, Spans, Usage,
};
use std::ops::Range;

use super::output::{Sink, Stop, ready};
use super::patch::{Patch, Patched};
use super::revision::{Dropped, Revision, frozen};
use crate::Part;
use crate::partition::Partitions;
use crate::read::Indexes;
use crate::storage::Load;

/// One checkpoint moves about this many bytes at most, since the WAL waits for it.
pub(super) const QUOTA: u64 = 32 << 20;
const PACK: usize = 512 << 10;
const READS_AHEAD: usize = 32;

/// A list of spans: that of the segment which holds this offset, or else a partition's newest.
pub(crate) type SpanList = (PartitionId, Option<Offset>);

/// What a compaction or a patch asks of one checkpoint.
#[derive(Clone, Default)]
pub(crate) struct Moves {
    /// The spans that have a byte here move.
    pub(crate) victims: Arc<Usage>,
    /// Whether the indexes that do move too.
    pub(crate) with_indexes: bool,
    /// Where those spans are listed, in order.
    pub(crate) lists: Vec<SpanList>,
    /// The spans of the first list that begin before this offset have had their try.
    pub(crate) from: Offset,
    /// With this, the spans that move are those that it touches from `from` on.
    pub(crate) patch: Option<Arc<Patch>>,
}

/// How far a checkpoint has come with its moves.
#[derive(Clone, Default)]
pub(crate) struct Moved {
    /// How many lists have had all their spans looked at.
    pub(crate) lists: usize,
    /// Where to go on in the next.
    pub(crate) from: Offset,
    pub(super) patched: Patched,
}

impl Moves {
    /// `segments` has an offset in each segment that the patch touches.
    pub(super) fn of_patch((patch, from, segments): (Arc<Patch>, Offset, Vec<Offset>)) -> Self {
        let lists = segments.into_iter().map(Some).chain([None]);
        let lists = lists.map(|list| (patch.partition, list)).collect();
        Self { lists, from, patch: Some(patch), ..Self::default() }
    }

    pub(crate) fn takes(&self, place: &Place) -> bool {
        place.extents().iter().any(|&extent| self.victims.overlaps(extent))
    }

    pub(crate) fn takes_index_of(&self, segment: &Segment) -> bool {
        self.with_indexes && segment.spans.copies.iter().any(|copy| self.takes(copy))
    }

    /// The space that a span of this length may take once it has moved, in the catalog too.
    pub(crate) fn space_for(length: usize) -> u64 {
        (length + length / 16 + 256) as u64
    }
}

/// A list as it will be.
struct NewList {
    /// The index of its partition's revision.
    revision: usize,
    segment: Option<Segment>,
    end: Offset,
    /// Those that stay, and those that have their new place so far.
    spans: Vec<Span>,
    is_changed: bool,
}

#[derive(Default)]
pub(super) struct Moving {
    pub(super) done: Moved,
    lists: VecDeque<NewList>,
    /// The spans of the last list that are still to move, with their kept records and their reads.
    waiting: VecDeque<(Span, Range<Offset>, Option<Arc<Load>>)>,
    /// The first list that the pack may hold spans of.
    first_in_pack: usize,
    pack: Option<Pack>,
    moved: u64,
}

impl Moving {
    /// Call it once the small records are packed, since that reads old spans too.
    pub(super) fn advance(
        &mut self,
        moves: &Moves,
        (revisions, dropped): (&mut [Revision], &mut Dropped),
        (partitions, indexes): (&Partitions, &mut Indexes),
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        self.done.patched.until = self.done.patched.until.max(moves.from);
        loop {
            while !self.waiting.is_empty() {
                self.move_next(moves.patch.as_deref(), (revisions, dropped), partitions, sink)?;
            }
            let Some(&list) = moves.lists.get(self.done.lists).filter(|_| self.moved < QUOTA)
            else {
                break;
            };
            self.pack.as_mut().map(Pack::end_span);
            let is_whole = self.begin_list(list, moves, revisions, (partitions, indexes), sink)?;
            self.done.lists += usize::from(is_whole);
        }
        self.write_pack(revisions, sink)?;
        while let Some(list) = self.lists.front_mut() {
            list.spans.sort_unstable_by_key(|span| span.first_offset);
            let revision = &mut revisions[list.revision];
            match &list.segment {
                _ if !list.is_changed => {}
                Some(old) => {
                    let encoded = Segment::encode(&list.spans);
                    let (spans, size) =
                        (sink.write_blob(&encoded)?, list.spans.iter().map(Span::size).sum());
                    sink.budget.spend(Blob::space_for(&sink.storage.format, encoded.len()));
                    old.spans.copies.iter().for_each(|copy| dropped.published.add_place(copy));
                    revision.segments.push(Segment { spans, size, ..old.clone() });
                }
                None => drop(revision.spans.splice(..revision.old_spans, list.spans.drain(..))),
            }
            self.lists.pop_front();
        }
        Ok(())
    }

    /// Sorts a list's spans into those that stay and those that move. Returns false if the quota
    /// leaves some of those for a later checkpoint.
    fn begin_list(
        &mut self,
        (id, offset): SpanList,
        moves: &Moves,
        revisions: &[Revision],
        (partitions, indexes): (&Partitions, &mut Indexes),
        sink: &mut Sink,
    ) -> Result<bool, Stop> {
        let Ok(position) = revisions.binary_search_by_key(&id, |revision| revision.id) else {
            return Ok(true);
        };
        let (revision, index) =
            (&revisions[position], partitions[id].stored.as_ref().map(|stored| &stored.index));
        let Some(index) = index else { return Ok(true) };
        let (loaded, segment);
        let spans = match offset.map(|offset| index.segment_of(offset)) {
            None => {
                let (old, new) = revision.spans.split_at(revision.old_spans);
                let end =
                    new.iter().map(|span| span.first_offset).fold(revision.keep.end, Offset::min);
                segment = None;
                Spans {
                    list: old,
                    offsets: index.newest().offsets.start.max(revision.keep.start)..end,
                }
            }
            // One that this checkpoint changes already is left for the next pass.
            Some(Some(old))
                if old.lies_in(&revision.keep) && !self.has(position, old, revision) =>
            {
                let Ok(list) = ready(indexes.get(sink.storage, id, old)?)? else {
                    let lost = (Part::Index, old.spans.copies[0].extents()[0], old.offsets.clone());
                    self.done.patched.obstacle.get_or_insert(lost);
                    return Ok(true);
                };
                let longest = old.spans.copies[0].length() * 3 / 2;
                if !sink.reserve(Blob::space_for(&sink.storage.format, longest)) {
                    return Ok(true);
                }
                (loaded, segment) = (list, Some(old.clone()));
                Spans { list: &loaded, offsets: old.offsets.clone() }
            }
            Some(_) => return Ok(true),
        };

        let (mut staying, mut is_whole) = (Vec::new(), true);
        let from = if self.done.lists == 0 { moves.from } else { Offset(0) };
        for (span, offsets) in spans.from(Offset(0)) {
            let (is_chosen, length) = match &moves.patch {
                Some(patch) => (
                    offsets.end > moves.from && patch.touches(&offsets),
                    patch.length_of(span, &offsets),
                ),
                None => {
                    (span.first_offset >= from && moves.takes(&span.place), span.place.length())
                }
            };
            // It is in memory twice while it moves.
            let takes =
                is_chosen && span.place.length() as u64 <= sink.storage.options.memory_budget / 3;
            if is_whole && takes && self.moved >= QUOTA {
                (is_whole, self.done.from) = (false, span.first_offset);
            }
            if takes && self.moved < QUOTA && sink.reserve(Moves::space_for(length)) {
                self.moved += length as u64;
                self.waiting.push_back((span.clone(), offsets, None));
            } else {
                staying.push(span.clone());
            }
        }
        let is_changed = segment.as_ref().is_some_and(|segment| moves.takes_index_of(segment));
        self.lists.push_back(NewList {
            revision: position,
            segment,
            end: spans.offsets.end,
            spans: staying,
            is_changed,
        });
        Ok(is_whole)
    }

    /// Whether this checkpoint has a new version of a segment already.
    fn has(&self, position: usize, segment: &Segment, revision: &Revision) -> bool {
        let moved = self
            .lists
            .back()
            .filter(|list| list.revision == position)
            .and_then(|list| list.segment.as_ref());
        revision
            .segments
            .iter()
            .chain(moved)
            .any(|other| other.offsets.start == segment.offsets.start)
    }

    fn move_next(
        &mut self,
        patch: Option<&Patch>,
        (revisions, dropped): (&[Revision], &mut Dropped),
        partitions: &Partitions,
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        let mut ahead = 0;
        for (span, _, load) in self.waiting.iter_mut().take(READS_AHEAD) {
            if load.is_none() && ahead < sink.storage.loads.memory() {
                *load = Some(sink.storage.load(&span.place)?);
            }
            ahead += span.place.length();
        }
        let (Some((span, offsets, Some(load))), Some(list)) =
            (self.waiting.front().cloned(), self.lists.back())
        else {
            unreachable!("a span waits only for the last list, and the first has its read");
        };
        let id = revisions[list.revision].id;
        let frames = Frames::new(sink.storage.format.salt, id, span.clone(), offsets.clone());
        let bytes = ready(load.poll())?.as_ref().ok();
        let pieces = match patch.map(|patch| patch.apply(frames.clone(), bytes, span.timestamp)) {
            None => bytes.and_then(|bytes| frames.into_pieces(bytes)),
            Some(Ok(pieces)) => Some(pieces),
            Some(Err(lost)) => {
                let obstacle = (Part::Records, span.place.extents()[0], lost);
                self.done.patched.obstacle.get_or_insert(obstacle);
                None
            }
        };
        let room = pieces.iter().flatten().map(|piece| Pack::most_for(piece.length())).sum();
        if self.pack.as_ref().is_some_and(|pack| pack.room() < room) {
            self.write_pack(revisions, sink)?;
            return Err(Stop::Yield);
        }

        let last = self.lists.len() - 1;
        match pieces {
            Some(pieces) => {
                let pack = match &mut self.pack {
                    Some(pack) => pack,
                    empty => empty.insert(sink.pack(room.max(PACK))?),
                };
                if patch.is_some() {
                    pack.compress_with(sink.storage.codec_for(&frozen(&partitions[id]).1));
                    let until = &mut self.done.patched.until;
                    *until = if offsets.start <= *until { offsets.end } else { *until };
                }
                pieces.iter().for_each(|piece| pack.push_piece(id, piece));
                dropped.published.add_place(&span.place);
                sink.storage.compacted += span.place.length() as u64;
                self.lists[last].is_changed = true;
            }
            None => self.lists[last].spans.push(span),
        }
        self.waiting.pop_front();
        Ok(())
    }

    fn write_pack(&mut self, revisions: &[Revision], sink: &mut Sink) -> Result<(), Stop> {
        let Some(length) = self.pack.as_ref().map(Pack::padded_length) else { return Ok(()) };
        sink.prepare(length as u64)?;
        let Self { pack, lists, first_in_pack, .. } = self;
        let Some(pack) = pack.take() else { return Ok(()) };
        // The spans come in the order of their lists.
        sink.write_pack(pack, |id, span| {
            let holds =
                |list: &NewList| revisions[list.revision].id == id && span.first_offset < list.end;
            *first_in_pack +=
                lists.range(*first_in_pack..).position(holds).expect("each span has its list");
            lists[*first_in_pack].spans.push(span);
        })
    }
}
