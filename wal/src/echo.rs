//! Second copies of the entries that a salvage cannot do without, such as a truncation.
//!
//! They ride in the padding of later groups, so they cost no write. Replay ignores them.

use std::collections::VecDeque;

use barelog_nvme::Frozen;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::GroupSequence;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Prefix {
    group: U64,
    position: U32,
    length: U16,
}

/// An entry of a proven group. `B` is its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Echo<B> {
    /// The group.
    pub group: GroupSequence,
    /// Where among the group's entries it lies.
    pub position: usize,
    /// The entry.
    pub entry: B,
}

/// What a header says of the echoes after its entries.
#[derive(Clone, Copy, Default)]
pub(crate) struct Echoed {
    pub(crate) length: usize,
    pub(crate) checksum: u32,
    /// Some had no room, and wait for a later group.
    pub(crate) behind: bool,
}

/// Moves as many of `waiting` as fit to the start of `padding`.
pub(crate) fn write(waiting: &mut VecDeque<Echo<Frozen>>, padding: &mut [u8]) -> Echoed {
    let (mut length, room) = (0, padding.len());
    while let Some(Echo { group, position, entry }) =
        waiting.pop_front_if(|echo| length + size_of::<Prefix>() + echo.entry.len() <= room)
    {
        let prefix = Prefix {
            group: group.0.into(),
            position: (position as u32).into(),
            length: (entry.len() as u16).into(),
        };
        for bytes in [prefix.as_bytes(), &entry] {
            padding[length..][..bytes.len()].copy_from_slice(bytes);
            length += bytes.len();
        }
    }
    Echoed { length, checksum: crc32c::crc32c(&padding[..length]), behind: !waiting.is_empty() }
}

/// The echoes at the start of `padding`, if they are intact.
pub(crate) fn read(echoed: Echoed, padding: &[u8]) -> Option<Vec<Echo<&[u8]>>> {
    let intact = |bytes: &&[u8]| crc32c::crc32c(bytes) == echoed.checksum;
    let (mut rest, mut echoes) = (padding.get(..echoed.length).filter(intact)?, Vec::new());
    while !rest.is_empty() {
        let (prefix, after) = Prefix::ref_from_prefix(rest).ok()?;
        let entry;
        (entry, rest) = after.split_at_checked(prefix.length.get().into())?;
        let (group, position) = (GroupSequence(prefix.group.get()), prefix.position.get() as usize);
        echoes.push(Echo { group, position, entry });
    }
    Some(echoes)
}
