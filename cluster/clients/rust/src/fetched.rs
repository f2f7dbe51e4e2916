//! The answer to a range read, and its binary body.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, Bytes};

/// A stored record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the partition.
    pub offset: u64,
    /// When the primary took it, to the microsecond.
    pub time: SystemTime,
    /// Its bytes, which share memory with the other records of the same fetch.
    pub data: Bytes,
}

/// The records of one fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fetched {
    /// Consecutive records. There are none only at or past the end.
    pub records: Vec<Record>,
    /// Where to read on.
    pub next_offset: u64,
    /// The partition's next offset.
    pub end_offset: u64,
}

pub(crate) fn decode(mut body: Bytes) -> Option<Fetched> {
    let (next_offset, end_offset) = (body.try_get_u64().ok()?, body.try_get_u64().ok()?);
    let mut records = Vec::new();
    while !body.is_empty() {
        let time = UNIX_EPOCH.checked_add(Duration::from_micros(body.try_get_u64().ok()?))?;
        let length = body.try_get_u32().ok()? as usize;
        let data = (length <= body.len()).then(|| body.split_to(length))?;
        records.push(Record { offset: 0, time, data });
    }
    let offsets = next_offset.checked_sub(records.len() as u64)?..next_offset;
    records.iter_mut().zip(offsets).for_each(|(record, offset)| record.offset = offset);
    Some(Fetched { records, next_offset, end_offset })
}
