//! What each partition should hold, and where that lies, as of the last checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use barelog_segments::{Offset, PartitionId, Segment, Span, Spans, Timestamp, Usage};

use super::damaged_store::{Catalog, DamagedStore};
use crate::Result;
use crate::change::{Bounds, Change, Effect};
use crate::format::catalog::Stored;
use crate::limits::MAX_NAME;
use crate::metadata::{offset_value, points_past};

pub(super) enum Source<'a> {
    /// Its index is intact. It is read again when its turn comes, to keep memory small.
    Segment(Segment),
    Span(Span),
    /// A small batch in the WAL, with its first offset.
    Wal(Offset, Timestamp, &'a [u8]),
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    /// Empty if it is lost.
    pub(super) name: Box<str>,
    pub(super) bounds: Bounds,
    /// In order. The offsets within the bounds that none has are lost.
    pub(super) pieces: Vec<(Range<Offset>, Source<'a>)>,
    pub(super) metadata: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// Offsets before the bounds that may be lost, and are too many to keep.
    pub(super) skipped: Range<Offset>,
    /// How many holes the WAL had when the partition's end was last certain.
    pub(super) holes_seen: u64,
}

impl<'a> Plan<'a> {
    /// Applies a change, whose small records are `records`. Returns whether its name is affected.
    pub(super) fn apply(&mut self, change: &Change, records: &'a [u8]) -> bool {
        let Ok(Effect { added, drops, rewinds, renames, metadata }) = self.bounds.apply(change)
        else {
            return false;
        };
        if let Some(batch) = added {
            let in_wal = Source::Wal(batch.first_offset, batch.timestamp, records);
            let source = batch.records.cloned().map_or(in_wal, Source::Span);
            self.pieces.push((batch.first_offset..batch.end(), source));
        }
        let end = self.bounds.next;
        if drops {
            while self.pieces.pop_if(|(offsets, _)| offsets.start >= end).is_some() {}
            if let Some((last, _)) = self.pieces.last_mut() {
                last.end = last.end.min(end);
            }
        }
        if rewinds {
            self.rewind_to(end, |_| true);
        }
        match metadata {
            Some((key, Some(value))) => drop(self.metadata.insert(key.into(), value.into())),
            Some((key, None)) => drop(self.metadata.remove(key)),
            None => {}
        }
        renames
    }

    /// Moves the positions and holds that lie past `end` back to it, if `which` takes their keys.
    pub(super) fn rewind_to(&mut self, end: Offset, which: impl Fn(&[u8]) -> bool) {
        for (key, value) in &mut self.metadata {
            if which(key) && points_past(key, value, end) {
                *value = offset_value(end);
            }
        }
    }
}

pub(super) struct Plans<'a> {
    pub(super) partitions: BTreeMap<PartitionId, Plan<'a>>,
    /// The bytes that the catalog, an index or the WAL accounts for. Frames elsewhere are orphans.
    pub(super) listed: Usage,
    /// Whether every partition of the checkpoint is here.
    pub(super) is_whole: bool,
    /// How many places of the WAL are lost.
    pub(super) holes: u64,
    /// Whether those may have held a trim, a truncation or a deletion of which there is no echo.
    pub(super) may_hold_dropped: bool,
}

/// The segments whose indexes are lost.
pub(super) struct Unindexed {
    pub(super) segments: Vec<(PartitionId, Range<Offset>)>,
    /// All that the catalog says is in use, which includes their spans.
    pub(super) used: Usage,
}

impl Plans<'_> {
    pub(super) fn of_checkpoint(source: &mut DamagedStore) -> Result<(Self, Unindexed)> {
        let Catalog { contents, is_whole, .. } = source.catalog()?;
        let (mut partitions, mut listed, mut unindexed) =
            (BTreeMap::new(), Usage::default(), Vec::new());
        for (id, (name, Stored { staged, timestamp, index, metadata })) in contents.partitions {
            let mut pieces = Vec::new();
            for segment in index.segments() {
                segment.spans.copies.iter().for_each(|copy| listed.add_place(copy));
                let ((list, damage), offsets) = (source.index(segment)?, segment.offsets.clone());
                source.damage.extend(damage.map(|damage| damage.of(&name, &offsets)));
                let Some(list) = list else {
                    unindexed.push((id, offsets));
                    continue;
                };
                let spans = Spans { list: &list, offsets: offsets.clone() };
                spans.from(Offset(0)).for_each(|(span, _)| listed.add_place(&span.place));
                pieces.push((offsets, Source::Segment(segment.clone())));
            }
            for (span, offsets) in index.newest().spans().from(Offset(0)) {
                listed.add_place(&span.place);
                pieces.push((offsets, Source::Span(span.clone())));
            }
            let Range { start: first, end: next } = index.offsets();
            let bounds = Bounds { first, next, timestamp, staged, ..Bounds::default() };
            let metadata = metadata.into_iter().collect();
            partitions.insert(id, Plan { name, bounds, pieces, metadata, ..Plan::default() });
        }
        let plans = Self { partitions, listed, is_whole, holes: 0, may_hold_dropped: false };
        Ok((plans, Unindexed { segments: unindexed, used: contents.usage }))
    }

    /// The names that the new store has, or may have.
    pub(super) fn names(&self) -> Names {
        Names(self.partitions.values().map(|plan| plan.name.clone()).collect())
    }

    pub(super) fn name_the_nameless(&mut self) {
        let mut names = self.names();
        for (&id, plan) in self.partitions.iter_mut().filter(|(_, plan)| plan.name.is_empty()) {
            plan.name = names.for_nameless(id);
        }
    }
}

/// Makes up names that no other partition has.
pub(super) struct Names(BTreeSet<Box<str>>);

impl Names {
    pub(super) fn for_nameless(&mut self, id: PartitionId) -> Box<str> {
        self.first_free(|tries| format!("unnamed-{}{}", id.0, "_".repeat(tries)))
    }

    /// For the copy, with this number, of the unconfirmed records of a partition.
    pub(super) fn for_copy(&mut self, number: usize, of: &str) -> Box<str> {
        self.first_free(|tries| {
            let mut name = format!("unconfirmed-{}-{of}", number + tries);
            while name.len() > MAX_NAME {
                name.pop();
            }
            name
        })
    }

    fn first_free(&mut self, candidate: impl Fn(usize) -> String) -> Box<str> {
        let mut candidates = (0..).map(|tries| candidate(tries).into_boxed_str());
        candidates.find(|name| self.0.insert(name.clone())).expect("the candidates have no end")
    }
}
