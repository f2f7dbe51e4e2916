//! Writes the small records of a large group once.
//!
//! A large group is bound by the device's bandwidth, and its records would cost twice that: in the
//! WAL, and again at the checkpoint. So they are packed by partition and written to their final
//! place, and the group holds only references. Both writes go out together, under one barrier.

use barelog_segments::{Pack, Size};

use super::leases::charge_for;
use super::packer::{PackLimits, Piece};
use super::{Charge, Writes};
use crate::partition::{PackInMemory, Partitions};
use crate::storage::Storage;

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
        let needed = format.padded(most + most / 4) as u64
            + spans as u64 * Charge::packed_span(Size::default()).space;
        let spare = budget.spare(storage) - needed as i64;
        storage.grow_ahead(spare);
        if length < limits.group || spare < 0 || storage.space.free() < format.padded(most) as u64 {
            return None;
        }
        let mut pack = storage.pack(pool.take(format.padded(most)).ok()??);
        // In a fragmented store, a reference also lists an extent for each block.
        let mut buffer = pool.take(log.ring().extent_of(kept + 96 * spans).0 as usize).ok()??;

        let codec_of = |id| storage.codec_for(&partitions[id].head);
        let mut small = packer.pack_shares(old, limits.share, &mut pack, codec_of);
        for lease in runs() {
            pack.compress_with(codec_of(lease.partition));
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
        spans.iter().for_each(|placed| packed += Charge::packed_span(placed.span.size()));
        self.budget.exchange(groups_end, small, packed);
        self.meters.counts.packed_bytes += bytes.len() as u64;
        self.pending.keep_pack(groups_end, PackInMemory { bytes, spans });
        Some(())
    }
}
