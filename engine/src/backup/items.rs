//! What a backup's stream holds: its origin, the items of each partition, and an end mark.

use barelog_nvme::Queue;
use barelog_segments::{LOST, MOST_LOST, Offset, PartitionId, Timestamp};
use serde::{Deserialize, Serialize};

use super::chunks::ChunkWriter;
use super::tail::Tail;
use crate::format::encode;
use crate::{Key, Result};

/// A run of records is not joined by one that would make it longer than this.
pub(crate) const RUN: usize = 256 << 10;

/// The order of the variants, and of their fields, is part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Item<'a> {
    Origin {
        store_id: u128,
        wal_size: u64,
        max_size: Option<u64>,
        time: Timestamp,
    },
    /// The items up to the next of this kind are this partition's.
    Partition {
        name: &'a str,
        first_offset: Offset,
    },
    /// `length` bytes of records follow. A run of none says that no later record is older.
    Run {
        time: Timestamp,
        count: u32,
        length: u32,
    },
    Metadata {
        key: &'a [u8],
        value: &'a [u8],
    },
    End {
        partitions: u64,
        records: u64,
    },
    /// The backup is incremental. It follows the origin.
    Base {
        id: BackupId,
        name: &'a str,
    },
    /// Begins a partition of an incremental backup, whose bases hold its records before `from`.
    Continued {
        name: &'a str,
        first_offset: Offset,
        id: PartitionId,
        from: Offset,
        /// Of those records.
        tail: Tail,
        /// The value of that entry of its metadata.
        compression: Option<&'a [u8]>,
    },
    /// No backup holds this. It has a restore go on with a partition that it has made.
    #[serde(skip)]
    Resume {
        name: &'a str,
    },
}

/// Tells a backup from the others of its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BackupId {
    // The order of the fields is part of the format.
    pub(crate) time: Timestamp,
    /// That of its last chunk.
    pub(crate) checksum: u32,
}

/// The runs that stand for so many lost records, each of which [`LOST`] follows. `time` is that of
/// the next record, so that a reader who asks for a time hears of all that may have been as new.
pub(crate) fn lost_runs(count: u64, time: Timestamp) -> impl Iterator<Item = Item<'static>> {
    (0..count).step_by(MOST_LOST as usize).map(move |done| {
        let count = (count - done).min(MOST_LOST.into()) as u32;
        Item::Run { time, count, length: LOST.len() as u32 }
    })
}

pub(super) struct ItemWriter<'a> {
    pub(super) chunks: ChunkWriter<'a>,
    head: Vec<u8>,
}

impl<'a> ItemWriter<'a> {
    pub(super) fn new(
        queue: &'a mut Queue,
        is_incremental: bool,
        key: Option<&Key>,
    ) -> Result<Self> {
        Ok(Self { chunks: ChunkWriter::new(queue, is_incremental, key)?, head: Vec::new() })
    }

    /// Begins a partition of a full backup. Its id and its compression follow the item's fields, where
    /// release 0.1 does not look.
    pub(super) fn begin(
        &mut self,
        name: &str,
        first_offset: Offset,
        id_and_compression: (PartitionId, Option<&[u8]>),
    ) -> Result<()> {
        self.put(&(Item::Partition { name, first_offset }, id_and_compression), &[])
    }

    /// Writes an item, and the records of a run.
    pub(super) fn write(&mut self, item: Item, records: &[u8]) -> Result<()> {
        self.put(&item, records)
    }

    fn put(&mut self, head: &impl Serialize, records: &[u8]) -> Result<()> {
        self.head.clear();
        encode(&mut self.head, head);
        let length = u16::try_from(self.head.len()).expect("names and metadata are short");
        [&length.to_le_bytes(), &self.head[..], records]
            .into_iter()
            .try_for_each(|bytes| self.chunks.write(bytes))
    }
}

/// An item of a partition, with the records of a run and their payload bytes.
pub(crate) type Visit<'a> = dyn FnMut(Item, &[u8], usize) -> Result<()> + 'a;
