//! What a scrub tells its caller.

use std::time::SystemTime;

use crate::Damage;

/// What one scrub found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scrub {
    /// When it began.
    pub began: SystemTime,
    /// How many partitions it went through.
    pub partitions: u64,
    /// How many records are intact.
    pub records: u64,
    /// Their payload bytes.
    pub bytes: u64,
    /// The damage, in up to 10,000 places. A writable store has repaired that with an intact
    /// copy, as far as its space allowed.
    pub damage: Vec<Damage>,
    /// How many more places there are.
    pub unlisted_damage: u64,
}
