//! What the benchmark asks of every peer.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};

use crate::units::MIB;

/// The size of a segment or a memtable, wherever a peer takes one.
pub(super) const SEGMENT: u64 = 64 * MIB;

pub(crate) struct Settings<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) record_bytes: u64,
    /// The bytes of files to prepare for recycling. With 0, no peer recycles, and all keep
    /// every record.
    pub(crate) recycled: u64,
}

/// Consecutive records of one partition, whose indexes start at 1.
pub(crate) struct Batch<'a> {
    pub(crate) partition: u64,
    pub(crate) first_index: u64,
    pub(crate) record_bytes: usize,
    pub(crate) payload: &'a [u8],
}

impl Batch<'_> {
    pub(crate) fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.first_index..).zip(self.payload.chunks_exact(self.record_bytes))
    }

    /// For a key-value store: in the order of partitions, and then of indexes.
    pub(super) fn key(&self, index: u64) -> [u8; 16] {
        (u128::from(self.partition) << 64 | u128::from(index)).to_be_bytes()
    }
}

pub(super) fn index_of(key: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(*key.last_chunk().context("a key is too short")?))
}

/// The outcome of an append that a peer reports later.
#[derive(Clone, Default)]
pub(crate) struct Pending(pub(super) Arc<OnceLock<io::Result<()>>>);

impl Pending {
    pub(super) fn is_ready(&self) -> bool {
        self.0.get().is_some()
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.0.wait().as_ref().copied().map_err(|error| anyhow!("{error}"))
    }
}

pub(crate) trait Log: Sync {
    /// Returns once the batch is durable.
    fn append(&self, batch: &Batch) -> Result<()>;

    /// Returns before the batch is durable if the peer has callbacks, and `None` once it is if not.
    fn submit(&self, batch: &Batch) -> Result<Option<Pending>> {
        self.append(batch).map(|()| None)
    }

    /// How many records an open found, if all were appended to partition 0.
    fn recovered(&self) -> Result<u64>;

    /// The bytes to append before it writes to recycled files.
    fn priming(&self) -> u64 {
        0
    }
}
