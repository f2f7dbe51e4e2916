//! Sorts a group's entries into the records that go to a pack and the entries that stay in the WAL.

use std::ops::Range;

use barelog_segments::{Codec, Pack, PartitionId, Placed, RecordBatch};
use rustc_hash::FxHashMap;

use super::Charge;
use crate::change::Change;
use crate::format::encode;
use crate::format::entry::{Append, Entry, entries};

/// When a group is packed.
#[derive(Clone, Copy)]
pub(super) struct PackLimits {
    /// It must have this many bytes to pack. A smaller one is bound by the device's latency.
    pub(super) group: usize,
    /// A partition must have this many. A shorter span would cost more to index and to read than a
    /// checkpoint's copy does.
    pub(super) share: usize,
}

impl PackLimits {
    pub(super) fn new(body_threshold: usize) -> Self {
        // A reference must be shorter than what it stands for, since only that has room in the WAL.
        Self { group: body_threshold / 2, share: (body_threshold / 32).max(256) }
    }
}

/// An entry of the group that is being packed.
pub(super) struct Item {
    pub(super) bytes: Range<usize>,
    /// For an append, the first of its share: the appends of its partition that it can be moved up
    /// to. Otherwise the item itself.
    pub(super) share: usize,
    /// In the first item of a share, the length of all its records.
    pub(super) share_length: usize,
}

/// What becomes of the group, in order.
pub(super) enum Piece {
    Kept(Range<usize>),
    /// The references to the pack's spans up to this one.
    Spans(usize),
}

/// The lists that packing needs, kept for their memory.
#[derive(Default)]
pub(super) struct Packer {
    pub(super) items: Vec<Item>,
    open_shares: FxHashMap<PartitionId, usize>,
    pub(super) pieces: Vec<Piece>,
    pub(super) entries: Vec<u8>,
    pub(super) ends: Vec<u32>,
}

impl Packer {
    /// Lists the entries, and finds the shares among them.
    pub(super) fn list(&mut self, bytes: &[u8]) {
        self.items.clear();
        self.open_shares.clear();
        for (Entry { partition, change }, records) in entries(bytes).flatten() {
            let (own, start) =
                (self.items.len(), self.items.last().map_or(0, |last| last.bytes.end));
            self.items.push(Item { bytes: start..records.end, share: own, share_length: 0 });
            match change {
                Change::Append { count: 1.., .. } => {
                    let share = *self.open_shares.entry(partition).or_insert(own);
                    self.items[own].share = share;
                    self.items[share].share_length += records.len();
                }
                // Metadata does not depend on the records, so they may pass it.
                Change::SetMetadata { .. } => {}
                _ => drop(self.open_shares.remove(&partition)),
            }
        }
    }

    /// Moves the shares of at least `least` bytes to the pack, and returns what they were charged.
    pub(super) fn pack_shares(
        &mut self,
        bytes: &[u8],
        least: usize,
        pack: &mut Pack,
        codec_of: impl Fn(PartitionId) -> Option<Codec>,
    ) -> Charge {
        for index in 0..self.items.len() {
            let share_length = self.items[self.items[index].share].share_length;
            let item = &mut self.items[index];
            item.share_length = share_length;
            if share_length < least {
                item.share = index;
            }
        }
        self.items.sort_unstable_by_key(|item| (item.share, item.bytes.start));
        let mut charge = Charge::default();
        for share in self.items.chunk_by(|one, other| one.share == other.share) {
            if share[0].share_length < least {
                self.pieces.push(Piece::Kept(share[0].bytes.clone()));
                continue;
            }
            pack.compress_with(
                Append::take(bytes, share[0].bytes.start)
                    .and_then(|(first, _)| codec_of(first.partition)),
            );
            for (append, records) in
                share.iter().filter_map(|item| Append::take(bytes, item.bytes.start))
            {
                let Append { partition, first_offset, timestamp, count, length } = append;
                pack.push(
                    partition,
                    RecordBatch { first_offset, timestamp, count, records: &bytes[records] },
                );
                charge += Charge::small(length as usize);
            }
            self.pieces.push(Piece::Spans(pack.end_span()));
        }
        charge
    }

    /// Makes the group's new entries.
    pub(super) fn encode(&mut self, old: &[u8], spans: &[Placed]) {
        self.entries.clear();
        self.ends.clear();
        let mut done = 0;
        for piece in self.pieces.drain(..) {
            match piece {
                Piece::Kept(bytes) => {
                    self.entries.extend_from_slice(&old[bytes]);
                    self.ends.push(self.entries.len() as u32);
                }
                Piece::Spans(end) => {
                    for &Placed { partition, ref span, count, last_time, .. } in &spans[done..end] {
                        let change = Change::Packed { span: span.clone(), count, last_time };
                        encode(&mut self.entries, &Entry { partition, change });
                        self.ends.push(self.entries.len() as u32);
                    }
                    done = end;
                }
            }
        }
    }
}
