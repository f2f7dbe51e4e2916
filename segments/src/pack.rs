//! Small batches of many partitions, packed end to end for one large write.

use std::ops::Range;

use barelog_nvme::{Buffer, Command};
use zerocopy::IntoBytes;

use crate::frame::Header;
use crate::records::{LONGEST_VARINT, put_varint};
use crate::{FRAME_HEADER, Format, Generation, PartitionId, RecordBatch, Space, Span};

/// A span ends at about this length. It is what the read of one record costs.
const SPAN_LENGTH: usize = 32 << 10;
/// The most that the two varints before a batch's records take.
const BATCH_PREFIX: usize = LONGEST_VARINT + 5;

/// A buffer that is being filled with frames.
///
/// Batches share a frame only as far as it stays within one block. So a header is spread over
/// many small records, and yet a lost block takes only the batches that it held.
#[derive(Debug)]
pub struct Pack {
    format: Format,
    buffer: Buffer,
    filled: usize,
    /// The frame that is open; its `records` is where it begins.
    frame: Option<RecordBatch<usize>>,
    spans: Vec<Packed>,
}

#[derive(Debug)]
struct Packed {
    partition: PartitionId,
    /// All its records, and their bytes in the buffer.
    contents: RecordBatch<Range<usize>>,
}

impl Pack {
    /// An empty pack in `buffer`, which is whole blocks.
    pub fn new(format: Format, buffer: Buffer) -> Self {
        Self { format, buffer, filled: 0, frame: None, spans: Vec::new() }
    }

    /// The most that a batch with this many encoded bytes adds to a pack.
    pub fn most_for(encoded: usize) -> usize {
        FRAME_HEADER + BATCH_PREFIX + encoded
    }

    /// How many more bytes it takes.
    pub fn room(&self) -> usize {
        self.buffer.len() - self.filled
    }

    /// The space that it needs.
    pub fn padded_length(&self) -> usize {
        self.format.padded(self.filled)
    }

    /// Adds a batch, for [the most](Self::most_for) of which there is [room](Self::room).
    #[inline]
    pub fn push(&mut self, partition: PartitionId, batch: RecordBatch<&[u8]>) {
        let continues = self.spans.last().is_some_and(|span| {
            span.partition == partition
                && span.contents.end() == batch.first_offset
                && span.contents.records.len() < SPAN_LENGTH
        });
        let last_byte = self.filled + BATCH_PREFIX + batch.records.len() - 1;
        let in_one_block = |start: usize| start ^ last_byte < self.format.block_size as usize;
        let shared = |frame: &RecordBatch<usize>| {
            continues && in_one_block(frame.records) && frame.timestamp <= batch.timestamp
        };
        let empty = RecordBatch { count: 0, ..batch };
        let mut frame = self.frame.filter(shared).unwrap_or_else(|| {
            self.close_frame();
            self.filled += FRAME_HEADER;
            empty.with(self.filled - FRAME_HEADER)
        });
        if !continues {
            self.spans.push(Packed { partition, contents: empty.with(frame.records..self.filled) });
        }

        let target = &mut self.buffer[self.filled..];
        let mut length = put_varint(target, batch.timestamp.0 - frame.timestamp.0);
        length += put_varint(&mut target[length..], u64::from(batch.count));
        target[length..length + batch.records.len()].copy_from_slice(batch.records);
        self.filled += length + batch.records.len();
        frame.count += batch.count;
        self.frame = Some(frame);
        if let Some(Packed { contents, .. }) = self.spans.last_mut() {
            contents.count += batch.count;
            contents.records.end = self.filled;
        }
    }

    fn close_frame(&mut self) {
        let (Some(frame), Some(span)) = (self.frame.take(), self.spans.last()) else { return };
        let (header, payload) = self.buffer[frame.records..self.filled].split_at_mut(FRAME_HEADER);
        let checksum = crc32c::crc32c(payload);
        header.copy_from_slice(
            Header::new(span.partition, frame.with(payload.len()), checksum).as_bytes(),
        );
    }

    /// Finds a place for a pack that is not empty, and tells `placed` each span in order.
    /// Returns the write, or `None` if there is no space.
    pub fn into_write(
        mut self,
        space: &mut Space,
        generation: Generation,
        mut placed: impl FnMut(PartitionId, Span),
    ) -> Option<Command> {
        self.close_frame();
        let Self { format, mut buffer, filled, mut spans, .. } = self;
        // A gap after each full pack would make the account of used space grow with the records, and
        // every open reads that. So a long last span takes the padding in, as a body does.
        let block = format.block_size as usize;
        let last = &mut spans.last_mut()?.contents.records;
        if filled >= 32 * block && last.len() >= 4 * block {
            last.end = format.padded(filled);
        }
        let (blocks, place) = space.allocate_exactly(last.end)?;
        buffer.truncate(format.padded(filled));
        buffer[filled..].fill(0);
        let mut position = 0;
        while position < filled {
            let address = place.address_at(position);
            position += Header::stamp(&mut buffer[position..], format.salt, address, generation);
        }
        for Packed { partition, contents } in spans {
            let RecordBatch { first_offset, timestamp, records, .. } = contents;
            placed(
                partition,
                Span { first_offset, timestamp, generation, place: place.slice(records) },
            );
        }
        Some(Command::write_extents(blocks, buffer.freeze()))
    }
}
