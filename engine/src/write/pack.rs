//! Writes the small records of a large group once.
//!
//! A large group is bound by the device's bandwidth, and its records would cost twice that: in the
//! WAL, and again at the checkpoint. So they are packed by partition and written to their final
//! place, and the group holds only references. Both writes go out together, under one barrier.

use std::ops::Range;

use barelog_segments::{Pack, PartitionId, Placed, RecordBatch};
use rustc_hash::FxHashMap;

use super::leases::charge_for;
use super::{Charge, Writes};
use crate::change::Change;
use crate::format::encode;
use crate::format::entry::{Append, Entry, entries};
use crate::partition::{PackInMemory, Partitions};
use crate::storage::Storage;

/// When a group is packed.
#[derive(Clone, Copy)]
pub(super) struct PackLimits {
    /// It must have this many bytes to pack. A smaller one is bound by the device's latency.
    group: usize,
    /// A partition must have this many. A shorter span would cost more to index and to read than a
    /// checkpoint's copy does.
    share: usize,
}

impl PackLimits {
    pub(super) fn new(body_threshold: usize) -> Self {
        // A reference must be shorter than what it stands for, since only that has room in the WAL.
        Self { group: 2 * body_threshold, share: (body_threshold / 32).max(256) }
    }
}

/// An entry of the group that is being packed.
struct Item {
    bytes: Range<usize>,
    /// For an append, the first of its share: the appends of its partition that it can be moved up
    /// to. Otherwise the item itself.
    share: usize,
    /// In the first item of a share, the length of all its records.
    share_length: usize,
}

/// What becomes of the group, in order.
enum Piece {
    Kept(Range<usize>),
    /// The references to the pack's spans up to this one.
    Spans(usize),
}

/// The lists that packing needs, kept for their memory.
#[derive(Default)]
pub(super) struct Packer {
    items: Vec<Item>,
    open_shares: FxHashMap<PartitionId, usize>,
    pieces: Vec<Piece>,
    entries: Vec<u8>,
    ends: Vec<u32>,
}

impl Packer {
    /// Lists the entries, and finds the shares among them.
    fn list(&mut self, bytes: &[u8]) {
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
    fn pack_shares(&mut self, bytes: &[u8], least: usize, pack: &mut Pack) -> Charge {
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
    fn encode(&mut self, old: &[u8], spans: &[Placed]) {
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

impl Writes {
    /// Packs the group that is next to be written, with the runs that were taken for it, if that is
    /// worth it and there is space and memory. Otherwise it changes nothing.
    #[inline]
    pub(super) fn pack_next_group(&mut self, partitions: &mut Partitions, storage: &mut Storage) {
        let Some(limits) = self.pack_limits else { return };
        let inline = self.log.unproven_entries(self.log.next_to_write()).map_or(0, <[u8]>::len);
        let runs = self.leases.all.iter().map(|lease| lease.taken.run.length());
        if inline + runs.sum::<usize>() >= limits.group {
            self.pack(limits, partitions, storage);
        }
    }

    fn pack(
        &mut self,
        limits: PackLimits,
        partitions: &mut Partitions,
        storage: &mut Storage,
    ) -> Option<()> {
        let Self { log, leases, packer, pool, budget, .. } = self;
        let (format, groups_end) = (storage.format, log.next_to_write().next());
        let old = log.unproven_entries(log.next_to_write()).unwrap_or_default();
        packer.list(old);
        let is_packed = |length: usize| length >= limits.share;
        let runs = || leases.all.iter().filter(|lease| is_packed(lease.taken.run.length()));
        let shares =
            packer.items.iter().filter(|item| is_packed(packer.items[item.share].share_length));
        let (most, kept) = shares.fold((0, old.len()), |(most, kept), item| {
            (most + Pack::most_for(item.bytes.len()), kept - item.bytes.len())
        });
        let most =
            most + runs().map(|lease| Pack::most_for_run(&format, &lease.taken.run)).sum::<usize>();
        let length = old.len() - kept + runs().map(|lease| lease.taken.run.length()).sum::<usize>();

        // The records have reserved their place. A recovery may need as much again, to copy them.
        let spans = most / limits.share + most / format.block() as usize + 1;
        let needed =
            format.padded(most + most / 4) as u64 + spans as u64 * Charge::packed_span(0).space;
        let spare = budget.spare(storage) - needed as i64;
        storage.grow_ahead(spare);
        if length < limits.group || spare < 0 || storage.space.free() < format.padded(most) as u64 {
            return None;
        }
        let mut pack = Pack::new(format, pool.take(format.padded(most)).ok()??);
        // In a fragmented store, a reference also lists an extent for each block.
        let mut buffer = pool.take(log.ring().extent_of(kept + 96 * spans).0 as usize).ok()??;

        let mut small = packer.pack_shares(old, limits.share, &mut pack);
        for lease in runs() {
            pack.push_run(lease.partition, &lease.taken.run);
            small += charge_for(&lease.taken);
        }
        packer.pieces.push(Piece::Spans(pack.end_span()));
        let mut spans = Vec::with_capacity(pack.end_span());
        let placed = pack.into_write(&mut storage.space, storage.generation.advance(), |placed| {
            spans.push(placed)
        });
        let (write, bytes) = placed.expect("the space is free");
        packer.encode(old, &spans);
        buffer.truncate(log.ring().extent_of(packer.entries.len()).0 as usize);
        log.replace_next(buffer, (&packer.entries, &packer.ends), write, bytes.len());

        for index in 0..self.leases.all.len() {
            let taken = &self.leases.all[index].taken;
            if is_packed(taken.run.length()) {
                self.log.redeem(taken.cost());
                self.budget.assign(groups_end, charge_for(taken));
                self.await_taken(index, groups_end, partitions);
            }
        }
        let mut packed = Charge::default();
        spans.iter().for_each(|placed| packed += Charge::packed_span(placed.bytes.len()));
        self.budget.exchange(groups_end, small, packed);
        self.meters.counts.packed_bytes += bytes.len() as u64;
        self.pending.keep_pack(groups_end, PackInMemory { bytes, spans });
        Some(())
    }
}
