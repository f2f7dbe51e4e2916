//! Chooses the tails that a checkpoint carries forward, and reads them back.
//!
//! Tails were packed in the order of their partitions, which is the order in which they are needed
//! again. So those of a run of partitions lie in a few runs on the device, one for each earlier
//! checkpoint, and each of those is one read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use barelog_nvme::{Extents, Frozen};
use barelog_segments::{FRAME_HEADER, Offset, Span};
use smallvec::SmallVec;

use super::output::{Stop, ready};
use super::revision::{Revision, frozen};
use crate::partition::{Held, MOST_TAILS, Partitions};
use crate::storage::{Load, Storage};

/// So few that the log's writes never queue behind much.
const READS_AHEAD: usize = 32;
const LONGEST_READ: u64 = 256 << 10;
/// A read passes over this many bytes that nobody wants, which costs less than another read.
const LONGEST_GAP: u64 = 4 << 10;

/// Where among the reads a tail is.
struct Tail {
    revision: usize,
    first_offset: Offset,
    read: usize,
    bytes: Range<usize>,
}

/// The tails of a *window* of revisions: as many as fit the memory for loads.
#[derive(Default)]
pub(super) struct Tails {
    /// A span that is shorter than this is a tail.
    pub(super) limit: u64,
    /// A partition's tails stay where they are until it has this many.
    carried_from: usize,
    /// The first revision after the window.
    end: usize,
    /// Those that are not dealt with, in the order of their revisions.
    waiting: VecDeque<Tail>,
    /// In the order in which they are first needed. The first of them have their loads.
    reads: Vec<Extents>,
    loads: Vec<Arc<Load>>,
}

impl Tails {
    pub(super) fn new(limit: u64, carried_from: usize) -> Self {
        Self { limit, carried_from, ..Self::default() }
    }

    /// The bytes of a revision's tails that are to be carried, oldest first, or `None` for one that
    /// cannot be read. Revisions come in order.
    pub(super) fn bytes_of(
        &mut self,
        revision: usize,
        revisions: &[Revision],
        partitions: &Partitions,
        storage: &mut Storage,
    ) -> Result<SmallVec<[Option<Frozen>; MOST_TAILS]>, Stop> {
        while self.waiting.pop_front_if(|tail| tail.revision < revision).is_some() {}
        if revision >= self.end {
            self.plan(revisions, partitions, storage);
        }
        let needed = self.waiting.iter().take(MOST_TAILS).map(|tail| tail.read + READS_AHEAD).max();
        for blocks in self.reads.iter().take(needed.unwrap_or(0)).skip(self.loads.len()) {
            let length = blocks.iter().map(|extent| extent.length as usize).sum();
            self.loads.push(storage.load_blocks(blocks.clone(), 0..length)?);
        }
        let bytes = |tail: &Tail| {
            let read = ready(self.loads[tail.read].poll())?;
            Ok(read.as_ref().ok().map(|blocks| blocks.slice(tail.bytes.clone())))
        };
        self.waiting.iter().take_while(|tail| tail.revision == revision).map(bytes).collect()
    }

    /// Moves on to the next window.
    fn plan(&mut self, revisions: &[Revision], partitions: &Partitions, storage: &Storage) {
        let (block, mut room) = (storage.format.block(), storage.loads.memory());
        let mut tails = Vec::new();
        while room > 0
            && let Some(revision) = revisions.get(self.end)
        {
            for Span { place, first_offset, .. } in self.carried(revision, partitions) {
                // On average, that is what a tail takes in a read of its own.
                room = room.saturating_sub(place.length() + block as usize);
                tails.push((self.end, *first_offset, place));
            }
            self.end += 1;
        }

        tails.sort_unstable_by_key(|(.., place)| place.start());
        let (mut merged, mut waiting) = (Vec::<Extents>::new(), Vec::new());
        for (revision, first_offset, place) in tails {
            let (blocks, _) = place.blocks(block);
            if !merged.last_mut().is_some_and(|read| absorb(read, &blocks)) {
                merged.push(blocks);
            }
            let read = merged.len() - 1;
            let skip = (place.start() - merged[read][0].start) as usize;
            waiting.push(Tail { revision, first_offset, read, bytes: skip..skip + place.length() });
        }

        waiting.sort_unstable_by_key(|tail| (tail.revision, tail.first_offset));
        let (mut reads, mut numbers) = (Vec::new(), vec![None; merged.len()]);
        for tail in &mut waiting {
            tail.read = *numbers[tail.read].get_or_insert_with(|| {
                reads.push(merged[tail.read].clone());
                reads.len() - 1
            });
        }
        (self.waiting, self.reads, self.loads) = (waiting.into(), reads, Vec::new());
    }

    /// The last old spans of a revision that are written again, because small records follow them.
    ///
    /// A tail is taken only if it is no longer than all that follows it. So the tails get shorter
    /// towards the end, and a byte is written again only a few times before its span is long.
    fn carried<'a>(&self, revision: &'a Revision, partitions: &Partitions) -> &'a [Span] {
        let (old, (layer, _)) =
            (&revision.spans[..revision.old_spans], frozen(&partitions[revision.id]));
        let lengths = old.iter().rev().take(MOST_TAILS).map(|span| span.place.length() as u64);
        let tails = lengths.take_while(|&length| length < self.limit);
        let small =
            layer.batches.iter().take_while(|batch| matches!(batch.records, Held::Small { .. }));
        let new: u64 = small.take(self.limit as usize).map(|batch| layer.bytes_of(batch)).sum();
        if new == 0 || (tails.clone().count() < self.carried_from && new < self.limit) {
            return &[];
        }
        let (mut count, mut taken) = (0, 0);
        for length in tails {
            let follows = FRAME_HEADER as u64 + new + taken;
            if taken + length >= self.limit || (count > 0 && length > follows) {
                break;
            }
            (count, taken) = (count + 1, taken + length);
        }
        &old[old.len() - count..]
    }
}

/// Lengthens a read to take in blocks that begin no earlier, if they are near enough.
fn absorb(read: &mut Extents, blocks: &Extents) -> bool {
    let ([read], [blocks]) = (&mut read[..], &blocks[..]) else { return false };
    let length = read.length.max(blocks.end() - read.start);
    let near = blocks.start <= read.end() + LONGEST_GAP && length <= LONGEST_READ;
    if near {
        read.length = length;
    }
    near
}
