//! Opens a store: reads its checkpoint, replays its WAL, and makes what was found durable.

use std::task::Poll;
use std::time::Duration;

use barelog_nvme::{Address, Extent, Pool, Priority, Proof, Queue};
use barelog_segments::{Batch, Body, Generation, PartitionId, Place, Span};
use barelog_wal::{Group, Handover, Mark, OpenId, ReplayError, Ring, replay};
use rustc_hash::FxHashSet;

use super::{Contents, Device, load};
use crate::checkpoint::{Checkpoints, Superblocks};
use crate::error::system;
use crate::format::entry::{Change, Malformed, entries};
use crate::format::superblock::Superblock;
use crate::partition::{Held, Partitions};
use crate::polled::Core;
use crate::random::Random;
use crate::read::Reads;
use crate::storage::{Storage, read_now};
use crate::write::Writes;
use crate::{Damage, Error, Options, Part, Recovery, Result, TornTail};

/// With less than this part of the WAL confirmed, a checkpoint is about as quick as a handover.
const LEAST_SHARE_TO_KEEP: u64 = 16;

/// What the WAL adds to the checkpoint.
#[derive(Default)]
struct Replayed {
    end: Mark,
    /// Bodies below the watermark.
    attested: Vec<Place>,
    /// Bodies above it, which read back but may be in a cache only.
    unconfirmed: FxHashSet<Generation>,
    /// The groups above it.
    unconfirmed_groups: Vec<Group>,
}

impl Replayed {
    /// Whether the groups can stay in the WAL, and that saves time. A superblock has room for one
    /// handover, and the copy of a group cannot refer to the copy of a body.
    fn suits_handover(&self, superblock: &Superblock) -> bool {
        let Superblock { wal: start, wal_size, .. } = *superblock;
        let confirmed_end = self.unconfirmed_groups.first().map_or(self.end, |group| group.start);
        let (kept, copied) =
            (confirmed_end.position - start.position, self.end.position - confirmed_end.position);
        superblock.handover.is_none()
            && self.unconfirmed.is_empty()
            && kept >= wal_size / LEAST_SHARE_TO_KEEP
            && kept + 2 * copied <= wal_size
    }
}

pub(crate) fn open(device: Device, options: &Options) -> Result<Core> {
    let mut queue = device.open(options)?;
    let contents = load::survey(&mut queue)?;
    open_surveyed(queue, contents, options)
}

pub(super) fn open_surveyed(queue: Queue, contents: Contents, options: &Options) -> Result<Core> {
    let mut recovery = Recovery::default();
    let superblocks = load::superblocks(contents, &queue, &mut recovery.damaged_copies)?;
    load::check_size(superblocks.current(), &queue)?;
    open_from(queue, superblocks, recovery, options)
}

/// Opens the store that this superblock describes, whatever the copies on the device say.
pub(crate) fn open_from(
    queue: Queue,
    superblocks: Superblocks,
    mut recovery: Recovery,
    options: &Options,
) -> Result<Core> {
    let (mut random, shares) = (Random::new(options), options.shares());
    let found = superblocks.current().clone();
    if found.read_only_features != 0 && !options.device.read_only {
        return Err(Error::ReadOnlyFormat { features: found.read_only_features });
    }
    let mut storage = Storage::new(queue, &found, Generation(random.u64()? as u32), options);
    let (mut current, mut partitions) =
        load::checkpoint(&mut storage, superblocks, &mut recovery.damaged_copies)?;

    recovery.clean = found.closed;
    let mut pool = storage.queue.pool(shares.writes);
    let mut replayed = match found.closed {
        true => Replayed { end: found.wal, ..Replayed::default() },
        false => replay_wal(&found, &mut storage, &mut partitions, &mut pool, &mut recovery)?,
    };

    let (open, writable) = (OpenId(random.u64()?), !options.device.read_only);
    let mut background = storage.queue.pool(shares.background);
    let mut proofs = Vec::new();
    let hands_over = writable && !current.needs_snapshot && replayed.suits_handover(&found);
    if writable {
        // What was read may be in a cache only, with an older superblock on the medium that
        // reaches space which now looks free. So nothing else is written before both copies are.
        let next = Superblock {
            open: if found.closed { open } else { found.open },
            closed: false,
            ..found.clone()
        };
        current.superblocks.publish_now(next, &mut storage.queue, &mut background)?;
        proofs.extend(copy_bodies(
            &replayed.unconfirmed,
            &mut storage,
            &mut partitions,
            &mut pool,
        )?);
    }

    if hands_over {
        let (ring, groups) = (found.ring(), &replayed.unconfirmed_groups);
        let (handover, end) = Handover::make(
            &mut storage.queue,
            &mut pool,
            &ring,
            (found.open, open),
            groups,
            replayed.end,
        )
        .map_err(|error| replay_error(&ring, error))?;
        // From here on only this open's groups follow the confirmed ones, so what was cut stays cut.
        let next = Superblock { open, handover: Some(handover), ..found.clone() };
        current.superblocks.publish_now(next, &mut storage.queue, &mut background)?;
        replayed.end = end;
    }

    let mut writes = Writes::new(&storage, &found, (open, replayed.end), pool, options);
    writes.budget.catalog_space = current.chain.space();
    writes.proofs = proofs;
    let needs_checkpoint = writable && (!found.closed || current.needs_snapshot);
    let mut checkpoints = Checkpoints::new(current, open, background);
    checkpoints.attested = replayed.attested;
    let reads = Reads::new(&storage.queue, shares);
    let mut core =
        Core::assemble(storage, partitions, writes, checkpoints, reads, recovery, (open, writable));
    if hands_over {
        core.writes.budget.inherit(&core.partitions, &core.storage.format);
        // Nobody waits for this checkpoint. It lets the next crash have a handover too.
        core.checkpoints.urge()?;
    } else if needs_checkpoint {
        // It moves the replayed records to fresh space, and makes the groups of this open the
        // only ones that count, so what was cut stays cut.
        core.finish_recovery()?;
    }
    Ok(core)
}

/// The bodies that a group refers to, with their checksums.
fn bodies(
    group: &Group,
) -> impl Iterator<Item = Result<(PartitionId, Batch<Span>, u32), Malformed>> {
    entries(&group.entries).filter_map(|found| match found {
        Err(malformed) => Some(Err(malformed)),
        Ok((entry, _)) => match entry.change {
            Change::Body { span, count, checksum } => {
                let Span { first_offset, timestamp, .. } = span;
                Some(Ok((
                    entry.partition,
                    Batch { first_offset, timestamp, count, records: span },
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

fn replay_error(ring: &Ring, error: ReplayError) -> Error {
    match error {
        ReplayError::Corrupt { address, .. } => damage_at(ring, address),
        ReplayError::Io(error) => Error::Io(error),
        ReplayError::Memory(error) => system(error),
    }
}

fn replay_wal(
    superblock: &Superblock,
    storage: &mut Storage,
    partitions: &mut Partitions,
    pool: &mut Pool,
    recovery: &mut Recovery,
) -> Result<Replayed> {
    let ring = superblock.ring();
    let Superblock { open, wal: start, ref handover, .. } = *superblock;
    let found = replay(&mut storage.queue, pool, &ring, open, start, handover.as_ref())
        .map_err(|error| replay_error(&ring, error))?;

    let mut replayed = Replayed { end: superblock.wal, ..Replayed::default() };
    let intact = found.groups.len() as u64;
    for group in found.groups {
        let damage = || damage_at(&ring, ring.address(group.start.position));
        let confirmed = group.start.sequence < found.watermark;
        let bodies: Vec<_> = bodies(&group).collect::<Result<_, _>>().map_err(|_| damage())?;
        if !confirmed && !all_intact(&bodies, storage)? {
            break;
        }
        for (_, Batch { records: span, .. }, _) in bodies {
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

fn end_of(place: &Place) -> Address {
    place.extents().iter().map(|extent| extent.end()).max().unwrap_or_default()
}

fn all_intact(bodies: &[(PartitionId, Batch<Span>, u32)], storage: &mut Storage) -> Result<bool> {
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
        return Err(Error::CutShort { expected: end, found });
    }
    storage.space.extend_to(Address(end));
    match place.extents().iter().find(|&&extent| !storage.space.claim(extent)) {
        Some(&taken) => Err(Damage::new(Part::Space, taken).into()),
        None => Ok(()),
    }
}

/// Writes the unconfirmed bodies that are still kept to fresh space. A failed flush can leave data
/// that reads back and will never reach the medium, and no later flush would tell.
fn copy_bodies(
    unconfirmed: &FxHashSet<Generation>,
    storage: &mut Storage,
    partitions: &mut Partitions,
    pool: &mut Pool,
) -> Result<Option<Proof>> {
    if unconfirmed.is_empty() {
        return Ok(None);
    }
    let barrier = storage.queue.barrier(Priority::Normal);
    for id in partitions.ids() {
        let Some(layer) = &mut partitions[id].live else { continue };
        for held in layer.batches.iter().map(|batch| batch.records) {
            let Held::Body(index) = held else { continue };
            let old = layer.bodies[index as usize].clone();
            if !unconfirmed.contains(&old.generation) {
                continue;
            }
            let buffer = pool.take_past_limit(old.place.length()).map_err(system)?;
            let buffer = read_now(&mut storage.queue, old.place.extents().into(), buffer)
                .map_err(Error::Io)?;
            let place = allocate(storage, buffer.len())?;
            let new = Span { place, generation: storage.generation.advance(), ..old.clone() };
            let write = Body::write_again(buffer, &storage.format, &old, &new);
            let write = write.ok_or_else(|| Damage::new(Part::Records, old.place.extents()[0]))?;
            storage.queue.run(write.under(&barrier)).map_err(Error::Io)?;
            // No batch holds the old body now, so the checkpoint releases it.
            layer.bodies[index as usize] = new;
            layer.bodies.push(old);
        }
    }
    storage.queue.wait_for_proof(barrier).map(Some).map_err(Error::Io)
}

fn allocate(storage: &mut Storage, length: usize) -> Result<Place> {
    loop {
        if let Poll::Ready(secured) = storage.secure(length as u64) {
            return secured.and_then(|()| storage.space.allocate(length).ok_or(Error::Full));
        }
        if !storage.advance().map_err(Error::Io)? {
            storage.queue.wait(Duration::MAX);
            storage.queue.discard_completions();
        }
    }
}
