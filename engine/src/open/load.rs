//! Reads the current checkpoint: the superblock, then the catalog.

use barelog_nvme::{Extent, Queue};

use super::survey::{Contents, lost_superblocks};
use crate::checkpoint::{Current, Superblocks};
use crate::format::catalog::{self, Chain, PageHeader};
use crate::format::superblock::{COPIES, FORMAT_VERSION, Found, LENGTH, Superblock};
use crate::partition::Partitions;
use crate::storage::{Storage, read_both};
use crate::{Damage, Error, Options, Part, Result};

/// Chooses the superblock from what a survey found, and adds a bad copy to `damaged`.
pub(crate) fn superblocks(
    contents: Contents,
    queue: &Queue,
    options: &Options,
    damaged: &mut Vec<Damage>,
) -> Result<Superblocks> {
    let Contents::Store(found) = contents else { return Err(contents.refusal()) };
    let mut copies = found.clone().map(|copy| copy.unlock(options.key.as_ref()));
    // A change of the key that was cut short leaves a copy under each key. Both have one data key, and
    // their order decides which is written first.
    for (index, copy) in found.into_iter().enumerate() {
        if let (Err(_), Ok(Found::Valid(twin))) = (&copies[index], &copies[1 - index])
            && let Some(copy) = copy.unlock_like(twin)
        {
            copies[index] = Ok(Found::Valid(Box::new(copy)));
        }
    }

    let any_valid = copies.iter().any(|copy| matches!(copy, Ok(Found::Valid(_))));
    for (copy, address) in copies.iter().zip(COPIES) {
        let copy = match copy {
            Ok(copy) => copy,
            // It is of an earlier store on this device.
            Err(_) if any_valid => continue,
            Err(refusal) => return Err((*refusal).into()),
        };
        match *copy {
            Found::Valid(_) | Found::Locked(..) => {}
            Found::Newer { version, features } => {
                return Err(Error::NewerFormat { device: queue.name().into(), version, features });
            }
            Found::Damaged { version } if version > FORMAT_VERSION && !any_valid => {
                return Err(Error::NewerFormat {
                    device: queue.name().into(),
                    version,
                    features: 0,
                });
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
        .map(|copy| if let Ok(Found::Valid(superblock)) = copy { Some(*superblock) } else { None });
    let superblocks = Superblocks::choose(valid).ok_or_else(lost_superblocks)?;

    superblocks.current().check_encryption(options.key.as_ref())?;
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
pub(crate) fn check_size(superblock: &Superblock, queue: &Queue) -> Result<()> {
    let (expected, found) = (superblock.size, queue.geometry().size);
    if found < expected {
        Err(Error::CutShort { device: queue.name().into(), expected, found })
    } else {
        Ok(())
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

    superblock.wal_parts().try_for_each(|part| claim(storage, part))?;
    storage.wal_parts = superblock.wal_parts().map(|part| part.length).sum();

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
    Ok((
        Current {
            max_size: superblock.max_size,
            superblocks,
            chain,
            usage: contents.usage,
            needs_snapshot,
            wal_size: Default::default(),
        },
        partitions,
    ))
}
