//! Brings what a crash left in the WAL into memory. It writes nothing.

use barelog_nvme::{Address, Extent, Pool};
use barelog_segments::{Body, Generation, PartitionId, Place, RecordBatch, Span, Usage};
use barelog_wal::{Group, Mark, ReplayError, Ring, replay};
use rustc_hash::FxHashSet;

use crate::change::Change;
use crate::error::Malformed;
use crate::error::system;
use crate::format::entry::entries;
use crate::format::superblock::Superblock;
use crate::partition::Partitions;
use crate::storage::Storage;
use crate::{Damage, Error, Part, Recovery, Result, TornTail};

/// What the WAL adds to the checkpoint.
#[derive(Default)]
pub(super) struct Replayed {
    pub(super) end: Mark,
    /// Bodies below the watermark.
    pub(super) attested: Vec<Place>,
    /// Bodies above it, which read back but may be in a cache only.
    pub(super) unconfirmed: FxHashSet<Generation>,
    /// The groups above it.
    pub(super) unconfirmed_groups: Vec<Group>,
    /// Blocks of the WAL that cannot be read, and hold nothing.
    pub(super) unreadable: Usage,
}

/// Applies the groups that count to `partitions`, and claims their bodies' space.
pub(super) fn replay_wal(
    superblock: &Superblock,
    storage: &mut Storage,
    partitions: &mut Partitions,
    pool: &mut Pool,
    recovery: &mut Recovery,
) -> Result<Replayed> {
    let mut replayed = Replayed { end: superblock.wal, ..Replayed::default() };
    if superblock.closed {
        return Ok(replayed);
    }
    let ring = superblock.ring();
    let Superblock { open, wal: start, ref handover, .. } = *superblock;
    let found = replay(&mut storage.queue, pool, &ring, open, start, handover.as_ref())
        .map_err(|error| replay_error(&ring, error))?;

    replayed.unreadable = found.unreadable.into_iter().collect();
    let intact = found.groups.len() as u64;
    for group in found.groups {
        let damage = || damage_at(&ring, ring.address(group.start.position));
        let confirmed = group.start.sequence < found.watermark;
        let bodies: Vec<_> = bodies(&group).collect::<Result<_, _>>().map_err(|_| damage())?;
        let block = storage.format.block();
        if !bodies.iter().all(|(_, batch, _)| batch.records.place.is_whole_blocks(block)) {
            return Err(damage());
        }
        if !confirmed && !all_intact(&bodies, storage)? {
            break;
        }
        for (_, RecordBatch { records: span, .. }, _) in bodies {
            claim(&span.place, storage)?;
            if confirmed {
                replayed.attested.push(span.place);
            } else {
                replayed.unconfirmed.insert(span.generation);
            }
        }
        partitions.apply(&group, drop).map_err(|_| damage())?;
        replayed.end = group.end;
        recovery.groups += 1;
        recovery.unconfirmed_groups += u64::from(!confirmed && !group.entries.is_empty());
        replayed.unconfirmed_groups.extend((!confirmed).then_some(group));
    }
    partitions.catch_heads_up();
    recovery.unconfirmed_bodies = replayed.unconfirmed.len() as u64;
    let (address, unused) = (ring.address(replayed.end.position).0, intact - recovery.groups);
    let groups = found.torn_groups + unused;
    recovery.torn_tail =
        (groups > 0).then_some(TornTail { address, groups, lacks_body: unused > 0 });
    if let Some(tail) = recovery.torn_tail {
        tracing::warn!(%tail, "the WAL is cut");
    }
    Ok(replayed)
}

/// The bodies that a group refers to, with their checksums.
fn bodies(
    group: &Group,
) -> impl Iterator<Item = Result<(PartitionId, RecordBatch<Span>, u32), Malformed>> {
    entries(&group.entries).filter_map(|found| match found {
        Err(malformed) => Some(Err(malformed)),
        Ok((entry, _)) => match entry.change {
            Change::Body { span, count, checksum } => {
                let Span { first_offset, timestamp, .. } = span;
                Some(Ok((
                    entry.partition,
                    RecordBatch { first_offset, timestamp, count, records: span },
                    checksum,
                )))
            }
            _ => None,
        },
    })
}

fn damage_at(ring: &Ring, address: Address) -> Error {
    Damage::new(Part::Wal, Extent::new(address, u64::from(ring.block_size))).into()
}

pub(super) fn replay_error(ring: &Ring, error: ReplayError) -> Error {
    match error {
        ReplayError::Corrupt { address, .. } => damage_at(ring, address),
        ReplayError::Io(error) => Error::Io(error),
        ReplayError::Memory(error) => system(error),
    }
}

fn end_of(place: &Place) -> Address {
    place.extents().iter().map(|extent| extent.end()).max().unwrap_or_default()
}

fn all_intact(
    bodies: &[(PartitionId, RecordBatch<Span>, u32)],
    storage: &mut Storage,
) -> Result<bool> {
    for (partition, batch, checksum) in bodies {
        if end_of(&batch.records.place).0 > storage.queue.geometry().size {
            return Ok(false);
        }
        let bytes = storage.read(&batch.records.place)?.map_err(Error::Io)?;
        if !Body::is_intact(
            &storage.format,
            *partition,
            batch.with(&batch.records),
            *checksum,
            &bytes,
        ) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Marks a body as used. It may lie where the file grew after the checkpoint.
fn claim(place: &Place, storage: &mut Storage) -> Result<()> {
    let (end, found) =
        (end_of(place).0.next_multiple_of(storage.format.block()), storage.queue.geometry().size);
    if end > found {
        return Err(Error::CutShort { device: storage.queue.name().into(), expected: end, found });
    }
    storage.space.extend_to(Address(end));
    match place.extents().iter().find(|&&extent| !storage.space.claim(extent)) {
        Some(&taken) => Err(Damage::new(Part::Space, taken).into()),
        None => Ok(()),
    }
}
