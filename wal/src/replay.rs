//! Finds the groups in the ring after a crash, and tells a torn tail from corruption.
//!
//! The chain of groups ends at the first block that does not continue it. The rest of the ring
//! is then searched for headers of the same open:
//!
//! | Headers at or after the end | Their highest watermark | Verdict |
//! |---|---|---|
//! | none | | The log ends here |
//! | some | does not pass the missing group | A torn tail: nobody was told that it is durable |
//! | some | passes it | Corruption: the missing group was proven |
//!
//! A block that cannot be read might hold such a watermark, so it fails the replay, unless it lies
//! well beyond every trace of a group. Groups are written end to end, so none can be there.

use barelog_nvme::{Extent, Pool, Queue};

use crate::header::{Found, Header};
use crate::lap::Lap;
use crate::sizes::HEADER;
use crate::{Group, GroupSequence, Handover, Mark, OpenId, ReplayError, Ring, map};

/// How many vacant blocks must lie between the last trace of a group and a block that cannot be
/// read. With only one, that block might be a destroyed group, and the bad one its seal.
const VACANT_BLOCKS: u64 = 2;

/// What the ring holds.
#[derive(Debug, Default)]
pub struct Replay {
    /// The unbroken chain of intact groups.
    pub groups: Vec<Group>,
    /// Groups before this one are known to be on the medium. Later ones may only be in a cache.
    pub watermark: GroupSequence,
    /// How many torn or orphaned groups lie after the chain.
    pub torn_groups: u64,
    /// The blocks that cannot be read. No group lies there.
    pub unreadable: Vec<Extent>,
}

/// Reads the groups from `start` on that `open` wrote, or took over in a handover. Nothing else may
/// use `queue` meanwhile.
pub fn replay(
    queue: &mut Queue,
    pool: &mut Pool,
    ring: &Ring,
    open: OpenId,
    start: Mark,
    mut handover: Option<&Handover>,
) -> Result<Replay, ReplayError> {
    let mut lap = Lap::new(queue, pool, ring, start.position);
    let watermark = handover.map_or(start.sequence, |handover| handover.watermark);
    let mut found =
        Replay { groups: Vec::new(), watermark, torn_groups: 0, unreadable: Vec::new() };
    let (block_size, mut traces_end) = (u64::from(ring.block_size), start.position);
    let (mut next, mut position) = (start, start.position);
    while position < lap.end {
        if let Some(Handover { skipped, .. }) =
            handover.take_if(|it| it.skipped.start == next.position)
        {
            (next.position, position, traces_end) = (skipped.end, skipped.end, skipped.end);
            continue;
        }
        let open = handover.map_or(open, |handover| handover.earlier);
        let (block, mut after) = (lap.bytes(position, block_size as usize)?, position + block_size);
        match Header::find(ring, open, position, &block) {
            Found::Nothing if !map::ends_group(ring, &block, after) => {
                position = after;
                continue;
            }
            Found::Nothing => {}
            Found::Remnant => found.torn_groups += 1,
            Found::Header(header) => {
                found.watermark = found.watermark.max(header.watermark());
                let end = header.end(ring);
                after = end.position;
                let chained = position == next.position && header.follows(next) && after <= lap.end;
                let entries =
                    chained.then(|| lap.bytes(position + HEADER as u64, header.entry_bytes()));
                match entries.transpose()?.filter(|entries| header.matches(entries)) {
                    Some(entries) => {
                        let watermark = header.watermark();
                        found.groups.push(Group { start: next, end, watermark, entries });
                        next = end;
                    }
                    None => found.torn_groups += 1,
                }
            }
        }
        (position, traces_end) = (after, after);
    }
    for (position, error) in lap.unreadable {
        if position < traces_end + VACANT_BLOCKS * block_size {
            return Err(ReplayError::Io(error));
        }
        found.unreadable.push(Extent::new(ring.address(position), block_size));
    }
    if found.watermark > next.sequence {
        let address = ring.address(next.position);
        return Err(ReplayError::Corrupt { address, sequence: next.sequence });
    }
    Ok(found)
}
