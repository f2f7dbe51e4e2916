//! The WAL as it is in memory, from which records are read until their checkpoint.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use barelog_nvme::{Frozen, Pool};
use barelog_segments::{Placed, Span};
use barelog_wal::GroupSequence;

use super::Held;

/// The entries of the groups that no checkpoint has released.
#[derive(Debug, Default)]
pub(crate) struct Recent {
    first: GroupSequence,
    groups: VecDeque<Frozen>,
    /// How many groups have come since short ones were last copied together.
    uncopied: usize,
    /// The newest packs that hold a partition that has readers, so that a follower reads no device.
    packs: VecDeque<PackInMemory>,
}

/// The bytes of a pack that was written with a WAL group.
#[derive(Clone, Debug)]
pub(crate) struct PackInMemory {
    pub(crate) bytes: Frozen,
    pub(crate) spans: Vec<Placed>,
}

impl PackInMemory {
    /// The bytes of a span, if it is one of this pack's.
    pub(crate) fn bytes_of(&self, span: &Span) -> Option<Frozen> {
        let spans = self
            .spans
            .first()
            .filter(|first| first.span.generation == span.generation)
            .map(|_| &self.spans)?;
        let found = spans.iter().find(|placed| placed.span.place == span.place)?;
        Some(self.bytes.slice(found.bytes.clone()))
    }
}

impl Recent {
    /// Keeps the next group's entries, and returns the number by which [`Held`] names it.
    pub(crate) fn push(&mut self, sequence: GroupSequence, entries: Frozen) -> u32 {
        if self.groups.is_empty() {
            self.first = sequence;
        }
        self.groups.push_back(entries);
        self.uncopied += 1;
        sequence.0 as u32
    }

    /// Now and then, copies the newest groups that are mostly padding into one buffer. That frees
    /// their blocks, so the next groups form in memory that the CPU still has in its cache.
    #[inline]
    pub(crate) fn copy_short_groups(&mut self, pool: &mut Pool) {
        const AT_ONCE: usize = 16;
        const SHORT: usize = 1 << 10;
        if self.uncopied < AT_ONCE {
            return;
        }
        let newest = self.groups.len().saturating_sub(mem::take(&mut self.uncopied))..;
        let lengths = self.groups.range(newest.clone()).map(|entries| entries.len());
        let short = lengths.filter(|&length| length <= SHORT);
        let (count, total) = short.fold((0, 0), |(count, sum), length| (count + 1, sum + length));
        let Some(mut buffer) = (count > 1).then(|| pool.reuse(total)).flatten() else { return };
        let mut filled = 0;
        for entries in self.groups.range(newest.clone()).filter(|entries| entries.len() <= SHORT) {
            buffer[filled..][..entries.len()].copy_from_slice(entries);
            filled += entries.len();
        }
        let (copies, mut start) = (buffer.freeze(), 0);
        for entries in self.groups.range_mut(newest).filter(|entries| entries.len() <= SHORT) {
            *entries = copies.slice(start..start + entries.len());
            start += entries.len();
        }
    }

    /// Keeps a pack, and drops the oldest while they take more than `limit` bytes.
    pub(crate) fn keep_pack(&mut self, pack: PackInMemory, limit: usize) {
        self.packs.push_back(pack);
        let mut bytes: usize = self.packs.iter().map(|pack| pack.bytes.len()).sum();
        while let Some(oldest) = self.packs.pop_front_if(|_| bytes > limit) {
            bytes -= oldest.bytes.len();
        }
    }

    pub(crate) fn packed(&self, span: &Span) -> Option<Frozen> {
        self.packs.iter().rev().find_map(|pack| pack.bytes_of(span))
    }

    /// Drops the packs too, so that all its memory comes back with a checkpoint.
    pub(crate) fn release_before(&mut self, sequence: GroupSequence) {
        self.packs.clear();
        while self.first < sequence && self.groups.pop_front().is_some() {
            self.first = self.first.next();
        }
    }

    /// The group that holds a small batch's records, and where in it they are.
    #[inline]
    pub(crate) fn records(&self, held: Held) -> Option<(&Frozen, Range<usize>)> {
        let Held::Small { group, position, length } = held else { return None };
        let entries = &self.groups[group.wrapping_sub(self.first.0 as u32) as usize];
        Some((entries, position as usize..(position + length.get()) as usize))
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use barelog_nvme::sim::{Config, Disk};

    use super::*;

    #[test]
    fn short_groups_keep_their_entries_and_give_their_blocks_back() {
        let mut pool = Disk::new(Config::default()).open().unwrap().pool(1 << 20);
        let (mut recent, length_of) =
            (Recent::default(), |group| [200, 3000][usize::from(group % 50 == 0)]);
        for group in 0..1000 {
            let mut block = pool.take(4096).unwrap().expect("a thousand blocks would not fit");
            block.fill(group as u8);
            recent
                .push(GroupSequence(group.into()), block.freeze().slice(64..64 + length_of(group)));
            recent.copy_short_groups(&mut pool);
        }
        for group in 0..1000 {
            let held = Held::Small { group, position: 0, length: NonZeroU32::MIN };
            assert_eq!(**recent.records(held).unwrap().0, *vec![group as u8; length_of(group)]);
        }
    }
}
