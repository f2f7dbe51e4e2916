//! Records of one partition, gathered in the form that a frame holds them.

use std::ops::Range;

use crate::records::{LONGEST_VARINT, put_varint, take_varint};
use crate::{Offset, RecordBatch, Timestamp};

/// Consecutive records, each a batch of its own. A [`Pack`](crate::Pack) takes them a frame at a
/// time, without looking at each.
#[derive(Debug, Default)]
pub struct Run {
    first_offset: Offset,
    /// The time of the first record, from which the others' times count.
    pub(crate) time: Timestamp,
    pub(crate) bytes: Vec<u8>,
    /// Where in `bytes` each batch ends.
    pub(crate) ends: Vec<u32>,
}

impl Run {
    /// Adds a record, which follows the last one in offset and is no older.
    #[inline]
    pub fn push(&mut self, offset: Offset, time: Timestamp, record: &[u8]) {
        if self.ends.is_empty() {
            (self.first_offset, self.time) = (offset, time);
        }
        let (delay, length) = (time.0 - self.time.0, record.len() as u64);
        if (delay | length) < 1 << 21 {
            // The prefix is made in a register, since a load waits for narrower stores to its bytes.
            let ((delay, first), (length, last)) = (short_varint(delay), short_varint(length));
            let (prefix, end) =
                (delay | (1 | length << 8) << (8 * first), self.bytes.len() + first + 1 + last);
            self.bytes.extend_from_slice(&prefix.to_le_bytes());
            self.bytes.truncate(end);
        } else {
            self.push_long_prefix(delay, length);
        }
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len() as u32);
    }

    #[cold]
    fn push_long_prefix(&mut self, delay: u64, length: u64) {
        for number in [delay, 1, length] {
            let mut varint = [0; LONGEST_VARINT];
            let end = put_varint(&mut varint, number);
            self.bytes.extend_from_slice(&varint[..end]);
        }
    }

    /// How many records it holds.
    #[inline]
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Their bytes, with their lengths and times.
    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    /// Drops the records, and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// Each record, as a batch.
    pub fn batches(&self) -> impl Iterator<Item = RecordBatch<&[u8]>> {
        (0..self.count()).map(|index| self.batch(index))
    }

    pub(crate) fn batch(&self, index: usize) -> RecordBatch<&[u8]> {
        let (bytes, mut position) = (&self.bytes[self.range_of(index..index + 1)], 0);
        let delay = take_varint(bytes, &mut position).expect("`push` wrote it");
        RecordBatch {
            first_offset: self.first_offset + index as u32,
            timestamp: Timestamp(self.time.0 + delay),
            count: 1,
            records: &bytes[position + 1..],
        }
    }

    /// The bytes of some batches.
    pub(crate) fn range_of(&self, batches: Range<usize>) -> Range<usize> {
        let end_before =
            |index: usize| index.checked_sub(1).map_or(0, |last| self.ends[last] as usize);
        end_before(batches.start)..end_before(batches.end)
    }
}

/// The varint of a number below 2^21, as a little-endian integer, and its length.
#[inline]
fn short_varint(number: u64) -> (u64, usize) {
    let spread = (number & 0x7f) | (number << 1 & 0x7f00) | (number << 2 & 0x7f_0000);
    match number {
        ..0x80 => (spread, 1),
        0x80..0x4000 => (spread | 0x80, 2),
        _ => (spread | 0x8080, 3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_lengths_on_each_side_of_a_varints_limits_read_back() {
        let numbers = [0, 0x7f, 0x80, 0x3fff, 0x4000, (1 << 21) - 1, 1 << 21];
        for (delay, length) in
            numbers.into_iter().flat_map(|delay| numbers.map(|length| (delay, length)))
        {
            let (mut run, record) = (Run::default(), vec![7; length as usize]);
            run.push(Offset(5), Timestamp(100), b"first");
            run.push(Offset(6), Timestamp(100 + delay), &record);
            let (batch, mut position) = (run.batch(1), 0);
            assert_eq!(batch.timestamp, Timestamp(100 + delay));
            assert_eq!(take_varint(batch.records, &mut position), Some(length));
            assert!(batch.records[position..] == record);
        }
    }
}
