//! Records as bytes: each is its length, as a varint, and then itself. The WAL and the frames
//! hold the same encoding, so moving a batch is one copy.

use std::ops::Range;

use crate::{Offset, Timestamp};

pub(crate) const LONGEST_VARINT: usize = 10;

/// Stands for all the records of a batch that were discarded, or that a salvage could not recover.
/// It is a length that no record has.
pub const LOST: &[u8] = &[0xff, 0xff, 0xff, 0xff, 0x0f];
/// The most records in such a batch, so that the counts of a span's batches add up within a `u32`.
pub const MOST_LOST: u32 = 1 << 19;

/// The bytes that a varint takes.
#[inline]
pub fn varint_length(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Writes a varint (LEB128) at the start of `target`, and returns its length.
#[inline]
pub fn put_varint(target: &mut [u8], mut number: u64) -> usize {
    let mut length = 0;
    while number >= 0x80 {
        target[length] = number as u8 | 0x80;
        (number, length) = (number >> 7, length + 1);
    }
    target[length] = number as u8;
    length + 1
}

/// Writes a varint that takes all of `target`, with leading zeros where it is shorter.
pub(crate) fn put_padded_varint(target: &mut [u8], mut number: u64) {
    let last = target.len() - 1;
    for (index, byte) in target.iter_mut().enumerate() {
        *byte = number as u8 & 0x7f | u8::from(index < last) << 7;
        number >>= 7;
    }
}

/// Reads the varint at `position`, and moves past it.
#[inline]
pub fn take_varint(bytes: &[u8], position: &mut usize) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.get(*position)?;
        *position += 1;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (shift < 63 || byte <= 1).then_some(number);
        }
    }
    None
}

/// The bytes that a record of this length takes.
#[inline]
pub fn encoded_length(record_length: usize) -> usize {
    varint_length(record_length as u64) + record_length
}

/// Copies a payload. glibc moves a run that is as long as the L2 cache with a loop that first reads
/// all that it is to overwrite, which for a buffer that a device has just read takes twice as long.
#[inline]
pub fn copy(target: &mut [u8], source: &[u8]) {
    const PIECE: usize = 128 << 10;
    if source.len() <= PIECE {
        return target.copy_from_slice(source);
    }
    target
        .chunks_mut(PIECE)
        .zip(source.chunks(PIECE))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

/// Writes a record at the start of `target`, and returns how many bytes it took.
#[inline]
pub fn put_record(target: &mut [u8], record: &[u8]) -> usize {
    let start = put_varint(target, record.len() as u64);
    copy(&mut target[start..start + record.len()], record);
    start + record.len()
}

/// Writes one record, of `length` bytes in these parts, at the start of `target`.
pub fn put_parts<'a>(target: &mut [u8], length: usize, parts: impl Iterator<Item = &'a [u8]>) {
    parts.fold(put_varint(target, length as u64), |start, part| {
        copy(&mut target[start..start + part.len()], part);
        start + part.len()
    });
}

/// Where each record lies in encoded bytes. It ends early at anything malformed.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Records<'a> {
    /// The records from `position` on.
    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    /// The position after the next `count` records, if there are that many, or they are [`LOST`].
    #[inline]
    pub fn end_of(mut self, count: u32) -> Option<usize> {
        let start = self.position;
        match (0..count).try_for_each(|_| self.next().map(drop)) {
            Some(()) => Some(self.position),
            None => (count <= MOST_LOST && self.bytes.get(start..)?.starts_with(LOST))
                .then_some(start + LOST.len()),
        }
    }
}

impl Iterator for Records<'_> {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        let mut start = self.position;
        let length = usize::try_from(take_varint(self.bytes, &mut start)?).ok()?;
        self.position = start.checked_add(length).filter(|&end| end <= self.bytes.len())?;
        Some(start..self.position)
    }
}

/// Records that were appended together to one partition. `B` is their encoded bytes, or says
/// where those are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordBatch<B> {
    /// The offset of the first.
    pub first_offset: Offset,
    /// When they were appended.
    pub timestamp: Timestamp,
    /// How many.
    pub count: u32,
    /// The records.
    pub records: B,
}

impl<B> RecordBatch<B> {
    /// The offset after the last.
    pub fn end(&self) -> Offset {
        self.first_offset + self.count
    }

    /// The same batch, with its records held another way.
    pub fn with<C>(&self, records: C) -> RecordBatch<C> {
        let Self { first_offset, timestamp, count, .. } = *self;
        RecordBatch { first_offset, timestamp, count, records }
    }
}

impl RecordBatch<&[u8]> {
    /// Cuts off the bytes after its last record.
    #[inline]
    pub fn without_surplus(self) -> Self {
        let end = Records::at(self.records, 0).end_of(self.count);
        self.with(&self.records[..end.unwrap_or(self.records.len())])
    }
}
