//! What a backup's stream holds: its origin, the items of each partition, and an end mark.

use barelog_nvme::Queue;
use barelog_segments::{LOST, MOST_LOST, Offset, Records, Timestamp};
use serde::{Deserialize, Serialize};

use super::chunks::{ChunkReader, ChunkWriter};
use crate::format::encode;
use crate::limits::MAX_PAYLOAD;
use crate::{BackupInfo, Progress, Result};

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
    pub(super) fn new(queue: &'a mut Queue) -> Result<Self> {
        Ok(Self { chunks: ChunkWriter::new(queue)?, head: Vec::new() })
    }

    /// Writes an item, and the records of a run.
    pub(super) fn write(&mut self, item: Item, records: &[u8]) -> Result<()> {
        self.head.clear();
        encode(&mut self.head, &item);
        let length = u16::try_from(self.head.len()).expect("names and metadata are short");
        [&length.to_le_bytes(), &self.head[..], records]
            .into_iter()
            .try_for_each(|bytes| self.chunks.write(bytes))
    }
}

/// An item of a partition, with the records of a run and their payload bytes.
pub(crate) type Visit<'a> = dyn FnMut(Item, &[u8], usize) -> Result<()> + 'a;

/// Reads and checks a whole backup. With `visit`, that gets each item of each partition.
pub(crate) fn read(
    queue: &mut Queue,
    mut visit: Option<&mut Visit>,
    progress: &mut dyn FnMut(Progress),
) -> Result<BackupInfo> {
    let mut chunks = ChunkReader::new(queue)?;
    let (mut head, mut records, mut reported, mut lost) = (Vec::new(), Vec::new(), 0, 0);
    let Item::Origin { store_id, wal_size, max_size, time } = next(&mut chunks, &mut head)? else {
        return Err(chunks.damage());
    };
    let time = time.into();
    let mut info =
        BackupInfo { store_id, wal_size, max_size, time, partitions: 0, records: 0, bytes: 0 };
    loop {
        let (item, mut payload) = (next(&mut chunks, &mut head)?, 0);
        let (done, total) = chunks.progress();
        if std::mem::replace(&mut reported, done) < done {
            progress(Progress { verifying: visit.is_none(), done, total });
        }
        records.clear();
        match item {
            Item::Partition { .. } => info.partitions += 1,
            Item::Run { count, length, .. }
                if info.partitions > 0 && length as usize <= MAX_PAYLOAD + RUN =>
            {
                chunks.read(&mut records, length as usize)?;
                if records == LOST && (1..=MOST_LOST).contains(&count) {
                    lost += u64::from(count);
                } else {
                    payload = payload_of(&records, count).ok_or_else(|| chunks.damage())?;
                    info.records += u64::from(count);
                    info.bytes += payload as u64;
                }
            }
            Item::Metadata { .. } if info.partitions > 0 => {}
            Item::End { partitions, records }
                if (partitions, records) == (info.partitions, info.records + lost) =>
            {
                return chunks.finish().map(|()| info);
            }
            _ => return Err(chunks.damage()),
        }
        visit.iter_mut().try_for_each(|visit| visit(item, &records, payload))?;
    }
}

fn next<'a>(chunks: &mut ChunkReader, head: &'a mut Vec<u8>) -> Result<Item<'a>> {
    chunks.read(head, size_of::<u16>())?;
    let length = u16::from_le_bytes([head[0], head[1]]);
    chunks.read(head, length.into())?;
    postcard::from_bytes(head).map_err(|_| chunks.damage())
}

/// The payload bytes, if these are exactly `count` records.
fn payload_of(records: &[u8], count: u32) -> Option<usize> {
    let (found, payload, end) = Records::at(records, 0)
        .fold((0, 0, 0), |(found, payload, _), range| {
            (found + 1, payload + range.len(), range.end)
        });
    ((found, end) == (count, records.len())).then_some(payload)
}
