//! The first bytes of a frame.

use barelog_nvme::{Address, Salt};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{Codec, Generation, Offset, PartitionId, RecordBatch, Timestamp};

/// The length of a frame's header.
pub const FRAME_HEADER: usize = size_of::<Header>();
const _: () = assert!(FRAME_HEADER == 44);

/// The number of the payload's codec lies in the bits of its length from this one on.
const CODEC_SHIFT: u32 = 30;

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
    length_and_codec: U32,
    payload_checksum: U32,
}

impl Header {
    /// A header that is complete but for its place. `frame` says what all its batches hold, and how
    /// long the payload is as it is stored.
    pub(crate) fn new(
        partition: PartitionId,
        frame: RecordBatch<usize>,
        codec: Option<Codec>,
        payload_checksum: u32,
    ) -> Self {
        let codec = codec.map_or(0, |codec| codec as u32);
        Self {
            checksum: 0.into(),
            generation: 0.into(),
            partition: partition.0.into(),
            first_offset: frame.first_offset.0.into(),
            timestamp: frame.timestamp.0.into(),
            count: frame.count.into(),
            length_and_codec: (frame.records as u32 | codec << CODEC_SHIFT).into(),
            payload_checksum: payload_checksum.into(),
        }
    }

    /// The header at the start of `bytes`, which are a frame that this process has made or checked.
    pub(crate) fn of(bytes: &[u8]) -> &Self {
        Self::ref_from_prefix(bytes).expect("a frame begins with a header").0
    }

    pub(crate) fn partition(&self) -> PartitionId {
        PartitionId(self.partition.get())
    }

    pub(crate) fn generation(&self) -> Generation {
        Generation(self.generation.get())
    }

    /// What all its batches hold, and how long the payload is as it is stored.
    pub(crate) fn contents(&self) -> RecordBatch<usize> {
        RecordBatch {
            first_offset: Offset(self.first_offset.get()),
            timestamp: Timestamp(self.timestamp.get()),
            count: self.count.get(),
            records: self.payload_length(),
        }
    }

    pub(crate) fn payload_length(&self) -> usize {
        (self.length_and_codec.get() & ((1 << CODEC_SHIFT) - 1)) as usize
    }

    /// Zero if the payload is not compressed.
    pub(crate) fn codec_number(&self) -> u8 {
        (self.length_and_codec.get() >> CODEC_SHIFT) as u8
    }

    pub(crate) fn payload_checksum(&self) -> u32 {
        self.payload_checksum.get()
    }

    fn expected_checksum(&self, salt: Salt, address: Address) -> u32 {
        salt.checksum(address, u64::from(self.generation.get()), &self.as_bytes()[4..])
    }

    /// A salt under which it is intact at this address.
    pub(crate) fn salt_at(&self, address: Address) -> Salt {
        let generation = self.generation.get().into();
        Salt::recover(self.checksum.get(), address, generation, &self.as_bytes()[4..])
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
        FRAME_HEADER + header.payload_length()
    }
}
