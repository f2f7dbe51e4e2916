//! Small batches of many partitions, packed end to end for one large write.

use std::ops::Range;

use barelog_nvme::{Buffer, Command, Frozen};
use zerocopy::IntoBytes;

use crate::codec::Compressor;
use crate::frame::saved_in;
use crate::header::Header;
use crate::records::{LONGEST_VARINT, put_varint};
use crate::{
    Codec, FRAME_HEADER, Format, Generation, Offset, PartitionId, Piece, RecordBatch, Run, Space,
    Span, Timestamp,
};

/// A span ends at about this length. It is what the read of one record costs.
const SPAN_LENGTH: usize = 32 << 10;
/// A span also ends when compression has saved this much in it, since a search by time expands it all.
const SPAN_SAVINGS: u32 = 1 << 20;
/// Or once it has this many records, which only lost ones reach. One more batch still fits a `u32`.
const SPAN_COUNT: u32 = 1 << 30;
/// About this many bytes are compressed together. It is what the read of one record expands.
const CHUNK_LENGTH: usize = 64 << 10;
/// The most that the two varints before a batch's records take.
const BATCH_PREFIX: usize = LONGEST_VARINT + 5;

/// A buffer that is being filled with frames.
///
/// Batches share a frame only as far as it stays within one block. So a header is spread over
/// many small records, and yet a lost block takes only the batches that it held.
///
/// With a codec, such frames gather as a *chunk*. If the chunk then compresses, one frame takes its
/// place.
#[derive(Debug)]
pub struct Pack {
    format: Format,
    buffer: Buffer,
    shares_frames: bool,
    filled: usize,
    /// The frame that is open; its `records` is where it begins.
    frame: Option<RecordBatch<usize>>,
    spans: Vec<Packed>,
    /// Whether the next batch may join the last span.
    span_is_open: bool,
    codec: Option<Codec>,
    /// The last frames, which all count their times from its time. Its `records` is where it begins.
    chunk: Option<RecordBatch<usize>>,
    /// The payloads of a chunk, joined.
    joined: Vec<u8>,
    compressor: Compressor,
    /// How much compressing its chunks has saved.
    saved: usize,
}

#[derive(Debug)]
struct Packed {
    partition: PartitionId,
    /// All its records, and their bytes in the buffer.
    contents: RecordBatch<Range<usize>>,
    last_time: Timestamp,
    saved: u32,
}

/// A span of a pack that has its place.
#[derive(Clone, Debug)]
pub struct Placed {
    /// Whose it is.
    pub partition: PartitionId,
    /// Where it is.
    pub span: Span,
    /// How many records it holds.
    pub count: u32,
    /// The time of the last of them.
    pub last_time: Timestamp,
    /// Its bytes in the pack.
    pub bytes: Range<usize>,
}

impl Pack {
    /// An empty pack in `buffer`, which is whole blocks. Unless it `shares_frames`, each batch has a
    /// frame to itself, but for those that share one already or come in a run.
    pub fn new(format: Format, buffer: Buffer, shares_frames: bool) -> Self {
        let (filled, frame, spans, span_is_open, codec, chunk, joined, compressor, saved) =
            Default::default();
        Self {
            format,
            buffer,
            shares_frames,
            filled,
            frame,
            spans,
            span_is_open,
            codec,
            chunk,
            joined,
            compressor,
            saved,
        }
    }

    /// Has the batches that follow compressed with this codec, or not at all.
    #[inline]
    pub fn compress_with(&mut self, codec: Option<Codec>) {
        if self.codec != codec {
            self.close_chunk();
            self.close_frame();
            self.codec = codec;
        }
    }

    /// The most that a batch with this many encoded bytes adds to a pack.
    pub fn most_for(encoded: usize) -> usize {
        FRAME_HEADER + BATCH_PREFIX + encoded
    }

    /// The most that a run adds to a pack. In each block at most three of its frames begin: one that
    /// reaches on into the next block, one before that, and one for a new span.
    pub fn most_for_run(format: &Format, run: &Run) -> usize {
        let blocks = run.length() / (format.block_size as usize - 3 * FRAME_HEADER) + 2;
        run.length() + (3 * blocks).min(run.count()) * FRAME_HEADER
    }

    /// How many more bytes it takes. It compresses at most twice its length, to bound its work.
    pub fn room(&self) -> usize {
        (self.buffer.len() - self.filled)
            .saturating_sub(self.saved.saturating_sub(self.buffer.len()))
    }

    /// The most space that it needs.
    pub fn padded_length(&self) -> usize {
        self.format.padded(self.filled)
    }

    /// Adds a batch, for [the most](Self::most_for) of which there is [room](Self::room).
    #[inline]
    pub fn push(&mut self, partition: PartitionId, batch: RecordBatch<&[u8]>) {
        self.push_batch(partition, batch, self.shares_frames);
    }

    #[inline]
    fn push_batch(&mut self, partition: PartitionId, batch: RecordBatch<&[u8]>, may_share: bool) {
        let continues =
            self.continues(partition, batch.first_offset, |base| base <= batch.timestamp);
        let last_byte = self.filled + BATCH_PREFIX + batch.records.len() - 1;
        let in_one_block = |start: usize| start ^ last_byte < self.format.block_size as usize;
        let shared = |frame: &RecordBatch<usize>| {
            may_share
                && continues
                && in_one_block(frame.records)
                && frame.timestamp <= batch.timestamp
        };
        let empty = RecordBatch { count: 0, ..batch };
        let mut frame = self.frame.filter(shared).unwrap_or_else(|| {
            self.close_frame();
            self.filled += FRAME_HEADER;
            self.chunk_from(empty.with(self.filled - FRAME_HEADER))
        });
        if !continues {
            self.begin_span(partition, empty.with(frame.records));
        }

        let target = &mut self.buffer[self.filled..];
        let mut length = put_varint(target, batch.timestamp.0 - frame.timestamp.0);
        length += put_varint(&mut target[length..], u64::from(batch.count));
        target[length..length + batch.records.len()].copy_from_slice(batch.records);
        self.filled += length + batch.records.len();
        frame.count += batch.count;
        self.frame = Some(frame);
        self.extend_span(batch.count, batch.timestamp);
    }

    /// Adds a run, for [the most](Self::most_for_run) of which there is [room](Self::room).
    pub fn push_run(&mut self, partition: PartitionId, run: &Run) {
        let (block, mut next) = (self.format.block_size as usize, 0);
        while next < run.count() {
            self.close_frame();
            let first = run.batch(next).with(());
            let continues = self.continues(partition, first.first_offset, |base| base == run.time);
            let start = self.filled;
            if !continues {
                self.begin_span(partition, RecordBatch { count: 0, ..first }.with(start));
            }
            // The frame takes the batches that end in its block, or else one that does not.
            let room = (block - start % block).saturating_sub(FRAME_HEADER);
            let (limit, ends) = (run.range_of(next..next).start + room, &run.ends[next..]);
            let fitting =
                ends[..ends.len().min(room / 3)].partition_point(|&end| end as usize <= limit);
            let batches = next..next + fitting.max(1);
            let bytes = &run.bytes[run.range_of(batches.clone())];
            self.filled += FRAME_HEADER + bytes.len();
            self.buffer[start + FRAME_HEADER..self.filled].copy_from_slice(bytes);
            let count = batches.len() as u32;
            self.frame = Some(self.chunk_from(RecordBatch {
                timestamp: run.time,
                count,
                ..first.with(start)
            }));
            self.extend_span(count, run.batch(batches.end - 1).timestamp);
            next = batches.end;
        }
        self.close_frame();
    }

    /// Adds a part of another span, for [the most](Self::most_for) of whose length there is room.
    pub fn push_piece(&mut self, partition: PartitionId, piece: &Piece) {
        let (frame, is_cut) = match piece {
            Piece::Batch { batch, begins_frame } => {
                let may_share = self.shares_frames || !begins_frame;
                return self.push_batch(partition, batch.with(&batch.records), may_share);
            }
            Piece::Compressed { frame, is_cut } => (frame, *is_cut),
        };
        self.close_frame();
        if !self.continues(partition, frame.first_offset, |_| false) {
            self.begin_span(partition, RecordBatch { count: 0, ..frame.with(self.filled) });
        }
        self.buffer[self.filled..][..frame.records.len()].copy_from_slice(&frame.records);
        self.filled += frame.records.len();
        self.extend_span(frame.count, frame.timestamp);
        self.count_saved(saved_in(&frame.records));
        // Another span has the offsets that were cut, so what follows them does not follow this one.
        self.span_is_open &= !is_cut;
    }

    /// Has the next batch begin a new span, and returns how many spans there are.
    pub fn end_span(&mut self) -> usize {
        self.span_is_open = false;
        self.spans.len()
    }

    /// Whether a batch joins the last span. It ends the chunk first, unless the batch joins that too,
    /// which it may if `suits` accepts the chunk's time.
    #[inline]
    fn continues(
        &mut self,
        partition: PartitionId,
        offset: Offset,
        suits: impl Fn(Timestamp) -> bool,
    ) -> bool {
        let follows = self.span_is_open
            && self.spans.last().is_some_and(|span| {
                span.partition == partition
                    && span.contents.end() == offset
                    && span.contents.count < SPAN_COUNT
            });
        if let Some(chunk) = self.chunk {
            if follows && suits(chunk.timestamp) && self.filled - chunk.records < CHUNK_LENGTH {
                return true;
            }
            self.close_chunk();
        }
        follows
            && self.spans.last().is_some_and(|span| {
                span.contents.records.len() < SPAN_LENGTH && span.saved < SPAN_SAVINGS
            })
    }

    /// Has a new frame join the chunk, or begin one, if there is a codec.
    #[inline]
    fn chunk_from(&mut self, frame: RecordBatch<usize>) -> RecordBatch<usize> {
        match self.codec {
            Some(_) => {
                RecordBatch { timestamp: self.chunk.get_or_insert(frame).timestamp, ..frame }
            }
            None => frame,
        }
    }

    /// Puts one compressed frame in the place of the chunk, if that is shorter.
    #[inline(never)]
    fn close_chunk(&mut self) {
        let (Some(chunk), Some(codec)) = (self.chunk.take(), self.codec) else { return };
        self.close_frame();
        self.joined.clear();
        let mut frames = &self.buffer[chunk.records..self.filled];
        while !frames.is_empty() {
            let payload;
            (payload, frames) =
                frames[FRAME_HEADER..].split_at(Header::of(frames).payload_length());
            self.joined.extend_from_slice(payload);
        }
        let (Some(payload), Some(span)) =
            (self.compressor.compress(codec, &self.joined), self.spans.last_mut())
        else {
            return;
        };
        let count = (span.contents.end() - chunk.first_offset) as u32;
        let contents = RecordBatch { count, ..chunk.with(payload.len()) };
        let header = Header::new(span.partition, contents, Some(codec), crc32c::crc32c(payload));
        self.filled = chunk.records;
        for bytes in [header.as_bytes(), payload] {
            self.buffer[self.filled..][..bytes.len()].copy_from_slice(bytes);
            self.filled += bytes.len();
        }
        span.contents.records.end = self.filled;
        let saved = self.joined.len() - payload.len();
        self.saved += saved;
        self.count_saved(saved as u32);
    }

    fn count_saved(&mut self, saved: u32) {
        if let Some(span) = self.spans.last_mut() {
            span.saved += saved;
        }
    }

    /// `first` has the offset and the time of its first record, and where its first frame begins.
    fn begin_span(&mut self, partition: PartitionId, first: RecordBatch<usize>) {
        let contents = first.with(first.records..self.filled);
        self.spans.push(Packed { partition, contents, last_time: first.timestamp, saved: 0 });
        self.span_is_open = true;
    }

    #[inline]
    fn extend_span(&mut self, count: u32, last_time: Timestamp) {
        if let Some(span) = self.spans.last_mut() {
            span.contents.count += count;
            (span.contents.records.end, span.last_time) = (self.filled, last_time);
        }
    }

    fn close_frame(&mut self) {
        let (Some(frame), Some(span)) = (self.frame.take(), self.spans.last()) else { return };
        let (header, payload) = self.buffer[frame.records..self.filled].split_at_mut(FRAME_HEADER);
        let checksum = crc32c::crc32c(payload);
        header.copy_from_slice(
            Header::new(span.partition, frame.with(payload.len()), None, checksum).as_bytes(),
        );
    }

    /// Finds a place for a pack that is not empty, and tells `placed` each span in order.
    /// Returns the write and its bytes, or `None` if there is no space.
    pub fn into_write(
        mut self,
        space: &mut Space,
        generation: Generation,
        mut placed: impl FnMut(Placed),
    ) -> Option<(Command, Frozen)> {
        self.close_chunk();
        self.close_frame();
        let Self { format, mut buffer, filled, mut spans, .. } = self;
        // A gap after each full pack would make the account of used space grow with the records, and
        // every open reads that. So a last span that is no tail takes the padding in, as a body does.
        let block = format.block_size as usize;
        let last = &mut spans.last_mut()?.contents.records;
        if filled >= 32 * block && last.len() >= block {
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
        for Packed { partition, contents, last_time, saved } in spans {
            let RecordBatch { first_offset, timestamp, count, records: bytes } = contents;
            let span = Span {
                first_offset,
                timestamp,
                generation,
                place: place.slice(bytes.clone()),
                saved,
            };
            placed(Placed { partition, span, count, last_time, bytes });
        }
        let bytes = buffer.freeze();
        Some((Command::write_extents(blocks, bytes.clone()), bytes))
    }
}
