//! What one checkpoint covers, and what it borrows to write that out.

use std::time::Duration;

use barelog_nvme::Proof;
use barelog_segments::{PartitionId, Place};
use barelog_wal::Mark;

use super::Moves;
use crate::partition::Partitions;
use crate::read::Indexes;
use crate::storage::Storage;
use crate::token::Token;
use crate::write::{Charge, Writes};

/// What a checkpoint covers.
pub(super) struct Cut {
    pub(super) mark: Mark,
    pub(super) made_at: Duration,
    /// After each write, unless somebody waits for it.
    pub(super) pause: Duration,
    /// The partitions that have a frozen layer, in order.
    pub(super) partitions: Vec<PartitionId>,
    pub(super) charge: Charge,
    /// Of the bodies that this open wrote.
    pub(super) proofs: Vec<Proof>,
    /// Bodies that an earlier open proved.
    pub(super) attested: Vec<Place>,
    pub(super) moves: Option<Moves>,
    pub(super) closes: bool,
    pub(super) tokens: Vec<Token>,
    pub(super) failures: u32,
}

/// The parts of the engine that a checkpoint works on.
pub(crate) struct Context<'a> {
    pub(crate) storage: &'a mut Storage,
    pub(crate) partitions: &'a mut Partitions,
    pub(crate) writes: &'a mut Writes,
    pub(crate) indexes: &'a mut Indexes,
}
