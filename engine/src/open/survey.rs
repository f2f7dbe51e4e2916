//! Tells what a device holds, before anything is read from it as a store or written to it.

use barelog_nvme::slice::{Table, refuse_sliced};
use barelog_nvme::{
    Address, Command, Extent, Frozen, Geometry, OpenError, Pool, Queue, SliceError,
};

use super::traces;
use crate::error::system;
use crate::format::BACKUP_MAGIC;
use crate::format::superblock::{COPIES, Found, LARGEST_BLOCK, LENGTH, Superblock, WAL_START};
use crate::{Damage, Error, Part, Result};

/// How much of each end of a device must be zeros for it to count as blank.
const BLANK_ENDS: u64 = 1 << 20;

/// What a device holds.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Contents {
    Blank,
    /// At least one copy begins like a superblock.
    Store([Found; 2]),
    /// At least one copy is the mark of a restore, so the other may name what is gone.
    UnfinishedRestore,
    /// Neither copy begins like a superblock, but the rest of a store is there.
    OverwrittenStore,
    Backup,
    Other,
}

impl Contents {
    /// Whether a survey would still find this. A copy that cannot be read counts as it does there.
    pub(crate) fn is_current(&self, queue: &mut Queue) -> bool {
        let Self::Store(copies) = self else {
            return survey(queue).is_ok_and(|found| found == *self);
        };
        let mut both = COPIES.into_iter().zip(copies);
        both.all(|(at, copy)| read_superblock(queue, at).unwrap_or(Found::Foreign) == *copy)
    }

    /// The error for a caller who needs something else.
    pub(crate) fn refusal(&self) -> Error {
        match self {
            Self::Blank => Error::Blank,
            Self::Store(_) => Error::AlreadyAStore,
            Self::UnfinishedRestore => Error::UnfinishedRestore,
            Self::OverwrittenStore => lost_superblocks().into(),
            Self::Backup => Error::IsABackup { device: String::new() },
            Self::Other => Error::NotAStore,
        }
    }
}

/// The loss of both copies.
pub(crate) fn lost_superblocks() -> Damage {
    Damage::new(Part::Superblock, Extent::between(Address(0), WAL_START))
}

fn read(queue: &mut Queue, pool: &mut Pool, extent: Extent) -> Result<Frozen> {
    let buffer = pool.take_past_limit(extent.length as usize).map_err(system)?;
    let read = queue.run(Command::read(extent.start, buffer).in_clear()).map_err(Error::Io)?;
    Ok(read.expect("a read that succeeds returns its buffer").freeze())
}

/// What lies at an address where a copy or a mirror of the superblock may be.
pub(crate) fn read_superblock(queue: &mut Queue, address: Address) -> Result<Found> {
    let length = u64::from(queue.geometry().sector_size).max(LENGTH as u64);
    let block = read(queue, &mut queue.pool(0), Extent::new(address, length))?;
    Ok(Superblock::decode(address, &block))
}

/// All that a survey takes into account. A device with zeros there is blank.
pub(super) fn examined(geometry: &Geometry) -> impl Iterator<Item = Extent> + use<> {
    let size = geometry.size;
    let windows = traces::windows(*geometry).map(|start| (start.0, start.0 + traces::WINDOW));
    windows
        .chain([(size.saturating_sub(BLANK_ENDS), size)])
        .map(move |(start, end)| Extent::between(Address(start), Address(end.min(size))))
}

/// Fails if the device has slices, so that nothing is done to it as a whole, even by force.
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
    let mut has_table = false;
    let [first, second] = COPIES.map(|address| match address.0 + length <= geometry.size {
        true => read(queue, &mut pool, Extent::new(address, length)).map(|block| {
            let is_table = Table::has_signature(&block);
            has_table |= is_table;
            if is_table { Found::Foreign } else { Superblock::decode(address, &block) }
        }),
        false => Ok(Found::Foreign),
    });
    if has_table {
        let has_store =
            [&first, &second].iter().any(|copy| copy.as_ref().is_ok_and(Found::is_intact));
        match refuse_sliced(queue) {
            // The first write of a table was torn, and nothing else of the store is touched yet.
            Err(OpenError::Slice { error: SliceError::Damaged, .. }) if has_store => {}
            outcome => outcome?,
        }
    }
    // Either copy will do alone: nothing is released until both are written.
    let copies = match (first, second) {
        (Ok(first), Ok(second)) => [first, second],
        (Ok(valid), Err(Error::Io(error)))
            if valid.is_intact() && !error.status.is_device_wide() =>
        {
            [valid, Found::Foreign]
        }
        (Err(Error::Io(error)), Ok(valid))
            if valid.is_intact() && !error.status.is_device_wide() =>
        {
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
    let (length, mut blank, mut zeroed) =
        (BLANK_ENDS.min(geometry.size), !geometry.trailing_data, false);
    for start in [0, geometry.size - length].into_iter().filter(|_| length > 0) {
        let end = read(queue, &mut pool, Extent::new(Address(start), length))?;
        if start == 0 && end.starts_with(&BACKUP_MAGIC) {
            return Ok(Contents::Backup);
        }
        let is_zeros = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        zeroed |= start == 0 && is_zeros(&end[..end.len().min(WAL_START.0 as usize)]);
        blank &= is_zeros(&end);
    }
    // Other data may hold a store's file, so only a mirror, which knows its address, counts there.
    Ok(match traces::mirrors(queue)?.into_iter().next() {
        Some(newer @ Found::Newer { .. }) => Contents::Store([newer, Found::Foreign]),
        Some(_) => Contents::OverwrittenStore,
        None if zeroed && traces::any(queue)? => Contents::OverwrittenStore,
        None if blank => Contents::Blank,
        None => Contents::Other,
    })
}
