//! Frames: the unit that is checksummed, and that is lost when a block is.
//!
//! After the header come batches, each as two varints (its time less the frame's, and its count)
//! and then its records.

use std::ops::Range;

use barelog_nvme::{Address, Extent, Frozen, Salt};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::place::LONGEST;
use crate::records::take_varint;
use crate::{Generation, Offset, PartitionId, RecordBatch, Records, Span, Timestamp};

/// The length of a frame's header.
pub const FRAME_HEADER: usize = size_of::<Header>();
const _: () = assert!(FRAME_HEADER == 44);

/// It says whose the frame is and has its own checksum, so a search can find it without an index.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Header {
    checksum: U32,
    generation: U32,
    partition: U64,
    first_offset: U64,
    timestamp: U64,
    count: U32,
    payload_length: U32,
    payload_checksum: U32,
}

impl Header {
    /// A header that is complete but for its place. `frame` says what all its batches hold.
    pub(crate) fn new(
        partition: PartitionId,
        frame: RecordBatch<usize>,
        payload_checksum: u32,
    ) -> Self {
        Self {
            checksum: 0.into(),
            generation: 0.into(),
            partition: partition.0.into(),
            first_offset: frame.first_offset.0.into(),
            timestamp: frame.timestamp.0.into(),
            count: frame.count.into(),
            payload_length: (frame.records as u32).into(),
            payload_checksum: payload_checksum.into(),
        }
    }

    fn expected_checksum(&self, salt: Salt, address: Address) -> u32 {
        salt.checksum(address, u64::from(self.generation.get()), &self.as_bytes()[4..])
    }

    /// Whether it is intact, and was written at this address in this generation.
    pub(crate) fn is_of(&self, salt: Salt, address: Address, generation: Generation) -> bool {
        self.generation.get() == generation.0
            && self.checksum.get() == self.expected_checksum(salt, address)
    }

    /// Ties the frame at the start of `bytes` to its place, and returns its length.
    pub(crate) fn stamp(
        bytes: &mut [u8],
        salt: Salt,
        at: Address,
        generation: Generation,
    ) -> usize {
        let (header, _) = Self::mut_from_prefix(bytes).expect("a frame begins with a header");
        header.generation = generation.0.into();
        header.checksum = header.expected_checksum(salt, at).into();
        FRAME_HEADER + header.payload_length.get() as usize
    }
}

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
    /// A checked batch, and where its records lie in the span's bytes.
    Batch(RecordBatch<Range<usize>>),
    /// Damage. The steps go on after it.
    Lost(Lost),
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
}

impl Frames {
    /// A walk over the batches of `span` that hold any of `wanted`. The last is cut to end there.
    pub fn new(salt: Salt, partition: PartitionId, span: Span, wanted: Range<Offset>) -> Self {
        Self { salt, partition, span, wanted, position: 0, frame: None }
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
                None => self.position = self.frame.take().map_or(self.position, |frame| frame.0),
            }
        }
        None
    }

    /// All the batches, each with its part of the span's `bytes`, unless any is lost.
    pub fn all_intact(mut self, bytes: &Frozen) -> Option<Vec<RecordBatch<Frozen>>> {
        let batch = |step| match step {
            Scanned::Batch(batch) => Some(batch.with(bytes.slice(batch.records.clone()))),
            Scanned::Lost(_) => None,
        };
        std::iter::from_fn(|| self.next(bytes)).map(batch).collect()
    }

    fn next_batch(&mut self, bytes: &[u8]) -> Option<RecordBatch<Range<usize>>> {
        let (end, frame_time, first_offset) = self.frame?;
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
            let first_offset = Offset(header.first_offset.get());
            if first_offset > self.wanted.start {
                resumes_at = resumes_at.min(first_offset);
                break;
            }
            if first_offset + header.count.get() <= self.wanted.start {
                damaged_from = payload.end;
            } else if header.payload_checksum.get() == crc32c::crc32c(&bytes[payload.clone()]) {
                self.frame = Some((payload.end, Timestamp(header.timestamp.get()), first_offset));
                self.position = payload.start;
                return None;
            }
            self.position = payload.end;
        }
        let place = &self.span.place;
        let extent = place.parts(damaged_from..self.position).next().unwrap_or(place.extents()[0]);
        Some(Lost { offsets: self.wanted.start..resumes_at, extent })
    }

    fn header_at(&self, bytes: &[u8]) -> Option<(Header, Range<usize>)> {
        let (header, rest) = Header::read_from_prefix(&bytes[self.position..]).ok()?;
        let (start, length) = (self.position + FRAME_HEADER, header.payload_length.get() as usize);
        let intact = header.partition.get() == self.partition.0
            && length <= rest.len()
            && header.is_of(
                self.salt,
                self.span.place.address_at(self.position),
                self.span.generation,
            );
        intact.then(|| (header, start..start + length))
    }
}

/// The frames whose headers lie whole in `bytes`, which were read at `start`. Each is given as a span
/// of its own in one extent, and its payload is not checked.
pub fn find_frames(
    salt: Salt,
    start: Address,
    bytes: &[u8],
) -> impl Iterator<Item = (PartitionId, RecordBatch<Span>)> {
    bytes.windows(FRAME_HEADER).zip(0..).filter_map(move |(bytes, position)| {
        let (header, address) = (Header::ref_from_bytes(bytes).ok()?, start + position);
        let (partition, length) = (header.partition.get(), u64::from(header.payload_length.get()));
        let (first_offset, count) = (Offset(header.first_offset.get()), header.count.get());
        let generation = Generation(header.generation.get());
        // Few bytes get as far as the checksum.
        let plausible = partition < 1 << 48 && count > 0 && (1..LONGEST).contains(&length);
        (plausible
            && first_offset + count <= Offset::MAX
            && header.is_of(salt, address, generation))
        .then(|| {
            let timestamp = Timestamp(header.timestamp.get());
            let place = Extent::new(address, FRAME_HEADER as u64 + length).into();
            let records = Span { first_offset, timestamp, generation, place };
            (PartitionId(partition), RecordBatch { first_offset, timestamp, count, records })
        })
    })
}

/// The salt of the frame at the start of `bytes`, which were read at `address`, if a frame is there.
/// Its payload's checksum shows that, since that one needs no salt.
pub fn salt_of_frame(address: Address, bytes: &[u8]) -> Option<Salt> {
    let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
    let payload = rest.get(..header.payload_length.get() as usize)?;
    let plausible =
        header.partition.get() < 1 << 48 && header.count.get() > 0 && !payload.is_empty();
    (plausible && header.payload_checksum.get() == crc32c::crc32c(payload)).then(|| {
        let generation = header.generation.get().into();
        Salt::recover(header.checksum.get(), address, generation, &header.as_bytes()[4..])
    })
}

/// The checksum of the payload of the frame at the start of `bytes`, as its header gives it.
pub(crate) fn payload_checksum(bytes: &[u8]) -> Option<u32> {
    Header::read_from_prefix(bytes).ok().map(|(header, _)| header.payload_checksum.get())
}
