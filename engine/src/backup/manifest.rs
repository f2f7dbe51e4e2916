//! Reads and checks a whole backup, and sums up what it holds.

use std::collections::BTreeMap;
use std::ops::Range;

use barelog_nvme::Queue;
use barelog_segments::{LOST, MOST_LOST, Offset, PartitionId, Records, Timestamp};

use super::chunks::ChunkReader;
use super::items::{BackupId, Item, RUN, Visit};
use super::tail::Tail;
use crate::limits::{MAX_PARTITIONS, MAX_PAYLOAD};
use crate::metadata::COMPRESSION;
use crate::{BackupInfo, Key, Progress, Result};

/// What a backup holds.
pub(crate) struct Manifest {
    pub(crate) info: BackupInfo,
    pub(crate) id: BackupId,
    /// If it is incremental, its base and the name that that had.
    pub(crate) base: Option<(BackupId, String)>,
    pub(crate) partitions: BTreeMap<Box<str>, Listed>,
}

/// A partition in a backup.
pub(crate) struct Listed {
    /// Release 0.1 wrote none.
    pub(crate) id: Option<PartitionId>,
    pub(crate) first_offset: Offset,
    /// The records that this backup holds itself. They end where the partition does.
    pub(crate) held: Range<Offset>,
    /// Their encoded length.
    pub(crate) length: u64,
    pub(super) tail: Tail,
    /// The value of its compression in its metadata.
    pub(crate) compression: Option<Box<[u8]>>,
}

impl Listed {
    fn new(
        id: Option<PartitionId>,
        first_offset: Offset,
        from: Offset,
        tail: Tail,
        compression: Option<&[u8]>,
    ) -> Self {
        let compression = compression.map(Into::into);
        Self { id, first_offset, held: from..from, length: 0, tail, compression }
    }
}

/// With `visit`, that gets each item of each partition.
pub(crate) fn read(
    queue: &mut Queue,
    key: Option<&Key>,
    mut visit: Option<&mut Visit>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Manifest> {
    let mut chunks = ChunkReader::new(queue, key)?;
    let (mut head, mut records, mut reported, mut lost) = (Vec::new(), Vec::new(), 0, 0);
    let (Item::Origin { store_id, wal_size, max_size, time }, _) = next(&mut chunks, &mut head)?
    else {
        return Err(chunks.damage());
    };
    let mut info = BackupInfo {
        store_id,
        wal_size,
        max_size,
        time: time.into(),
        base_time: None,
        partitions: 0,
        records: 0,
        bytes: 0,
    };
    let (mut base, mut listed) = (None, Vec::<(Box<str>, Listed)>::new());
    loop {
        let ((item, after), mut payload) = (next(&mut chunks, &mut head)?, 0);
        let (done, total) = chunks.progress();
        if std::mem::replace(&mut reported, done) < done {
            progress(Progress { verifying: visit.is_none(), done, total });
        }
        records.clear();
        let mut compression = None;
        let may_follow = |name: &str| {
            listed.len() < MAX_PARTITIONS && listed.last().is_none_or(|last| *last.0 < *name)
        };
        match item {
            Item::Base { id, name } if base.is_none() && listed.is_empty() => {
                (base, info.base_time) = (Some((id, name.into())), Some(id.time.into()));
            }
            Item::Partition { name, first_offset } if base.is_none() && may_follow(name) => {
                let (id, rest) = postcard::take_from_bytes(after).ok().unzip();
                let tail = Tail::empty(Timestamp(0), first_offset);
                compression =
                    rest.and_then(|rest| postcard::from_bytes::<Option<&[u8]>>(rest).ok()?);
                listed.push((
                    name.into(),
                    Listed::new(id, first_offset, first_offset, tail, compression),
                ));
            }
            Item::Continued { name, first_offset, id, from, tail, compression: value }
                if base.is_some() && may_follow(name) && first_offset <= from =>
            {
                compression = value;
                listed.push((name.into(), Listed::new(Some(id), first_offset, from, tail, value)));
            }
            Item::Run { time, count, length } if length as usize <= MAX_PAYLOAD + RUN => {
                let (_, partition) = listed.last_mut().ok_or_else(|| chunks.damage())?;
                chunks.read(&mut records, length as usize)?;
                if records == LOST && (1..=MOST_LOST).contains(&count) {
                    lost += u64::from(count);
                } else {
                    payload = payload_of(&records, count).ok_or_else(|| chunks.damage())?;
                    info.records += u64::from(count);
                    info.bytes += payload as u64;
                }
                let Listed { held, tail, length, .. } = partition;
                tail.add((held.end, held.end + count), time, &records);
                (held.end, *length) = (held.end + count, *length + records.len() as u64);
            }
            Item::Metadata { .. } if !listed.is_empty() => {}
            Item::End { partitions, records }
                if (partitions, records) == (listed.len() as u64, info.records + lost) =>
            {
                let id = BackupId { time, checksum: chunks.finish()? };
                let info = BackupInfo { partitions, ..info };
                return Ok(Manifest { info, id, base, partitions: listed.into_iter().collect() });
            }
            _ => return Err(chunks.damage()),
        }
        if let Some(visit) = &mut visit {
            visit(item, &records, payload)?;
            if let Some(value) = compression {
                visit(Item::Metadata { key: COMPRESSION, value }, &[], 0)?;
            }
        }
    }
}

/// The next item, and the bytes after its fields.
fn next<'a>(chunks: &mut ChunkReader, head: &'a mut Vec<u8>) -> Result<(Item<'a>, &'a [u8])> {
    chunks.read(head, size_of::<u16>())?;
    let length = u16::from_le_bytes([head[0], head[1]]);
    chunks.read(head, length.into())?;
    postcard::take_from_bytes(head).map_err(|_| chunks.damage())
}

/// The payload bytes, if these are exactly `count` records.
pub(crate) fn payload_of(records: &[u8], count: u32) -> Option<usize> {
    let (found, payload, end) = Records::at(records, 0)
        .fold((0, 0, 0), |(found, payload, _), range| {
            (found + 1, payload + range.len(), range.end)
        });
    ((found, end) == (count, records.len())).then_some(payload)
}
