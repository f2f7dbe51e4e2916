//! Finds what a salvage needs of the superblock, when both copies are lost.
//!
//! A mirror has all of it. A store without mirrors has it pieced together from the whole device:
//! the salt from any checksum, the WAL's size from the positions of its groups, and the newest
//! catalog that is whole.

use std::collections::HashSet;

use barelog_nvme::{Address, Queue, Salt};
use barelog_segments::PartitionId;
use barelog_wal::{Mark, OpenId};

use super::find_catalog::newest_catalog;
use crate::format::features::Features;
use crate::format::superblock::{Found, LARGEST_BLOCK, SMALLEST_WAL, Superblock, WAL_START};
use crate::open::block_size_for;
use crate::open::traces::{self, Trace, WINDOW};
use crate::{Key, Result};

/// Where a salvage has its superblock from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Copy,
    Mirror,
    /// It was pieced together, and its WAL may begin before the checkpoint.
    Traces,
}

/// The superblock, unless the device has no trace of a store.
pub(super) fn locate(queue: &mut Queue, key: Option<&Key>) -> Result<Option<(Superblock, Origin)>> {
    let mut found: Vec<_> =
        traces::mirrors(queue)?.into_iter().map(|found| found.unlock(key)).collect();
    // A change of the key that was cut short leaves some mirrors under each key.
    let is_unlocked = |found: &_| matches!(found, Ok(Found::Valid(mirror)) if mirror.key.is_some());
    if found.iter().any(is_unlocked) {
        found.retain(is_unlocked);
    } else if let Some(&Err(refusal)) = found.first() {
        return Err(refusal.into());
    }
    let mirrors = found.into_iter().filter_map(|found| match found {
        Ok(Found::Valid(mirror)) => Some(*mirror),
        _ => None,
    });
    // Those of an earlier, larger store on the device come last.
    let newer = |best: Superblock, next: Superblock| {
        if next.store_id == best.store_id && next.sequence > best.sequence { next } else { best }
    };
    if let Some(mirror) = mirrors.reduce(newer) {
        return Ok(Some((mirror, Origin::Mirror)));
    }

    let (mut salts, mut groups, mut frames) = (Salts::default(), Vec::new(), Vec::new());
    for start in (0..queue.geometry().size).step_by(WINDOW as usize) {
        for (address, trace) in traces::in_window(queue, Address(start))? {
            let of = match trace {
                Trace::Mirror(found) => match found.unlock(key) {
                    Ok(Found::Valid(mirror))
                        if salts.agreed.is_none_or(|salt| agree(salt, Salt(mirror.salt))) =>
                    {
                        return Ok(Some((*mirror, Origin::Mirror)));
                    }
                    Err(refusal) if salts.first.is_none() => return Err(refusal.into()),
                    _ => continue,
                },
                Trace::Group(group)
                    if address >= WAL_START
                        && salts.agreed.is_none_or(|salt| salt == group.salt) =>
                {
                    groups.push((address, group));
                    group.salt
                }
                Trace::Frame(of)
                    if salts.agreed.is_none_or(|salt| {
                        salt == of && frames.last().is_none_or(|&(_, last)| last != of)
                    }) =>
                {
                    frames.push((address, of));
                    of
                }
                _ => continue,
            };
            salts.add(of);
        }
    }
    let Some(salt) = salts.agreed.or(salts.first) else { return Ok(None) };
    groups.retain(|(_, group)| group.salt == salt);
    let first_frame = frames.iter().find(|(_, of)| *of == salt).map(|(address, _)| *address);
    piece_together(queue, salt, &groups, first_frame).map(|found| Some((found, Origin::Traces)))
}

/// The salts of the traces so far. The first traces are the likeliest to be of the last store on the
/// device, but it takes two to agree, since a damaged header gives a wrong salt.
#[derive(Default)]
struct Salts {
    first: Option<Salt>,
    agreed: Option<Salt>,
    seen: HashSet<u64>,
}

impl Salts {
    fn add(&mut self, salt: Salt) {
        self.first.get_or_insert(salt);
        self.agreed = self.agreed.or_else(|| (!self.seen.insert(salt.0)).then_some(salt));
    }
}

fn agree(one: Salt, other: Salt) -> bool {
    one.checksum(Address(0), 0, &[]) == other.checksum(Address(0), 0, &[])
}

type Groups = [(Address, barelog_wal::Trace)];

fn piece_together(
    queue: &mut Queue,
    salt: Salt,
    groups: &Groups,
    first_frame: Option<Address>,
) -> Result<Superblock> {
    let block_size = block_size_for(queue.geometry()).min(LARGEST_BLOCK);
    let block = u64::from(block_size);
    let mut superblock = Superblock {
        salt: salt.0,
        features: Features::default(),
        key: None,
        store_id: 0,
        block_size,
        wal_size: SMALLEST_WAL,
        max_size: None,
        size: (queue.geometry().size / block * block).max(WAL_START.0 + SMALLEST_WAL),
        sequence: 0,
        open: OpenId(0),
        wal: Mark::default(),
        closed: false,
        next_partition: PartitionId(0),
        catalog: None,
        over_invalid: false,
        handover: None,
        growing_wal: None,
    };
    superblock.wal_size = wal_size(&superblock, groups, first_frame);
    superblock.size = superblock.size.max(WAL_START.0 + superblock.wal_size);

    // The WAL that counts is the last lap of the open that wrote the newest group.
    let traces = || groups.iter().map(|(_, group)| group);
    if let Some(newest) = traces().max_by_key(|group| group.start.position) {
        let end = newest.start.position + superblock.ring().extent_of(newest.entry_bytes).0;
        let in_lap = traces().filter(|group| {
            group.open == newest.open && group.start.position + superblock.wal_size >= end
        });
        let first = in_lap.min_by_key(|group| group.start.position).unwrap_or(newest);
        (superblock.open, superblock.wal) = (newest.open, first.start);
    }
    superblock.catalog = newest_catalog(queue, &superblock)?;
    Ok(superblock)
}

/// The least size of a ring that holds all the groups, each at its position.
fn wal_size(superblock: &Superblock, groups: &Groups, first_frame: Option<Address>) -> u64 {
    let (ring, block) = (superblock.ring(), u64::from(superblock.block_size));
    let ends = groups
        .iter()
        .map(|(address, group)| *address - WAL_START + ring.extent_of(group.entry_bytes).0);
    let least = ends.fold(SMALLEST_WAL, u64::max);
    let most = first_frame.map_or(superblock.size, |address| address.0).saturating_sub(WAL_START.0);
    let fits = |size: &u64| {
        groups.iter().all(|(address, group)| group.start.position % size == *address - WAL_START)
    };
    // Groups behind a frame are in parts that a growing WAL took from the area.
    (least..=most)
        .step_by(block as usize)
        .find(fits)
        .unwrap_or(least.min(most / block * block).max(SMALLEST_WAL))
}
