//! The checkpoint that the superblocks name, and what the next is to change.

use barelog_segments::Usage;

use super::Superblocks;
use super::wal_size::WalSize;
use crate::format::catalog::Chain;

/// The current checkpoint.
pub(crate) struct Current {
    pub(crate) superblocks: Superblocks,
    pub(crate) chain: Chain,
    /// The bytes of its spans and indexes.
    pub(crate) usage: Usage,
    /// A page of the catalog has lost a copy, so the next checkpoint must write it all anew.
    pub(crate) needs_snapshot: bool,
    /// How the next checkpoint is to change the size of the WAL.
    pub(crate) wal_size: WalSize,
    /// The cap that the next checkpoint publishes.
    pub(crate) max_size: Option<u64>,
}
