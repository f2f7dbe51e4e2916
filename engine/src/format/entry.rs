//! What a group holds: entries, end to end, each one change of one partition.

use std::ops::Range;

use barelog_segments::{
    Offset, PartitionId, RecordBatch, Timestamp, put_varint, take_varint, varint_length,
};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::error::Malformed;

/// The most that an [`Change::Append`] entry takes before its records.
pub(crate) const LONGEST_APPEND: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry<'a> {
    // The order of the fields is part of the format.
    pub(crate) partition: PartitionId,
    #[serde(borrow)]
    pub(crate) change: Change<'a>,
}

/// An entry of the kind [`Change::Append`]. Nearly all are, so it has a way to and from its bytes
/// that is several times as quick as serde's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Append {
    pub(crate) partition: PartitionId,
    pub(crate) first_offset: Offset,
    pub(crate) timestamp: Timestamp,
    pub(crate) count: u32,
    pub(crate) length: u32,
}

impl Append {
    const KIND: u8 = 0;

    /// The entry for a batch of a partition.
    #[inline]
    pub(crate) fn of(partition: PartitionId, batch: &RecordBatch<impl AsRef<[u8]>>) -> Self {
        let RecordBatch { first_offset, timestamp, count, ref records } = *batch;
        Self { partition, first_offset, timestamp, count, length: records.as_ref().len() as u32 }
    }

    /// The bytes that it takes, without its records.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        let varints =
            [self.partition.0, self.first_offset.0, self.count.into(), self.length.into()];
        varints.into_iter().map(varint_length).sum::<usize>() + 1 + size_of::<Timestamp>()
    }

    /// Writes it at the start of `target`, and returns the rest.
    #[inline(always)]
    pub(crate) fn put<'a>(&self, target: &'a mut [u8]) -> &'a mut [u8] {
        let mut end = put_varint(target, self.partition.0);
        target[end] = Self::KIND;
        end += 1 + put_varint(&mut target[end + 1..], self.first_offset.0);
        target[end..end + 8].copy_from_slice(&self.timestamp.0.to_le_bytes());
        end += 8 + put_varint(&mut target[end + 8..], self.count.into());
        end += put_varint(&mut target[end..], self.length.into());
        &mut target[end..]
    }

    /// The entry at `position`, if it is a whole one of this kind, and where its records lie.
    #[inline(always)]
    pub(crate) fn take(bytes: &[u8], mut position: usize) -> Option<(Self, Range<usize>)> {
        let partition = PartitionId(take_varint(bytes, &mut position)?);
        bytes.get(position).filter(|&&kind| kind == Self::KIND)?;
        position += 1;
        let first_offset = Offset(take_varint(bytes, &mut position)?);
        let timestamp = Timestamp(u64::from_le_bytes(*bytes.get(position..)?.first_chunk()?));
        position += 8;
        let count = take_varint(bytes, &mut position)?.try_into().ok()?;
        let length: u32 = take_varint(bytes, &mut position)?.try_into().ok()?;
        let end = position.checked_add(length as usize).filter(|&end| end <= bytes.len())?;
        Some((Self { partition, first_offset, timestamp, count, length }, position..end))
    }
}

impl From<Append> for Entry<'_> {
    fn from(Append { partition, first_offset, timestamp, count, length }: Append) -> Self {
        Self { partition, change: Change::Append { first_offset, timestamp, count, length } }
    }
}

/// The entry at `position` that is no [`Append`], and the position after it.
pub(crate) fn take_other(bytes: &[u8], position: usize) -> Result<(Entry<'_>, usize), Malformed> {
    match postcard::take_from_bytes::<Entry>(&bytes[position..]) {
        Ok((Entry { change: Change::Append { .. }, .. }, _)) | Err(_) => Err(Malformed),
        Ok((entry, rest)) => Ok((entry, bytes.len() - rest.len())),
    }
}

/// The entries of a group, each with where in `bytes` the records that follow it lie.
pub(crate) fn entries(
    bytes: &[u8],
) -> impl Iterator<Item = Result<(Entry<'_>, Range<usize>), Malformed>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        (position < bytes.len()).then(|| {
            let found = match Append::take(bytes, position) {
                Some((append, records)) => Ok((append.into(), records)),
                None => take_other(bytes, position).map(|(entry, end)| (entry, end..end)),
            };
            position = found.as_ref().map_or(usize::MAX, |(_, records)| records.end);
            found
        })
    })
}
