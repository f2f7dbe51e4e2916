//! Reads back the tails that a checkpoint carries forward.
//!
//! Tails were packed in the order of their partitions, which is the order in which they are needed
//! again. So those of a run of partitions lie in a few runs on the device, one for each earlier
//! checkpoint, and each of those is one read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use barelog_nvme::{Extents, Frozen};
use barelog_segments::Place;

use super::output::{Stop, ready};
use super::revision::{Revision, frozen};
use crate::partition::{Held, Partitions};
use crate::storage::{Load, Storage};

/// So few that the log's writes never queue behind much.
const READS_AHEAD: usize = 32;
const LONGEST_READ: u64 = 256 << 10;
/// A read passes over this many bytes that nobody wants, which costs less than another read.
const LONGEST_GAP: u64 = 4 << 10;

/// Where among the reads a revision's tail is.
struct Tail {
    revision: usize,
    read: usize,
    bytes: Range<usize>,
}

/// The tails of a *window* of revisions: as many as fit the memory for loads.
#[derive(Default)]
pub(super) struct Tails {
    /// A span that is shorter than this is a tail.
    pub(super) limit: u64,
    /// The first revision after the window.
    end: usize,
    /// Those that are not dealt with, in the order of their revisions.
    waiting: VecDeque<Tail>,
    /// In the order in which they are first needed. The first of them have their loads.
    reads: Vec<Extents>,
    loads: Vec<Arc<Load>>,
}

impl Tails {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    /// The bytes of a revision's tail, if it has one that can be read. Revisions come in order.
    pub(super) fn bytes_of(
        &mut self,
        revision: usize,
        revisions: &[Revision],
        partitions: &Partitions,
        storage: &mut Storage,
    ) -> Result<Option<Frozen>, Stop> {
        self.waiting.pop_front_if(|tail| tail.revision < revision);
        if revision >= self.end {
            self.plan(revisions, partitions, storage);
        }
        let Some(tail) = self.waiting.front() else { return Ok(None) };
        for blocks in self.reads.iter().take(tail.read + READS_AHEAD).skip(self.loads.len()) {
            let length = blocks.iter().map(|extent| extent.length as usize).sum();
            self.loads.push(storage.load_blocks(blocks.clone(), 0..length)?);
        }
        if tail.revision > revision {
            return Ok(None);
        }
        let read = ready(self.loads[tail.read].poll())?;
        Ok(read.as_ref().ok().map(|blocks| blocks.slice(tail.bytes.clone())))
    }

    /// Moves on to the next window.
    fn plan(&mut self, revisions: &[Revision], partitions: &Partitions, storage: &Storage) {
        let (block, mut room) = (storage.format.block(), storage.loads.memory());
        let mut tails = Vec::new();
        while room > 0
            && let Some(revision) = revisions.get(self.end)
        {
            if let Some(place) = self.tail_of(revision, partitions) {
                // On average, that is what a tail takes in a read of its own.
                room = room.saturating_sub(place.length() + block as usize);
                tails.push((self.end, place));
            }
            self.end += 1;
        }

        tails.sort_unstable_by_key(|(_, place)| place.start());
        let (mut merged, mut waiting) = (Vec::<Extents>::new(), Vec::new());
        for (revision, place) in tails {
            let (blocks, _) = place.blocks(block);
            if !merged.last_mut().is_some_and(|read| absorb(read, &blocks)) {
                merged.push(blocks);
            }
            let read = merged.len() - 1;
            let skip = (place.start() - merged[read][0].start) as usize;
            waiting.push(Tail { revision, read, bytes: skip..skip + place.length() });
        }

        waiting.sort_unstable_by_key(|tail| tail.revision);
        let (mut reads, mut numbers) = (Vec::new(), vec![None; merged.len()]);
        for tail in &mut waiting {
            tail.read = *numbers[tail.read].get_or_insert_with(|| {
                reads.push(merged[tail.read].clone());
                reads.len() - 1
            });
        }
        (self.waiting, self.reads, self.loads) = (waiting.into(), reads, Vec::new());
    }

    /// A revision's last old span, if it is short and small records follow it.
    fn tail_of<'a>(&self, revision: &'a Revision, partitions: &Partitions) -> Option<&'a Place> {
        let place = &revision.spans[..revision.old_spans].last()?.place;
        let next = frozen(&partitions[revision.id]).0.batches.front()?;
        let continued = matches!(next.records, Held::Small { .. });
        (continued && (place.length() as u64) < self.limit).then_some(place)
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
