//! Reads the current checkpoint: the superblock, then the catalog.

use barelog_nvme::{Address, Extent, Extents, Frozen, IoError, Pool, Queue};
use barelog_segments::{Blob, Choice, Format};

use crate::checkpoint::{Current, Superblocks};
use crate::error::system;
use crate::format::catalog::{self, Chain, PageHeader};
use crate::format::superblock::{
    COPIES, FORMAT_VERSION, Found, LARGEST_BLOCK, LENGTH, Superblock, WAL_START,
};
use crate::partition::Partitions;
use crate::storage::{Storage, read_now};
use crate::{Damage, Error, Part, Result};

/// How much of each end of a device must be zeros for it to count as blank.
const BLANK_ENDS: u64 = 1 << 20;

/// What a device holds.
pub(crate) enum Contents {
    Blank,
    /// At least one copy begins like a superblock.
    Store([Found; 2]),
    /// At least one copy is the mark of a restore, so the other may name what is gone.
    UnfinishedRestore,
    Other,
}

fn read(queue: &mut Queue, pool: &mut Pool, extent: Extent) -> Result<Frozen> {
    let buffer = pool.take_past_limit(extent.length as usize).map_err(system)?;
    read_now(queue, Extents::from_buf([extent]), buffer)
        .map(|read| read.freeze())
        .map_err(Error::Io)
}

pub(crate) fn survey(queue: &mut Queue) -> Result<Contents> {
    let (geometry, mut pool) = (*queue.geometry(), queue.pool(BLANK_ENDS as usize));
    if geometry.sector_size > LARGEST_BLOCK {
        let size = geometry.sector_size;
        return Err(Error::Unsuitable(format!(
            "the device's sectors have {size} bytes, and at most {LARGEST_BLOCK} are supported; \
             it is untouched; use a device with smaller sectors"
        )));
    }
    let length = u64::from(geometry.sector_size).max(LENGTH as u64);
    let [first, second] = COPIES.map(|address| match address.0 + length <= geometry.size {
        true => read(queue, &mut pool, Extent::new(address, length))
            .map(|block| Superblock::decode(address, &block)),
        false => Ok(Found::Foreign),
    });
    // Either copy will do alone: nothing is released until both are written.
    let copies = match (first, second) {
        (Ok(first), Ok(second)) => [first, second],
        (Ok(valid @ Found::Valid(_)), Err(Error::Io(error))) if !error.status.is_device_wide() => {
            [valid, Found::Foreign]
        }
        (Err(Error::Io(error)), Ok(valid @ Found::Valid(_))) if !error.status.is_device_wide() => {
            [Found::Foreign, valid]
        }
        (Err(error), _) | (_, Err(error)) => return Err(error),
    };
    if copies.contains(&Found::UnfinishedRestore) {
        return Ok(Contents::UnfinishedRestore);
    }
    if copies != [Found::Foreign, Found::Foreign] {
        return Ok(Contents::Store(copies));
    }
    let length = BLANK_ENDS.min(geometry.size);
    for start in [0, geometry.size - length].into_iter().filter(|_| length > 0) {
        if read(queue, &mut pool, Extent::new(Address(start), length))?
            .iter()
            .any(|&byte| byte != 0)
        {
            return Ok(Contents::Other);
        }
    }
    Ok(if geometry.trailing_data { Contents::Other } else { Contents::Blank })
}

/// Chooses the superblock from what a survey found, and adds a bad copy to `damaged`.
pub(crate) fn superblocks(
    contents: Contents,
    queue: &Queue,
    damaged: &mut Vec<Damage>,
) -> Result<Superblocks> {
    let copies = match contents {
        Contents::UnfinishedRestore => return Err(Error::UnfinishedRestore),
        Contents::Blank => return Err(Error::Blank),
        Contents::Other => return Err(Error::NotAStore),
        Contents::Store(copies) => copies,
    };
    let any_valid = copies.iter().any(|copy| matches!(copy, Found::Valid(_)));
    for (copy, address) in copies.iter().zip(COPIES) {
        match *copy {
            Found::Valid(_) => {}
            Found::Newer { version, features } => {
                return Err(Error::NewerFormat { version, features });
            }
            Found::Damaged { version } if version > FORMAT_VERSION && !any_valid => {
                return Err(Error::NewerFormat { version, features: 0 });
            }
            Found::Damaged { .. } | Found::UnfinishedRestore | Found::Foreign => {
                damaged.push(
                    Damage::new(Part::Superblock, Extent::new(address, LENGTH as u64))
                        .with_intact_copy(),
                );
            }
        }
    }
    let valid = copies
        .map(|copy| if let Found::Valid(superblock) = copy { Some(*superblock) } else { None });
    let both = Damage::new(Part::Superblock, Extent::between(Address(0), WAL_START));
    let superblocks = Superblocks::choose(valid).ok_or(both)?;

    let (block_size, geometry) = (superblocks.current().block_size, queue.geometry());
    if geometry.sector_size > block_size {
        let sector = geometry.sector_size;
        return Err(Error::Unsuitable(format!(
            "the store has blocks of {block_size} bytes, and this device cannot write less than {sector}; \
             move it to a device with smaller sectors"
        )));
    }
    Ok(superblocks)
}

/// Fails if the device is smaller than the store on it.
pub(super) fn check_size(superblock: &Superblock, queue: &Queue) -> Result<()> {
    let (expected, found) = (superblock.size, queue.geometry().size);
    if found < expected { Err(Error::CutShort { expected, found }) } else { Ok(()) }
}

/// Reads both copies of a blob, and adds a bad one to `damaged` if the other is good.
pub(crate) fn read_both(
    storage: &mut Storage,
    blob: &Blob,
    part: Part,
    damaged: &mut Vec<Damage>,
) -> Result<Frozen> {
    let copies = [storage.read(&blob.copies[0])?, storage.read(&blob.copies[1])?];
    intact_copy(&storage.format, blob, copies, part, damaged)
}

/// The same, for copies that have been read.
pub(crate) fn intact_copy(
    format: &Format,
    blob: &Blob,
    copies: [Result<Frozen, IoError>; 2],
    part: Part,
    damaged: &mut Vec<Damage>,
) -> Result<Frozen> {
    let Choice { intact, bad, unreadable } = blob.choose(format, copies.each_ref());
    let damage = Damage::new(part, bad.unwrap_or_default());
    match (intact, unreadable) {
        (_, Some(error)) if error.status.is_device_wide() => Err(Error::Io(error)),
        (Some(bytes), _) => {
            damaged.extend(bad.map(|_| damage.with_intact_copy()));
            Ok(bytes.clone())
        }
        (None, Some(error)) => Err(Error::Io(error)),
        (None, None) => Err(damage.into()),
    }
}

/// Reads the catalog, and marks all that it names as used.
pub(super) fn checkpoint(
    storage: &mut Storage,
    superblocks: Superblocks,
    damaged: &mut Vec<Damage>,
) -> Result<(Current, Partitions)> {
    let superblock = superblocks.current();
    let head = superblock.catalog.as_ref().map(|blob| blob.copies[0].extents()[0]);
    let malformed = || Damage::new(Part::Catalog, head.unwrap_or_default());
    let claim = |storage: &mut Storage, extent| match storage.space.claim(extent) {
        true => Ok(()),
        false => Err(Damage::new(Part::Space, extent)),
    };

    let (mut pages, mut next, known_damage) =
        (Vec::new(), superblock.catalog.clone(), damaged.len());
    while let Some(blob) = next {
        // Claiming first bounds the reads by the device, and ends a chain that loops.
        blob.copies
            .iter()
            .flat_map(|copy| copy.extents())
            .try_for_each(|&extent| claim(storage, extent))?;
        let bytes = read_both(storage, &blob, Part::Catalog, damaged)?;
        let (header, records) =
            postcard::take_from_bytes::<PageHeader>(&bytes).map_err(|_| malformed())?;
        pages.push((blob, header.snapshot, records.to_vec()));
        next = header.previous;
    }
    let (mut chain, mut stream) = (Chain::default(), Vec::new());
    for (blob, snapshot, records) in pages.into_iter().rev() {
        chain.push(&storage.format, blob, snapshot);
        stream.extend(records);
    }

    let contents = catalog::Contents::decode(&stream).map_err(|_| malformed())?;
    storage.space.claim_all(&contents.usage).map_err(|taken| Damage::new(Part::Space, taken))?;
    let mut partitions = Partitions::new(superblock.next_partition);
    for (id, (name, stored)) in contents.partitions {
        partitions.insert(id, &name, Some(stored)).map_err(|_| malformed())?;
    }
    let needs_snapshot = damaged.len() > known_damage;
    Ok((Current { superblocks, chain, usage: contents.usage, needs_snapshot }, partitions))
}
