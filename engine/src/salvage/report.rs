//! What a salvage tells its caller.

use std::ops::Range;

use crate::{Damage, Part};

/// What [`salvage`](crate::salvage()) copied, and what it could not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// How many partitions were copied, without those for unconfirmed records.
    pub partitions: u64,
    /// How many records they got.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
    /// The partitions and offsets that are lost. The new store reads them as [`Part::Lost`].
    pub lost: Vec<(String, Range<u64>)>,
    /// The partitions that may have gone on in a lost part of the WAL, each with the offset at which
    /// it now ends. Changes of any partition's metadata may be lost there too.
    pub uncertain_ends: Vec<(String, u64)>,
    /// Whether a lost part of the WAL may have held a trim, a truncation or a deletion of which no
    /// second copy is left. The new store would then still have those records.
    pub may_hold_dropped: bool,
    /// Records that were found where nothing says that they are current.
    pub unconfirmed: Vec<Unconfirmed>,
    /// The damage that was met, that with an intact copy included.
    pub damage: Vec<Damage>,
}

impl Salvage {
    /// Whether the new store is known to hold all that the old one did.
    pub fn is_complete(&self) -> bool {
        let harmless = |damage: &Damage| damage.redundant || damage.part == Part::Index;
        self.lost.is_empty() && self.damage.iter().all(harmless)
    }
}

/// Intact records with offsets that are or may be lost. They may be the lost ones, or ones that were
/// truncated, trimmed, deleted or never acknowledged, so they are kept apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unconfirmed {
    /// The partition that they were written to.
    pub partition: String,
    /// From the first to the last. Some in between may be missing.
    pub offsets: Range<u64>,
    /// The partition of the new store that holds them, at those offsets.
    pub copy: String,
}
