//! Passes the ring from a crashed open to the next, without a checkpoint.
//!
//! Groups below the watermark are on the medium, and stay where they are. Those above it may be in
//! a cache only, and cannot be written in place, since they may be acknowledged. So the new open
//! writes them again behind the chain, under its own id and with their old numbers.
//!
//! ```text
//! | the earlier open's, confirmed | skipped | their copies | the new open's ...
//! ```

use std::ops::Range;
use std::time::Duration;

use barelog_nvme::{Pool, Queue};
use serde::{Deserialize, Serialize};

use crate::{
    BodyWork, Cost, Group, GroupLimits, GroupSequence, Log, Mark, Memory, OpenId, Pipeline,
    ReplayError, Ring, WalExtent,
};

/// Where the groups of an earlier open end, and those of the current one begin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    // The order of the fields is part of the format.
    /// The open that wrote the groups before `skipped`.
    pub earlier: OpenId,
    /// The positions of the groups that were copied. The chain goes on at its end.
    pub skipped: Range<u64>,
    /// Every group before this one is proven, the copies included.
    pub watermark: GroupSequence,
}

impl Handover {
    /// Copies `unconfirmed`, the last groups of a chain, to its `end`, for which the ring has room.
    /// Returns once they are proven, with the point after them. Nothing else may use `queue`.
    pub fn make(
        queue: &mut Queue,
        pool: &mut Pool,
        ring: &Ring,
        (earlier, open): (OpenId, OpenId),
        unconfirmed: &[Group],
        end: Mark,
    ) -> Result<(Self, Mark), ReplayError> {
        let first = unconfirmed.first().map_or(end, |group| group.start);
        let resume = Mark { position: end.position, ..first };
        let limits = GroupLimits { wal_extent: WalExtent(0), body_work: BodyWork(0) };
        let pipeline = Pipeline { depth: 1, overlap_from: 0 };
        let mut log = Log::new(ring.clone(), open, (resume, resume), limits, pipeline);
        for Group { entries, .. } in unconfirmed {
            let cost = Cost { entry_bytes: entries.len(), body_work: BodyWork(0) };
            let target = log.join(pool, cost, Memory::Counted).map_err(ReplayError::Memory)?;
            target.expect("memory that is counted is not refused").copy_from_slice(entries);
            log.write(queue, 0);
            while log.prove(queue, &mut Vec::new()).map_err(ReplayError::Io)?.is_none() {
                queue.wait(Duration::MAX);
                queue.discard_completions();
            }
        }
        let skipped = first.position..end.position;
        Ok((Self { earlier, skipped, watermark: end.sequence }, log.proven()))
    }
}
