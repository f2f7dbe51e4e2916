//! A large batch, written once, as one frame in blocks of its own.

use barelog_nvme::{Buffer, Command};
use zerocopy::{FromBytes, IntoBytes};

use crate::frame::{Header, payload_checksum};
use crate::records::{put_varint, varint_length};
use crate::{Batch, FRAME_HEADER, Format, Frames, PartitionId, Span, Step};

/// A body in memory. Filling it needs nothing from the store, so the copy and the checksum can
/// run outside any lock.
#[derive(Debug)]
pub struct Body {
    buffer: Buffer,
    payload_length: usize,
    checksum: u32,
}

impl Body {
    /// The whole blocks that a body takes, given its records' count and encoded length.
    pub fn length(format: &Format, count: u32, encoded: usize) -> usize {
        format.padded(Self::records_start(count) + encoded)
    }

    fn records_start(count: u32) -> usize {
        FRAME_HEADER + varint_length(0) + varint_length(u64::from(count))
    }

    /// Has `put` write the records into `buffer`, which has the [`length`](Self::length).
    pub fn fill(
        mut buffer: Buffer,
        count: u32,
        encoded: usize,
        put: impl FnOnce(&mut [u8]),
    ) -> Self {
        let mut start = FRAME_HEADER;
        start += put_varint(&mut buffer[start..], 0);
        start += put_varint(&mut buffer[start..], u64::from(count));
        let end = start + encoded;
        put(&mut buffer[start..end]);
        buffer[end..].fill(0);
        let checksum = crc32c::crc32c(&buffer[FRAME_HEADER..end]);
        Self { buffer, payload_length: end - FRAME_HEADER, checksum }
    }

    /// The checksum that its reference in the WAL holds.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    /// Completes the header, and returns the write that puts the body where `batch` says.
    pub fn into_write(
        mut self,
        format: &Format,
        partition: PartitionId,
        batch: Batch<&Span>,
    ) -> Command {
        let header = Header::new(partition, batch.with(self.payload_length), self.checksum);
        self.buffer[..FRAME_HEADER].copy_from_slice(header.as_bytes());
        Self::write(self.buffer, format, batch.records)
    }

    /// The write that puts a body that was read from `old` at `new`. There is none if its header
    /// is damaged, which a new checksum would hide.
    pub fn write_again(buffer: Buffer, format: &Format, old: &Span, new: &Span) -> Option<Command> {
        let (header, _) = Header::read_from_prefix(&buffer).ok()?;
        let intact = header.is_of(format.salt, old.place.start(), old.generation);
        intact.then(|| Self::write(buffer, format, new))
    }

    fn write(mut buffer: Buffer, format: &Format, span: &Span) -> Command {
        Header::stamp(&mut buffer, format.salt, span.place.start(), span.generation);
        Command::write_extents(span.place.0.clone(), buffer.freeze())
    }

    /// Whether `bytes` are the whole body that a reference names.
    pub fn is_intact(
        format: &Format,
        partition: PartitionId,
        batch: Batch<&Span>,
        checksum: u32,
        bytes: &[u8],
    ) -> bool {
        let offsets = batch.first_offset..batch.end();
        let first = Frames::new(format.salt, partition, batch.records.clone(), offsets).next(bytes);
        payload_checksum(bytes) == Some(checksum)
            && matches!(first, Some(Step::Batch(found)) if found.with(()) == batch.with(()))
    }
}
