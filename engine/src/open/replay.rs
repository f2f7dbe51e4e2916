//! Brings what a crash left in the WAL into memory. It writes nothing.

use std::mem;

use barelog_nvme::{Address, Extent, Pool, Queue};
use barelog_segments::{Body, Frames, Generation, PartitionId, Place, RecordBatch, Span, Usage};
use barelog_wal::{Group, Mark, Replay, ReplayError, Ring, replay};
use rustc_hash::FxHashSet;

use crate::change::Change;
use crate::error::Malformed;
use crate::error::system;
use crate::format::encode;
use crate::format::entry::{Append, Entry, entries};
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

/// Reads the WAL of a store that nobody is writing.
pub(crate) fn read_wal(
    superblock: &Superblock,
    queue: &mut Queue,
    pool: &mut Pool,
) -> Result<Replay> {
    let Superblock { closed, open, wal: start, ref handover, .. } = *superblock;
    if closed {
        return Ok(Replay::default());
    }
    let ring = superblock.ring();
    replay(queue, pool, &ring, open, start, handover.as_ref())
        .map_err(|error| replay_error(&ring, error))
}

/// Applies the groups that count to `partitions`, and claims their bodies' space.
pub(super) fn replay_wal(
    (superblock, found): (&Superblock, Replay),
    storage: &mut Storage,
    partitions: &mut Partitions,
    pool: &mut Pool,
    recovery: &mut Recovery,
) -> Result<Replayed> {
    let (mut replayed, ring) =
        (Replayed { end: superblock.wal, ..Replayed::default() }, superblock.ring());
    replayed.unreadable = found.unreadable.into_iter().collect();
    let intact = found.groups.len() as u64;
    for mut group in found.groups {
        let (address, confirmed) =
            (ring.address(group.start.position), group.start.sequence < found.watermark);
        let damage = || damage_at(&ring, address);
        let references = references(&group, storage.format.block()).map_err(|_| damage())?;
        let (mut spans, mut unpacked) = (Vec::new(), None);
        if !confirmed && !references.is_empty() {
            let Some(entries) = check_and_unpack(&group.entries, storage)? else { break };
            let mut buffer = pool.take_past_limit(entries.len()).map_err(system)?;
            buffer.copy_from_slice(&entries);
            unpacked = Some(buffer.freeze());
        }
        for (partition, span, is_packed) in references {
            claim(&span.place, storage)?;
            if confirmed {
                replayed.attested.push(span.place);
            } else {
                replayed.unconfirmed.insert(span.generation);
                spans.extend(is_packed.then_some((partition, span)));
            }
        }
        group.entries = unpacked.unwrap_or(group.entries);
        partitions.apply(&group, drop).map_err(|_| damage())?;
        // No batch holds these, so the first checkpoint after the open releases them.
        for (partition, span) in spans {
            let layer = partitions.get_mut(partition).and_then(|partition| partition.live.as_mut());
            layer.ok_or_else(damage)?.bodies.push(span);
        }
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

/// The spans that a group refers to, each with its partition and whether it is in a pack.
fn references(group: &Group, block: u64) -> Result<Vec<(PartitionId, Span, bool)>, Malformed> {
    let mut found = Vec::new();
    for entry in entries(&group.entries) {
        let (Entry { partition, change }, _) = entry?;
        if let Some(span) = change.span() {
            let is_packed = matches!(change, Change::Packed { .. });
            Malformed::unless(is_packed || span.place.is_whole_blocks(block))?;
            found.push((partition, span.clone(), is_packed));
        }
    }
    Ok(found)
}

fn damage_at(ring: &Ring, address: Address) -> Error {
    Damage::new(Part::Wal, Extent::new(address, u64::from(ring.block_size))).into()
}

pub(crate) fn replay_error(ring: &Ring, error: ReplayError) -> Error {
    match error {
        ReplayError::Corrupt { address, .. } => damage_at(ring, address),
        ReplayError::Io(error) => Error::Io(error),
        ReplayError::Memory(error) => system(error),
    }
}

fn end_of(place: &Place) -> Address {
    place.extents().iter().map(|extent| extent.end()).max().unwrap_or_default()
}

/// Checks the spans that a group above the watermark refers to, and returns `None` if one did not
/// land. Otherwise returns its entries with the packed records back among them, so that the
/// recovery's checkpoint writes those anew.
fn check_and_unpack(bytes: &[u8], storage: &mut Storage) -> Result<Option<Vec<u8>>> {
    let (mut unpacked, mut start) = (Vec::new(), 0);
    for (Entry { partition, change }, records) in entries(bytes).flatten() {
        let entry = &bytes[mem::replace(&mut start, records.end)..records.end];
        let Some(batch @ RecordBatch { records: Some(span), .. }) = change.added() else {
            unpacked.extend_from_slice(entry);
            continue;
        };
        if end_of(&span.place).0 > storage.queue.geometry().size {
            return Ok(None);
        }
        let (read, format) = (storage.read(&span.place)?.map_err(Error::Io)?, storage.format);
        if let Change::Body { checksum, .. } = change {
            if !Body::is_intact(&format, partition, batch.with(span), checksum, &read) {
                return Ok(None);
            }
            unpacked.extend_from_slice(entry);
            continue;
        }
        let frames =
            Frames::new(format.salt, partition, span.clone(), batch.first_offset..batch.end());
        let Some(batches) = frames.all_intact(&read) else { return Ok(None) };
        for batch in batches {
            encode(
                &mut unpacked,
                &Entry::from(Append::of(partition, &batch.with(&*batch.records))),
            );
            unpacked.extend_from_slice(&batch.records);
        }
    }
    Ok(Some(unpacked))
}

/// Marks a body or a packed span as used. It may lie where the file grew after the checkpoint.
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
