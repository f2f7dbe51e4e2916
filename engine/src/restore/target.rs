//! Where a restore builds its store, and what an open finds there until that is complete.
//!
//! The new store's superblock is withheld while it is filled, and writing it is the one step from
//! the old state to the new. A file is built aside, and renamed after that. On a device, an old
//! store stays intact if the new one fits in its free space; otherwise it gives way to a mark.

use std::os::unix::fs::MetadataExt;

use barelog_nvme::{Action, NewFile, OpenError, Queue};
use barelog_segments::Usage;

use crate::checkpoint::Superblocks;
use crate::format::superblock::{LARGEST_BLOCK, Superblock, default_wal};
use crate::open::{Contents, Copies, lay_out, open_from, open_surveyed, plan, survey};
use crate::polled::Core;
use crate::{Device, Error, Options, Recovery, Result};

/// What the new store is sized after.
pub(crate) struct Original {
    pub(crate) wal_size: u64,
    pub(crate) max_size: Option<u64>,
    /// Its contents need at least this many bytes beyond the WAL.
    pub(crate) least_space: u64,
}

/// Puts the contents into an empty store.
type Fill<'a> = dyn FnMut(&mut Core) -> Result<()> + 'a;

/// Has `fill` make the store that `target` then holds.
pub(super) fn build(
    target: Device,
    options: &Options,
    original: &Original,
    fill: &mut Fill,
) -> Result<()> {
    let Some(path) = target.file() else {
        return build_in_place(target.open(options)?, options, original, fill);
    };
    let identity = || path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let examined = identity();
    let mut locked = examined.map(|_| target.open(options)).transpose()?;
    locked.iter_mut().try_for_each(|old| examine(old, options).map(drop))?;
    let (queue, file) = NewFile::beside(&path, &options.device)?;
    let superblock = plan_for(original, &queue, options)?;
    make(queue, superblock, (Copies::Wipe, &Usage::default()), options, fill)?;
    // The name may be another file's by now, which is not ours to destroy.
    Ok(if locked.is_some() && identity() == examined { file.replace() } else { file.link() }?)
}

fn build_in_place(
    mut queue: Queue,
    options: &Options,
    original: &Original,
    fill: &mut Fill,
) -> Result<()> {
    let contents = examine(&mut queue, options)?;
    let superblock = plan_for(original, &queue, options)?;
    if matches!(contents, Contents::Store(_))
        && let Some((old, used)) = close_old_store(&queue, options)?
    {
        // A device that grows may be larger already than a new store would begin.
        let size = if queue.geometry().growable { old.size } else { 0 }.max(superblock.size);
        let beside = Superblock { sequence: old.sequence, size, ..superblock.clone() };
        let taken: u64 = used.extents().map(|extent| extent.length).sum();
        if old.block_size == beside.block_size
            && beside.max_size.is_none_or(|most| size <= most)
            && used.beyond(&Usage::from_iter([beside.area()])).next().is_none()
            && (queue.geometry().growable || taken + original.least_space <= beside.area().length)
        {
            match make(queue.add_queue()?, beside, (Copies::Keep, &used), options, fill) {
                Err(Error::Full) => {}
                outcome => return outcome,
            }
        }
        tracing::warn!("the old store and the new do not fit side by side, so the old one goes");
    }
    make(queue, superblock, (Copies::Mark, &Usage::default()), options, fill)
}

/// What the target holds, if that may be destroyed.
fn examine(queue: &mut Queue, options: &Options) -> Result<Contents> {
    match survey(queue) {
        // Writing a sector that cannot be read often mends it.
        Err(error) if options.overwrite && is_beyond_use(&error) => Ok(Contents::Other),
        Ok(found @ (Contents::Blank | Contents::UnfinishedRestore)) => Ok(found),
        Ok(found) if !options.overwrite => Err(found.refusal()),
        found => found,
    }
}

/// The new store's superblock. Its WAL is like the original's, unless that does not suit.
fn plan_for(original: &Original, queue: &Queue, options: &Options) -> Result<Superblock> {
    let geometry = queue.geometry();
    let most = options.max_size.or((!geometry.growable).then_some(geometry.size));
    let suits =
        |wal_size: &u64| most.is_none_or(|most| *wal_size <= most / 4) || most == original.max_size;
    // The default is rounded down to blocks.
    let was_chosen =
        |size: &u64| size.abs_diff(default_wal(original.max_size)) >= LARGEST_BLOCK.into();
    let wal_size = options.wal_size.or(Some(original.wal_size).filter(suits).filter(was_chosen));
    let superblock = plan(geometry, &Options { wal_size, ..options.clone() })?;
    let least = superblock.area().start.0 + original.least_space;
    match most {
        Some(most) if most < least => Err(Error::Unsuitable(format!(
            "the backup needs a store of more than {least} bytes, and this one may have {most}; \
             choose a larger size or device, or a smaller WAL"
        ))),
        _ => Ok(superblock),
    }
}

/// Recovers and closes the store on a device, so that it needs its WAL no more. Returns its
/// superblock and all that it uses, or `None` if there is no store left to keep.
fn close_old_store(queue: &Queue, options: &Options) -> Result<Option<(Superblock, Usage)>> {
    // The restore has claimed the device already, through `queue`.
    let opened = queue.add_queue().map_err(Error::from).and_then(|mut queue| {
        let contents = survey(&mut queue)?;
        Core::new(open_surveyed(queue, contents, options)?)
    });
    let closed = opened.and_then(|mut core| {
        core.finish()?;
        let current = core.current_checkpoint();
        let used = current.usage.extents().chain(current.chain.extents()).collect();
        Ok((current.superblocks.current().clone(), used))
    });
    match closed {
        Err(error) if is_beyond_use(&error) => {
            tracing::warn!(%error, "the old store cannot be kept until the new one is complete");
            Ok(None)
        }
        closed => closed.map(Some),
    }
}

fn is_beyond_use(error: &Error) -> bool {
    match error {
        Error::CheckpointFailed(cause) => is_beyond_use(cause),
        // A drive with one queue pair.
        Error::Open(why) => matches!(**why, OpenError::Unsupported { .. }),
        Error::Io(cause) => cause.action == Action::Read && !cause.status.is_device_wide(),
        Error::Damaged(_)
        | Error::Key(_)
        | Error::NewerFormat { .. }
        | Error::ReadOnlyFormat { .. }
        | Error::CutShort { .. }
        | Error::Full => true,
        _ => false,
    }
}

/// Makes and fills a store that leaves the bytes of `kept` alone, and only then publishes it.
fn make(
    mut queue: Queue,
    superblock: Superblock,
    (copies, kept): (Copies, &Usage),
    options: &Options,
    fill: &mut Fill,
) -> Result<()> {
    lay_out(&mut queue, &superblock, copies)?;
    let superblocks = Superblocks::withheld(superblock);
    let mut opened = open_from(queue, superblocks, Recovery::default(), options)?;
    // No catalog lists them, so the next open finds them free.
    // A mirror may take their place, since it is written only when the old store has gone.
    let mirrors = opened.storage.mirrors.blocks().collect();
    let claimed = kept.beyond(&mirrors).all(|extent| opened.storage.space.claim(extent));
    assert!(claimed, "what is kept lies in the new store's area, which is empty");
    let mut core = Core::new(opened)?;
    fill(&mut core)?;
    core.finish()?;
    core.reveal()
}
