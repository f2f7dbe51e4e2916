//! Opens a store: reads its checkpoint, replays its WAL, and makes what was found durable.

use std::task::Poll;
use std::time::Duration;

use barelog_nvme::{Pool, Priority, Proof, Queue};
use barelog_segments::{Body, Generation, Place, Span};
use barelog_wal::{Handover, OpenId, Replay};
use rustc_hash::FxHashSet;

use super::replay::{Replayed, read_wal, replay_error, replay_wal};
use super::{Contents, Opened, Resume, load, notes, survey};
use crate::checkpoint::{Checkpoints, Current, Superblocks};
use crate::error::system;
use crate::format::features::Features;
use crate::format::superblock::Superblock;
use crate::partition::{Held, Partitions};

use crate::random::Random;
use crate::read::Reads;
use crate::storage::{Storage, read_now};
use crate::write::Writes;
use crate::{Damage, Error, Options, Part, Recovery, Result};

/// With less than this part of the WAL confirmed, a checkpoint is about as quick as a handover.
const LEAST_SHARE_TO_KEEP: u64 = 16;

fn how_to_resume(options: &Options, current: &Current, replayed: &Replayed) -> Resume {
    let found = current.superblocks.current();
    match (options.device.read_only, current.needs_snapshot, found.closed) {
        (true, ..) => Resume::ReadOnly,
        (false, false, true) => Resume::AsClosed,
        (false, false, false) if suits_handover(replayed, found) => Resume::ByHandover,
        (false, ..) => Resume::ByCheckpoint,
    }
}

/// Whether the groups can stay in the WAL, and that saves time. A superblock has room for one
/// handover, and the copy of a group cannot refer to the copy of a body.
fn suits_handover(replayed: &Replayed, superblock: &Superblock) -> bool {
    let (start, wal_size) = (superblock.wal, superblock.ring().length());
    let confirmed_end =
        replayed.unconfirmed_groups.first().map_or(replayed.end, |group| group.start);
    let (kept, copied) =
        (confirmed_end.position - start.position, replayed.end.position - confirmed_end.position);
    superblock.handover.is_none()
        && replayed.unconfirmed.is_empty()
        && kept >= wal_size / LEAST_SHARE_TO_KEEP
        && kept + 2 * copied <= wal_size
}

/// Opens a store under the lock of its queue.
pub(crate) fn open_locked(mut queue: Queue, options: &Options) -> Result<Opened> {
    let contents = survey(&mut queue)?;
    open_surveyed(queue, contents, options)
}

pub(crate) fn open_surveyed(queue: Queue, contents: Contents, options: &Options) -> Result<Opened> {
    let mut recovery = Recovery::default();
    let superblocks = load::superblocks(contents, &queue, options, &mut recovery.damaged_copies)?;
    load::check_size(superblocks.current(), &queue)?;
    open_from(queue, superblocks, recovery, options)
}

/// Opens the store that this superblock describes, whatever the copies on the device say.
pub(crate) fn open_from(
    queue: Queue,
    superblocks: Superblocks,
    recovery: Recovery,
    options: &Options,
) -> Result<Opened> {
    open_with_wal(queue, (superblocks, None), recovery, options)
}

/// The same, for a caller who may have read the WAL already.
pub(crate) fn open_with_wal(
    queue: Queue,
    (mut superblocks, wal): (Superblocks, Option<Replay>),
    mut recovery: Recovery,
    options: &Options,
) -> Result<Opened> {
    let (mut random, allotment) = (Random::new(options.seed), options.allotment());
    if options.upgrade && !options.device.read_only {
        superblocks.edit(|superblock| superblock.features.0 |= Features::ALL.0);
    }
    let found = superblocks.current().clone();
    let features = found.features.unknown();
    if features != 0 && !options.device.read_only {
        return Err(Error::ReadOnlyFormat { device: queue.name().into(), features });
    }
    let mut storage = Storage::new(queue, &found, Generation(random.u64()? as u32), options);
    let (mut current, mut partitions) =
        load::checkpoint(&mut storage, superblocks, &mut recovery.damaged_copies)?;

    recovery.clean = found.closed;
    let mut pool = storage.queue.pool(allotment.writes);
    let wal = wal.map_or_else(|| read_wal(&found, &mut storage.queue, &mut pool), Ok)?;
    let mut replayed =
        replay_wal((&found, wal), &mut storage, &mut partitions, &mut pool, &mut recovery)?;

    storage.mirrors.claim(&mut storage.space);

    let (open, resume) = (OpenId(random.u64()?), how_to_resume(options, &current, &replayed));
    let writable = resume != Resume::ReadOnly;
    let mut background = storage.queue.pool(allotment.background);
    let mut proofs = Vec::new();
    if writable {
        // What was read may be in a cache only, with an older superblock on the medium that
        // reaches space which now looks free. So nothing else is written before both copies are.
        let next = Superblock {
            open: if found.closed { open } else { found.open },
            closed: false,
            ..found.clone()
        };
        current.superblocks.republish(
            next,
            storage.mirrors.addresses(),
            &mut storage.queue,
            &mut background,
        )?;
        proofs.extend(copy_bodies(
            &replayed.unconfirmed,
            &mut storage,
            &mut partitions,
            &mut pool,
        )?);
    }

    if resume == Resume::ByHandover {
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
        current.superblocks.publish_now(
            next,
            storage.mirrors.addresses(),
            &mut storage.queue,
            &mut background,
        )?;
        replayed.end = end;
    }

    let mut writes =
        Writes::new(&storage, &found, (open, replayed.end), pool, (current.chain.space(), proofs));
    let mut checkpoints = Checkpoints::new(current, open, background, replayed.attested);
    if writable {
        // Otherwise a growth of the WAL could take the space that their checkpoint needs.
        writes.inherit(&partitions, &storage.format);
    }
    if resume == Resume::ByHandover {
        // Nobody waits for this checkpoint. It lets the next crash have a handover too.
        checkpoints.urge()?;
    }
    let reads = Reads::new(&storage.queue, allotment);
    let mut notes = storage.queue.notes().to_vec();
    notes.extend(notes::ignored_sizes(&found, options));
    notes.extend(replayed.unreadable.extents().map(notes::unreadable_wal));
    notes.extend(notes::times_ahead(&partitions, &storage));
    Ok(Opened { storage, partitions, writes, checkpoints, reads, open, recovery, notes, resume })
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
