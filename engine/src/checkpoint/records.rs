//! Moves small records from the WAL into frames, in large writes.
//!
//! The short spans at a partition's end are its *tails*. When the partition gets more small records,
//! tails are read back and written again with them, so that a quiet partition does not gather a
//! span, and the padding after it, for every checkpoint.

use barelog_nvme::{Frozen, prefetch};
use barelog_segments::{FRAME_HEADER, Frames, Offset, Pack, Piece, Spans};

use super::cut::Cut;
use super::output::{Sink, Stop};
use super::revision::{Dropped, Revision, frozen};
use super::tails::Tails;
use crate::partition::{Held, MOST_TAILS, Partitions};

const PACK_BLOCKS: usize = 64;
/// A partition's batches lie far apart in memory, so the start of each is fetched some way ahead.
const BATCHES_AHEAD: usize = 6;
const PREFETCHED: usize = 512;
/// A span of this many blocks loses at most a ninth to padding, even in a pack of its own.
const LONGEST_TAIL_BLOCKS: usize = 8;

/// Tails are soon written again. They have packs of their own, so that what they leave behind is
/// whole blocks and not holes between records that stay.
#[derive(Clone, Copy)]
enum Stream {
    Settled,
    Tails,
}

#[derive(Default)]
pub(super) struct Packing {
    tails: Tails,
    packs: [Option<Pack>; 2],
    /// The revision at hand, and once its tail is dealt with, its stream and its next batch.
    revision: usize,
    progress: Option<(Stream, usize)>,
}

impl Packing {
    /// Admission has reserved a block for each partition's tails, and many partitions share a pack's
    /// padding. Where they are few, their tails may be longer, up to a pack in all, if there is space.
    /// Where they are many, writing each one's tail every time would be most of the checkpoint.
    pub(super) fn new(cut: &Cut, sink: &mut Sink) -> Self {
        let (block, partitions) = (sink.storage.format.block(), cut.partitions.len());
        let blocks = (PACK_BLOCKS / partitions.max(1)).clamp(1, LONGEST_TAIL_BLOCKS) as u64;
        // What a recovery has replayed holds no reservation, so it may need all that looks spare.
        let reserved =
            cut.charge.space > 0 && sink.reserve((blocks - 1) * block * partitions as u64);
        let limit = if reserved { blocks * block } else { block };
        let carried_from = if partitions <= PACK_BLOCKS { 1 } else { MOST_TAILS };
        Self { tails: Tails::new(limit, carried_from), ..Self::default() }
    }

    /// Packs until a pack is full, and writes that.
    pub(super) fn advance(
        &mut self,
        revisions: &mut [Revision],
        dropped: &mut Dropped,
        partitions: &Partitions,
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        while let Some(id) = revisions.get(self.revision).map(|revision| revision.id) {
            let (layer, bounds) = frozen(&partitions[id]);
            let codec = sink.storage.codec_for(bounds);
            let (stream, first) = match self.progress {
                Some(progress) => progress,
                None => (self.carry_tails(revisions, dropped, partitions, sink)?, 0),
            };
            for (index, batch) in (first..).zip(layer.batches.range(first..)) {
                let Some((entries, range)) = partitions.recent.records(batch.records) else {
                    continue;
                };
                let coming = layer.batches.get(index + BATCHES_AHEAD);
                if let Some((entries, range)) =
                    coming.and_then(|batch| partitions.recent.records(batch.records))
                {
                    prefetch(&entries[range.start..range.end.min(range.start + PREFETCHED)]);
                }
                let batch = batch.with(&entries[range]).without_surplus();
                self.progress = Some((stream, index));
                let room = Pack::most_for(batch.records.len());
                let pack = self.pack_with_room(stream, room, revisions, sink)?;
                pack.compress_with(codec);
                pack.push(id, batch);
            }
            (self.revision, self.progress) = (self.revision + 1, None);
        }
        [Stream::Settled, Stream::Tails]
            .into_iter()
            .try_for_each(|stream| self.write(stream, revisions, sink))
    }

    /// Packs the tails of the revision at hand that are to be carried, and chooses its stream.
    fn carry_tails(
        &mut self,
        revisions: &mut [Revision],
        dropped: &mut Dropped,
        partitions: &Partitions,
        sink: &mut Sink,
    ) -> Result<Stream, Stop> {
        let id = revisions[self.revision].id;
        let (layer, bounds) = frozen(&partitions[id]);
        let tails = self.tails.bytes_of(self.revision, revisions, partitions, sink.storage)?;
        let (count, carried) = intact_end(&revisions[self.revision], &tails, sink);
        let old = carried.iter().map(|piece| Some(piece.length()));
        let new = layer.batches.iter().map(|batch| match batch.records {
            Held::Small { length, .. } => Some(length.get() as usize),
            Held::Body(_) => None,
        });
        let add = |sum: usize, length: Option<usize>| {
            Some(sum + length? + 4).filter(|&sum| (sum as u64) < self.tails.limit)
        };
        let stream = if old.chain(new).try_fold(FRAME_HEADER, add).is_some() {
            Stream::Tails
        } else {
            Stream::Settled
        };

        if !carried.is_empty() {
            let room = carried.iter().map(|piece| Pack::most_for(piece.length())).sum();
            let codec = sink.storage.codec_for(bounds);
            let pack = self.pack_with_room(stream, room, revisions, sink)?;
            pack.compress_with(codec);
            carried.iter().for_each(|piece| pack.push_piece(id, piece));
            let revision = &mut revisions[self.revision];
            revision.old_spans -= count;
            for tail in revision.spans.drain(revision.old_spans..revision.old_spans + count) {
                dropped.published.add_place(&tail.place);
            }
        }
        self.progress = Some((stream, 0));
        Ok(stream)
    }

    /// The stream's pack. If that lacks the room it is written, and the step is over.
    fn pack_with_room(
        &mut self,
        stream: Stream,
        room: usize,
        revisions: &mut [Revision],
        sink: &mut Sink,
    ) -> Result<&mut Pack, Stop> {
        if self.packs[stream as usize].as_ref().is_some_and(|pack| pack.room() < room) {
            self.write(stream, revisions, sink)?;
            return Err(Stop::Yield);
        }
        let (format, slot) = (sink.storage.format, &mut self.packs[stream as usize]);
        Ok(match slot {
            Some(pack) => pack,
            None => slot.insert(sink.pack(room.max(PACK_BLOCKS * format.block() as usize))?),
        })
    }

    fn write(
        &mut self,
        stream: Stream,
        revisions: &mut [Revision],
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        let slot = &mut self.packs[stream as usize];
        let Some(length) = slot.as_ref().map(Pack::padded_length) else { return Ok(()) };
        sink.prepare(length as u64)?;
        let Some(pack) = slot.take() else { return Ok(()) };
        sink.write_pack(pack, |id, span| {
            if let Ok(index) = revisions.binary_search_by_key(&id, |revision| revision.id) {
                revisions[index].spans.push(span);
            }
        })
    }
}

/// How many of a revision's last tails are intact, and what they keep. A tail that is damaged or
/// cannot be read stays where it is, and so do those before it.
fn intact_end(revision: &Revision, tails: &[Option<Frozen>], sink: &Sink) -> (usize, Vec<Piece>) {
    let list = &revision.spans[revision.old_spans - tails.len()..revision.old_spans];
    let (mut count, mut carried) = (0, Vec::new());
    let spans = Spans { list, offsets: revision.keep.clone() }.from(Offset(0));
    for ((span, offsets), bytes) in spans.zip(tails) {
        let frames = Frames::new(sink.storage.format.salt, revision.id, span.clone(), offsets);
        match bytes.as_ref().and_then(|bytes| frames.into_pieces(bytes)) {
            Some(pieces) => {
                carried.extend(pieces);
                count += 1;
            }
            None => (count, carried) = (0, Vec::new()),
        }
    }
    (count, carried)
}
