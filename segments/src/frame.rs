//! Frames: the unit that is checksummed, and that is lost when a block is.
//!
//! After the header come batches, each as two varints (its time less the frame's, and its count)
//! and then its records. A frame may hold all of that compressed.

use std::ops::Range;

use barelog_nvme::{Address, Extent, Frozen, Salt};
use zerocopy::FromBytes;

use crate::codec::saved_by;
use crate::header::Header;
use crate::place::LONGEST;
use crate::records::take_varint;
use crate::{
    Bytes, Codec, FRAME_HEADER, Generation, Offset, PartitionId, RecordBatch, Records, Span,
    Timestamp,
};

/// Records whose frames are damaged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lost {
    /// Which records.
    pub offsets: Range<Offset>,
    /// The bytes that should hold them; the first part, if they are in several.
    pub extent: Extent,
}

/// What comes next in a span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scanned {
    /// A checked batch, and where its records lie, for [`Frames::records`].
    Batch(RecordBatch<Range<usize>>),
    /// Damage. The steps go on after it.
    Lost(Lost),
}

/// A part of a span, as it moves to another.
#[derive(Clone, Debug)]
pub enum Piece {
    /// A batch of a plain frame.
    Batch {
        /// The batch.
        batch: RecordBatch<Bytes>,
        /// Whether no earlier piece is of its frame.
        begins_frame: bool,
    },
    /// A compressed frame with its header, from its first wanted record to its very end. It moves
    /// as it is, since it might not compress as well again, and only its length is reserved.
    Compressed {
        /// The frame.
        frame: RecordBatch<Frozen>,
        /// Whether its last records are not wanted, because they were truncated.
        is_cut: bool,
    },
}

impl Piece {
    /// The length of its bytes.
    pub fn length(&self) -> usize {
        match self {
            Self::Batch { batch, .. } => batch.records.len(),
            Self::Compressed { frame, .. } => frame.records.len(),
        }
    }
}

/// Walks the frames of one span, and checks those that it needs.
#[derive(Clone, Debug)]
pub struct Frames {
    salt: Salt,
    partition: PartitionId,
    span: Span,
    /// What is still wanted. Frames may hold more, after a trim or a truncation.
    wanted: Range<Offset>,
    position: usize,
    /// The end of the checked frame at hand, its time, and the offset at `position`.
    frame: Option<(usize, Timestamp, Offset)>,
    /// If that frame is compressed: its payload, in which it and `position` then count, and where
    /// in the span it lies.
    expanded: Option<(Bytes, Range<usize>)>,
}

impl Frames {
    /// A walk over the batches of `span` that hold any of `wanted`. The last is cut to end there.
    pub fn new(salt: Salt, partition: PartitionId, span: Span, wanted: Range<Offset>) -> Self {
        Self { salt, partition, span, wanted, position: 0, frame: None, expanded: None }
    }

    /// The next step. `bytes` are the span's, and the same for each call.
    pub fn next(&mut self, bytes: &[u8]) -> Option<Scanned> {
        while !self.wanted.is_empty() {
            if self.frame.is_none()
                && let Some(lost) = self.enter_frame(bytes)
            {
                self.wanted.start = lost.offsets.end;
                return Some(Scanned::Lost(lost));
            }
            match self.next_batch(bytes) {
                Some(batch) if batch.end() > self.wanted.start => {
                    self.wanted.start = batch.end();
                    return Some(Scanned::Batch(batch));
                }
                Some(_) => {}
                None => self.leave_frame(),
            }
        }
        None
    }

    /// It differs between two batches just if they are of different frames.
    pub fn frame_end(&self) -> Option<usize> {
        self.expanded.as_ref().map(|(_, frame)| frame.end).or(self.frame.map(|(end, ..)| end))
    }

    /// The span's generation.
    pub fn generation(&self) -> Generation {
        self.span.generation
    }

    /// The records of the batch that the last step gave. `bytes` are the span's.
    #[inline]
    pub fn records(&self, bytes: &Frozen, range: Range<usize>) -> Bytes {
        match &self.expanded {
            Some((payload, _)) => payload.slice(range),
            None => bytes.slice(range).into(),
        }
    }

    /// All the batches, each with its records, unless any is lost.
    pub fn all_intact(mut self, bytes: &Frozen) -> Option<Vec<RecordBatch<Bytes>>> {
        let mut batches = Vec::new();
        while let Some(step) = self.next(bytes) {
            let Scanned::Batch(batch) = step else { return None };
            batches.push(batch.with(self.records(bytes, batch.records.clone())));
        }
        Some(batches)
    }

    /// All that is wanted, for a [`Pack`](crate::Pack) to take, unless any is lost.
    pub fn into_pieces(mut self, bytes: &Frozen) -> Option<Vec<Piece>> {
        let (mut pieces, mut frame_end) = (Vec::new(), None);
        while let Some(step) = self.next(bytes) {
            let Scanned::Batch(batch) = step else { return None };
            let Some((_, frame)) = &self.expanded else {
                let end = self.frame_end();
                let batch = batch.with(bytes.slice(batch.records.clone()).into());
                pieces.push(Piece::Batch { batch, begins_frame: end != frame_end });
                frame_end = end;
                continue;
            };
            let frame = bytes.slice(frame.clone());
            let end = Header::of(&frame).contents().end().max(batch.end());
            let count = u32::try_from(end - batch.first_offset).ok()?;
            let frame = RecordBatch { count, ..batch.with(frame) };
            pieces.push(Piece::Compressed { frame, is_cut: end > self.wanted.end });
            self.wanted.start = end;
            self.leave_frame();
        }
        Some(pieces)
    }

    fn leave_frame(&mut self) {
        let end = self.frame.take().map(|frame| frame.0);
        self.position =
            self.expanded.take().map(|(_, frame)| frame.end).or(end).unwrap_or(self.position);
    }

    fn next_batch(&mut self, bytes: &[u8]) -> Option<RecordBatch<Range<usize>>> {
        let (end, frame_time, first_offset) = self.frame?;
        let bytes = self.expanded.as_ref().map_or(bytes, |(payload, _)| payload);
        let (bytes, mut start) = (&bytes[..end], self.position);
        let timestamp = Timestamp(frame_time.0.checked_add(take_varint(bytes, &mut start)?)?);
        let count = take_varint(bytes, &mut start)?.min(self.wanted.end - first_offset);
        let count = u32::try_from(count).ok()?;
        self.position = Records::at(bytes, start).end_of(count)?;
        self.frame = Some((end, frame_time, first_offset + count));
        Some(RecordBatch { first_offset, timestamp, count, records: start..self.position })
    }

    /// Moves to the next intact frame that holds anything wanted, and says what is lost before it.
    fn enter_frame(&mut self, bytes: &[u8]) -> Option<Lost> {
        let mut damaged_from = self.position;
        let mut resumes_at = self.wanted.end;
        while self.position < bytes.len() {
            let Some((header, payload)) = self.header_at(bytes) else {
                self.position += 1;
                continue;
            };
            let contents = header.contents();
            if contents.first_offset > self.wanted.start {
                resumes_at = resumes_at.min(contents.first_offset);
                break;
            }
            if contents.end() <= self.wanted.start {
                damaged_from = payload.end;
            } else if self.open_frame(&header, payload.clone(), bytes).is_some() {
                return None;
            }
            self.position = payload.end;
        }
        let place = &self.span.place;
        let extent = place.parts(damaged_from..self.position).next().unwrap_or(place.extents()[0]);
        Some(Lost { offsets: self.wanted.start..resumes_at, extent })
    }

    /// Makes a frame the one at hand, if its payload is intact.
    fn open_frame(
        &mut self,
        header: &Header,
        mut payload: Range<usize>,
        bytes: &[u8],
    ) -> Option<()> {
        if header.payload_checksum() != crc32c::crc32c(&bytes[payload.clone()]) {
            return None;
        }
        if header.codec_number() != 0 {
            let original =
                Codec::from_number(header.codec_number())?.expand(&bytes[payload.clone()])?;
            let frame = self.position..payload.end;
            payload = 0..original.len();
            self.expanded = Some((original.into(), frame));
        }
        let RecordBatch { first_offset, timestamp, .. } = header.contents();
        (self.frame, self.position) = (Some((payload.end, timestamp, first_offset)), payload.start);
        Some(())
    }

    fn header_at(&self, bytes: &[u8]) -> Option<(Header, Range<usize>)> {
        let (header, rest) = Header::read_from_prefix(&bytes[self.position..]).ok()?;
        let (start, length) = (self.position + FRAME_HEADER, header.payload_length());
        let intact = header.partition() == self.partition
            && length <= rest.len()
            && header.is_of(
                self.salt,
                self.span.place.address_at(self.position),
                self.span.generation,
            );
        intact.then(|| (header, start..start + length))
    }
}

/// How much compression has saved in the frame at the start of `bytes`.
pub(crate) fn saved_in(bytes: &[u8]) -> u32 {
    let header = Header::of(bytes);
    match header.codec_number() {
        0 => 0,
        _ => saved_by(&bytes[FRAME_HEADER..], header.payload_length()),
    }
}

/// The frames whose headers lie whole in `bytes`, which were read at `start`. Each is given as a span
/// of its own in one extent, and its payload is neither checked nor measured.
pub fn find_frames(
    salt: Salt,
    start: Address,
    bytes: &[u8],
) -> impl Iterator<Item = (PartitionId, RecordBatch<Span>)> {
    bytes.windows(FRAME_HEADER).zip(0..).filter_map(move |(bytes, position)| {
        let (header, address) = (Header::ref_from_bytes(bytes).ok()?, start + position);
        let (partition, contents, generation) =
            (header.partition(), header.contents(), header.generation());
        let RecordBatch { first_offset, timestamp, count, records: length } = contents;
        // Few bytes get as far as the checksum.
        let plausible =
            partition.0 < 1 << 48 && count > 0 && (1..LONGEST).contains(&(length as u64));
        (plausible && contents.end() <= Offset::MAX && header.is_of(salt, address, generation))
            .then(|| {
                let place = Extent::new(address, (FRAME_HEADER + length) as u64).into();
                (
                    partition,
                    contents.with(Span { first_offset, timestamp, generation, place, saved: 0 }),
                )
            })
    })
}

/// The salt of the frame at the start of `bytes`, which were read at `address`, if a frame is there.
/// Its payload's checksum shows that, since that one needs no salt.
pub fn salt_of_frame(address: Address, bytes: &[u8]) -> Option<Salt> {
    let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
    let payload = rest.get(..header.payload_length())?;
    let plausible =
        header.partition().0 < 1 << 48 && header.contents().count > 0 && !payload.is_empty();
    (plausible && header.payload_checksum() == crc32c::crc32c(payload))
        .then(|| header.salt_at(address))
}
