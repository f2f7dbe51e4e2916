//! The catalog: a checkpoint's partitions, and the space that they use.
//!
//! It is a stream of records in a chain of pages, each of which names the one before. The chain
//! begins with a snapshot, and each later checkpoint adds only what it changed.

use std::collections::BTreeMap;

use barelog_nvme::{Address, Extent};
use barelog_segments::{Blob, Format, Index, IndexEdit, PartitionId, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::error::Malformed;

/// The most bytes of records in a page. Even in single blocks its places fit in a superblock.
pub(crate) const PAGE: usize = 252 << 10;

/// Keys in order, with their values. A map of a few would take many times their size.
pub(crate) type Metadata = Box<[(Box<[u8]>, Box<[u8]>)]>;
/// New values, and `None` for the keys that are removed.
pub(crate) type MetadataEdit = BTreeMap<Box<[u8]>, Option<Box<[u8]>>>;

/// What precedes the records of a page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PageHeader {
    // The order of the fields is part of the format.
    pub(crate) previous: Option<Blob>,
    /// Whether the page is part of the snapshot.
    pub(crate) snapshot: bool,
}

/// The order of the variants, and of their fields, is part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Record {
    Partition(PartitionId, PartitionEdit),
    Delete(PartitionId),
    Use { start: u64, length: u64 },
    Release { start: u64, length: u64 },
}

impl Record {
    pub(crate) fn partition(&self) -> Option<PartitionId> {
        match *self {
            Self::Partition(id, _) | Self::Delete(id) => Some(id),
            Self::Use { .. } | Self::Release { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartitionEdit {
    // The order of the fields is part of the format.
    /// Set in the partition's first record only.
    pub(crate) name: Option<Box<str>>,
    pub(crate) staged: bool,
    pub(crate) timestamp: Timestamp,
    pub(crate) index: IndexEdit,
    pub(crate) metadata: MetadataEdit,
}

/// A partition as of the current checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stored {
    /// It is being installed, and does not hold its name.
    pub(crate) staged: bool,
    /// No later record is older than this.
    pub(crate) timestamp: Timestamp,
    pub(crate) index: Index,
    pub(crate) metadata: Metadata,
}

impl Stored {
    pub(crate) fn apply(&mut self, edit: PartitionEdit) {
        (self.staged, self.timestamp) = (edit.staged, edit.timestamp);
        self.index.apply(edit.index);
        if !edit.metadata.is_empty() {
            let old = std::mem::take(&mut self.metadata).into_iter();
            let mut all: MetadataEdit = old.map(|(key, value)| (key, Some(value))).collect();
            all.extend(edit.metadata);
            self.metadata =
                all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        }
    }

    pub(crate) fn value_of(&self, key: &[u8]) -> Option<&[u8]> {
        let index = self.metadata.binary_search_by_key(&key, |(key, _)| key).ok()?;
        Some(&self.metadata[index].1)
    }

    /// The edit that makes this from nothing.
    pub(crate) fn into_edit(self, name: &str) -> PartitionEdit {
        let metadata = self.metadata.into_iter().map(|(key, value)| (key, Some(value))).collect();
        let (staged, timestamp, index) = (self.staged, self.timestamp, self.index.to_edit());
        PartitionEdit { name: Some(name.into()), staged, timestamp, index, metadata }
    }
}

/// What a stream of records adds up to.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) partitions: BTreeMap<PartitionId, (Box<str>, Stored)>,
    /// The bytes of all spans and indexes. The catalog's own pages are not in it.
    pub(crate) usage: Usage,
}

impl Contents {
    pub(crate) fn decode(mut stream: &[u8]) -> Result<Self, Malformed> {
        let mut contents = Self::default();
        while !stream.is_empty() {
            let record;
            (record, stream) = postcard::take_from_bytes(stream).map_err(|_| Malformed)?;
            contents.apply(record).ok_or(Malformed)?;
        }
        let whole = contents.partitions.values().all(|(_, stored)| stored.index.is_whole());
        if whole { Ok(contents) } else { Err(Malformed) }
    }

    /// What a stream says without the records before it, as far as it makes sense. The partitions
    /// that those made have empty names and gaps in their indexes, and a deleted one is staged.
    pub(crate) fn decode_rest(mut stream: &[u8]) -> Self {
        let mut contents = Self::default();
        while let Ok((record, rest)) = postcard::take_from_bytes(stream) {
            stream = rest;
            match record {
                Record::Delete(id) => {
                    let gone = Stored { staged: true, ..Stored::default() };
                    contents.partitions.insert(id, (Box::default(), gone));
                }
                Record::Partition(id, mut edit) => {
                    let (name, stored) = contents.partitions.entry(id).or_default();
                    *name = edit.name.take().unwrap_or_else(|| name.clone());
                    stored.apply(edit);
                }
                Record::Use { .. } | Record::Release { .. } => {}
            }
        }
        contents
    }

    fn apply(&mut self, record: Record) -> Option<()> {
        let extent = |start: u64, length| {
            (start.checked_add(length)? > start).then_some(Extent::new(Address(start), length))
        };
        match record {
            Record::Partition(id, mut edit) => {
                if let Some(name) = edit.name.take() {
                    self.partitions.insert(id, (name, Stored::default())).is_none().then_some(())?;
                }
                self.partitions.get_mut(&id)?.1.apply(edit);
            }
            Record::Delete(id) => drop(self.partitions.remove(&id)?),
            Record::Use { start, length } => self.usage.add(extent(start, length)?),
            Record::Release { start, length } => self.usage.remove(extent(start, length)?),
        }
        Some(())
    }
}

/// The pages of the current catalog.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    /// Oldest first.
    pages: Vec<Blob>,
    space: u64,
    /// What it costs to read the snapshot, and the changes after it.
    snapshot_weight: usize,
    changes_weight: usize,
}

impl Chain {
    /// Pages are read one after the other, so even a short one costs as much as this many bytes.
    const LEAST_WEIGHT: usize = 16 << 10;

    pub(crate) fn push(&mut self, format: &Format, page: Blob, snapshot: bool) {
        let length = page.copies[0].length();
        let weight = if snapshot { &mut self.snapshot_weight } else { &mut self.changes_weight };
        *weight += length.max(Self::LEAST_WEIGHT);
        self.space += Blob::space_for(format, length);
        self.pages.push(page);
    }

    pub(crate) fn pages(&self) -> &[Blob] {
        &self.pages
    }

    /// Where both copies of every page are.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> {
        self.pages.iter().flat_map(|page| &page.copies).flat_map(|copy| copy.extents()).copied()
    }

    /// Their length.
    pub(crate) fn bytes(&self) -> u64 {
        self.extents().map(|extent| extent.length).sum()
    }

    /// The blocks of both copies of every page, in bytes.
    pub(crate) fn space(&self) -> u64 {
        self.space
    }

    /// Whether to add changes of this length rather than write a new snapshot. Changes may weigh
    /// as much as the snapshot, which bounds both the time to open and the share of rewriting.
    pub(crate) fn welcomes(&self, length: usize) -> bool {
        let weight = self.changes_weight + length.max(Self::LEAST_WEIGHT);
        !self.pages.is_empty() && weight <= self.snapshot_weight.max(3 * Self::LEAST_WEIGHT)
    }
}
