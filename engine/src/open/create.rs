//! Formats a device.

use barelog_nvme::{
    Address, Command, Extent, Extents, Geometry, NewFile, OpenError, Pool, Priority, Queue,
};
use barelog_segments::{PartitionId, Usage};
use barelog_wal::{Mark, OpenId};

use super::survey::{examined, read_superblock};
use super::{Contents, Opened, recover, survey};
use crate::checkpoint::Superblocks;
use crate::encryption::DataKey;
use crate::error::system;
use crate::format::features::Features;
use crate::format::superblock::{
    COPIES, GrowingWal, LARGEST_BLOCK, RESTORE_MARK, SMALLEST_AREA_BLOCKS, SMALLEST_BLOCK,
    SMALLEST_WAL, Superblock, WAL_START, default_wal,
};

use crate::random::Random;
use crate::{Device, Error, Options, Result};

const ZEROS: u64 = 1 << 20;

pub(crate) fn create(device: Device, options: &Options) -> Result<Opened> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    let (mut queue, file) = device.open_or_make(options)?;
    match survey(&mut queue)? {
        Contents::Blank => {}
        _ if options.overwrite => {}
        found => return Err(found.refusal()),
    }
    format_and_open(queue, file, options)
}

pub(crate) fn open_or_create(device: Device, options: &Options) -> Result<Opened> {
    let path = device.path().map(Device::from);
    let (mut queue, file) = device.open_or_make(options)?;
    match survey(&mut queue)? {
        Contents::Blank => {}
        contents => return recover::open_surveyed(queue, contents, options),
    }
    match (format_and_open(queue, file, options), path) {
        // Another process made the file first.
        (Err(Error::Open(error)), Some(path)) if matches!(*error, OpenError::Exists(_)) => {
            recover::open_locked(path.open(options)?, options)
        }
        (result, _) => result,
    }
}

fn format_and_open(mut queue: Queue, file: Option<NewFile>, options: &Options) -> Result<Opened> {
    let superblock = plan(queue.geometry(), options)?;
    lay_out(&mut queue, &superblock, Copies::Wipe)?;
    let mut pool = queue.pool(0);
    Superblocks::fresh(superblock.clone()).publish_now(superblock, &[], &mut queue, &mut pool)?;
    drop(pool);
    file.map(NewFile::link).transpose()?;
    let mut opened = recover::open_locked(queue, options)?;
    opened.storage.deallocate_all();
    Ok(opened)
}

/// What becomes of the superblock's places, until a new store's superblock is published.
#[derive(Clone, Copy)]
pub(crate) enum Copies {
    Wipe,
    /// They get the mark of an unfinished restore.
    Mark,
    /// They go on naming a closed store, which never reads its WAL.
    Keep,
}

/// Makes room for a new store, and writes its WAL through.
pub(crate) fn lay_out(queue: &mut Queue, superblock: &Superblock, copies: Copies) -> Result<()> {
    let mut pool = queue.pool(ZEROS as usize);
    if queue.geometry().growable {
        let barrier = queue.barrier(Priority::Normal);
        queue.submit(Command::grow(Extent::new(Address(0), superblock.size)).under(&barrier));
        queue.wait_for_proof(barrier).map_err(|error| match error.status.is_out_of_space() {
            true => Error::Unsuitable(format!(
                "there is no room for a new store of {} bytes ({}); free some space, or choose a smaller WAL",
                superblock.size, error.status
            )),
            false => Error::Io(error),
        })?;
    }
    // An old store's superblocks go first, so that a crash cannot leave them over a wiped WAL.
    match copies {
        Copies::Wipe => fill(queue, &mut pool, Extent::between(Address(0), WAL_START), &[])?,
        // One at a time, so that a torn write leaves either the old store or a mark.
        Copies::Mark => COPIES.into_iter().try_for_each(|copy| {
            fill(queue, &mut pool, Extent::new(copy, LARGEST_BLOCK.into()), RESTORE_MARK)
        })?,
        Copies::Keep => {}
    }
    // A durable write to an unwritten extent costs double.
    fill(queue, &mut pool, superblock.wal_head(), &[])
}

/// Durably writes zeros over all from `start` on in which a survey could find anything.
pub(crate) fn make_blank(queue: &mut Queue, start: Address) -> Result<()> {
    let mut pool = queue.pool(ZEROS as usize);
    let joined = Usage::from_iter(examined(queue.geometry()).filter(|extent| extent.end() > start));
    joined.extents().try_for_each(|extent| {
        fill(queue, &mut pool, Extent::between(extent.start.max(start), extent.end()), &[])
    })
}

/// Durably wipes what was a mirror of this encrypted store, since no change of the key would reach it.
pub(crate) fn wipe_stale_mirror(
    queue: &mut Queue,
    address: Address,
    store: &Superblock,
) -> Result<()> {
    let block = Extent::new(address, store.block_size.into());
    if store.key.is_none() || block.end().0 > queue.geometry().size {
        return Ok(());
    }
    match read_superblock(queue, address)?.unlock_like(store) {
        Some(_) => fill(queue, &mut queue.pool(ZEROS as usize), block, &[]),
        None => Ok(()),
    }
}

/// Durably writes zeros, with `head` at the start of each MiB.
fn fill(queue: &mut Queue, pool: &mut Pool, extent: Extent, head: &[u8]) -> Result<()> {
    let mut zeros = pool.take_past_limit(ZEROS as usize).map_err(system)?;
    zeros.fill(0);
    zeros[..head.len()].copy_from_slice(head);
    let (zeros, barrier) = (zeros.freeze(), queue.barrier(Priority::Normal));
    for start in (extent.start.0..extent.end().0).step_by(ZEROS as usize) {
        let part = Extent::new(Address(start), ZEROS.min(extent.end().0 - start));
        let bytes = zeros.slice(0..part.length as usize);
        queue.submit(Command::write_extents(Extents::from_buf([part]), bytes).under(&barrier));
    }
    let proof = queue.wait_for_proof(barrier);
    queue.discard_completions();
    proof.map(drop).map_err(Error::Io)
}

/// The block size of a new store on this device.
pub(crate) fn block_size_for(geometry: &Geometry) -> u32 {
    geometry.write_unit.max(geometry.sector_size).max(SMALLEST_BLOCK).next_power_of_two()
}

/// The superblock of a new store on this device.
pub(crate) fn plan(geometry: &Geometry, options: &Options) -> Result<Superblock> {
    let unsuitable = |text: String| Err(Error::Unsuitable(text));
    let block_size = block_size_for(geometry);
    if block_size > LARGEST_BLOCK {
        return unsuitable(format!(
            "the device writes in units of {block_size} bytes, and at most {LARGEST_BLOCK} are supported; \
             it is untouched; use another device"
        ));
    }
    let (block, device_size) =
        (u64::from(block_size), if geometry.growable { 1 << 61 } else { geometry.size });
    if !geometry.growable && options.max_size.is_some_and(|size| size > device_size) {
        return unsuitable(format!(
            "the device has only {device_size} bytes; choose a size within that"
        ));
    }
    let most = options.max_size.unwrap_or(device_size).min(device_size) / block * block;
    let wal_size = options.wal_size.unwrap_or(default_wal(Some(most)));
    if wal_size < SMALLEST_WAL {
        return unsuitable(format!(
            "a WAL of {wal_size} bytes is too small; it needs at least 1 MiB"
        ));
    }
    let limit = wal_size / block * block;
    // A file begins small, unless its owner has chosen the size.
    let grows = geometry.growable && options.wal_size.is_none() && limit > SMALLEST_WAL;
    let wal_size = if grows { SMALLEST_WAL } else { limit };
    let least = wal_size.saturating_add(WAL_START.0 + SMALLEST_AREA_BLOCKS * block);
    if most < least {
        return unsuitable(format!(
            "a store with a WAL of {wal_size} bytes needs at least {least} bytes, and this one may have {most}; \
             choose a larger size or a smaller WAL"
        ));
    }
    let mut random = Random::new(options.seed).fork();
    let key = options.key.as_ref().map(DataKey::generate).transpose()?;
    Ok(Superblock {
        salt: random.u64()?,
        features: Features(Features::ALL.0 | key.as_ref().map_or(0, |_| Features::ENCRYPTED.0)),
        key,
        store_id: random.u128()?,
        block_size,
        wal_size,
        max_size: options.max_size,
        size: if geometry.growable { least } else { most },
        sequence: 0,
        open: OpenId(random.u64()?),
        wal: Mark::default(),
        closed: true,
        next_partition: PartitionId(0),
        catalog: None,
        over_invalid: false,
        handover: None,
        growing_wal: grows.then(|| GrowingWal::smallest(limit, 0)),
    })
}
