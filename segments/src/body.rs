//! A large batch, written once, as one frame in blocks of its own.

use std::ops::Range;

use barelog_nvme::{Buffer, Command, Frozen};
use zerocopy::{FromBytes, IntoBytes};

use crate::codec::{Compressor, saved_by};
use crate::header::Header;
use crate::records::{LONGEST_VARINT, put_padded_varint, put_varint, varint_length};
use crate::{Bytes, Codec, FRAME_HEADER, Format, Frames, PartitionId, RecordBatch, Scanned, Span};

/// A body in memory. Filling it needs nothing from the store, so the copy and the checksum can
/// run outside any lock.
#[derive(Debug)]
pub struct Body {
    buffer: Buffer,
    /// Where its payload ends.
    end: usize,
    /// Where its records begin in the original payload.
    skip: usize,
    codec: Option<Codec>,
    checksum: u32,
}

/// The records of a body that is being written.
#[derive(Clone, Debug)]
pub struct BodyRecords {
    payload: Frozen,
    skip: usize,
    codec: Option<Codec>,
}

impl BodyRecords {
    /// Whether [`get`](Self::get) has to decompress them.
    pub fn is_compressed(&self) -> bool {
        self.codec.is_some()
    }

    /// The encoded records, unless the codec gets no memory.
    pub fn get(&self) -> Option<Bytes> {
        let payload = match self.codec {
            Some(codec) => Bytes::from(codec.expand(&self.payload)?),
            None => self.payload.clone().into(),
        };
        Some(payload.slice(self.skip..payload.len()))
    }
}

impl Body {
    /// Where a record begins that is written [in place](Self::around).
    pub const IN_PLACE: usize = 64;
    /// The whole blocks that a body takes, given its records' count and encoded length.
    pub fn length(format: &Format, count: u32, encoded: usize) -> usize {
        format.padded(Self::records_start(count) + encoded)
    }

    fn records_start(count: u32) -> usize {
        FRAME_HEADER + varint_length(0) + varint_length(u64::from(count))
    }

    /// Has `put` write the records into `buffer`, which has the [`length`](Self::length). With a
    /// codec it then compresses them, if that frees a block.
    pub fn fill(
        mut buffer: Buffer,
        (count, encoded): (u32, usize),
        (format, codec): (&Format, Option<Codec>),
        put: impl FnOnce(&mut [u8]),
    ) -> Self {
        let mut start = FRAME_HEADER;
        start += put_varint(&mut buffer[start..], 0);
        start += put_varint(&mut buffer[start..], u64::from(count));
        put(&mut buffer[start..start + encoded]);
        let (mut compressor, end) = (Compressor::default(), start + encoded);
        let compressed =
            codec.and_then(|codec| compressor.compress(codec, &buffer[FRAME_HEADER..end]));
        match compressed
            .filter(|payload| format.padded(FRAME_HEADER + payload.len()) < buffer.len())
        {
            None => Self::finish(buffer, start..end, None),
            Some(payload) => {
                let end = FRAME_HEADER + payload.len();
                buffer[FRAME_HEADER..end].copy_from_slice(payload);
                buffer.truncate(format.padded(end));
                Self::finish(buffer, start..end, codec)
            }
        }
    }

    /// What a record of this length that is written in place counts as, for [`length`](Self::length).
    pub fn encoded_in_place(length: usize) -> usize {
        Self::IN_PLACE - Self::records_start(1) + length
    }

    /// A body around one record that is in `buffer` already, at [`IN_PLACE`](Self::IN_PLACE). The
    /// three varints before it are stretched to fill the gap.
    pub fn around(mut buffer: Buffer, format: &Format, length: usize) -> Self {
        const COUNT: usize = FRAME_HEADER + LONGEST_VARINT;
        const RECORD: usize = Body::IN_PLACE - 5;
        buffer.truncate(format.padded(Self::IN_PLACE + length));
        put_padded_varint(&mut buffer[FRAME_HEADER..COUNT], 0);
        put_padded_varint(&mut buffer[COUNT..RECORD], 1);
        put_padded_varint(&mut buffer[RECORD..Self::IN_PLACE], length as u64);
        Self::finish(buffer, RECORD..Self::IN_PLACE + length, None)
    }

    fn finish(
        mut buffer: Buffer,
        Range { start, end }: Range<usize>,
        codec: Option<Codec>,
    ) -> Self {
        buffer[end..].fill(0);
        let checksum = crc32c::crc32c(&buffer[FRAME_HEADER..end]);
        Self { buffer, end, skip: start - FRAME_HEADER, codec, checksum }
    }

    /// The whole blocks that it takes.
    pub fn padded_length(&self) -> usize {
        self.buffer.len()
    }

    /// How many bytes compression has saved.
    pub fn saved(&self) -> u32 {
        self.codec.map_or(0, |_| saved_by(&self.buffer[FRAME_HEADER..], self.end - FRAME_HEADER))
    }

    /// The buffer of a body that is not going to be written.
    pub fn into_buffer(self) -> Buffer {
        self.buffer
    }

    /// The checksum that its reference in the WAL holds.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    /// Completes the header, and returns the write that puts the body where `batch` says, and the
    /// encoded records.
    pub fn into_write(
        mut self,
        format: &Format,
        partition: PartitionId,
        batch: RecordBatch<&Span>,
    ) -> (Command, BodyRecords) {
        let Self { end, skip, codec, checksum, .. } = self;
        let header = Header::new(partition, batch.with(end - FRAME_HEADER), codec, checksum);
        self.buffer[..FRAME_HEADER].copy_from_slice(header.as_bytes());
        let (write, bytes) = Self::write(self.buffer, format, batch.records);
        (write, BodyRecords { payload: bytes.slice(FRAME_HEADER..end), skip, codec })
    }

    /// The write that puts a body that was read from `old` at `new`. There is none if its header
    /// is damaged, which a new checksum would hide.
    pub fn write_again(buffer: Buffer, format: &Format, old: &Span, new: &Span) -> Option<Command> {
        let (header, _) = Header::read_from_prefix(&buffer).ok()?;
        let intact = header.is_of(format.salt, old.place.start(), old.generation);
        intact.then(|| Self::write(buffer, format, new).0)
    }

    fn write(mut buffer: Buffer, format: &Format, span: &Span) -> (Command, Frozen) {
        Header::stamp(&mut buffer, format.salt, span.place.start(), span.generation);
        let bytes = buffer.freeze();
        (Command::write_extents(span.place.0.clone(), bytes.clone()), bytes)
    }

    /// Whether `bytes` are the whole body that a reference names.
    pub fn is_intact(
        format: &Format,
        partition: PartitionId,
        batch: RecordBatch<&Span>,
        checksum: u32,
        bytes: &[u8],
    ) -> bool {
        let offsets = batch.first_offset..batch.end();
        let first = Frames::new(format.salt, partition, batch.records.clone(), offsets).next(bytes);
        Header::ref_from_prefix(bytes)
            .is_ok_and(|(header, _)| header.payload_checksum() == checksum)
            && matches!(first, Some(Scanned::Batch(found)) if found.with(()) == batch.with(()))
    }
}
