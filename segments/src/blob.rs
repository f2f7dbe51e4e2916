//! Metadata, written twice so that it survives the loss of any one block.

use barelog_nvme::{Buffer, Command, Extent, Frozen, IoError};
use serde::{Deserialize, Serialize};

use crate::{Format, Generation, Place, Space};

/// Names the two copies of some metadata. The checksum is here, in the parent, so nothing that
/// lay in those places before can pass for them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    // The order of the fields is part of the format.
    /// Tells it from whatever else has had its places.
    pub generation: Generation,
    #[serde(with = "postcard::fixint::le")]
    checksum: u32,
    /// They share no block with each other, or with anything else.
    pub copies: [Place; 2],
}

/// What the two reads of a [`Blob`] have given.
#[derive(Debug, Default)]
pub struct Choice<'a> {
    /// Its bytes, if either copy has them.
    pub intact: Option<&'a Frozen>,
    /// Where a copy begins that does not.
    pub bad: Option<Extent>,
    /// Why a copy could not be read. An error of the whole device comes first.
    pub unreadable: Option<IoError>,
}

impl Blob {
    /// The space that a blob of this length takes.
    pub fn space_for(format: &Format, length: usize) -> u64 {
        2 * format.padded(length) as u64
    }

    /// Finds two places for `bytes`, and returns the writes, or `None` if there is no space.
    /// `buffer` has the padded length of `bytes`, which are not empty.
    pub fn write(
        format: &Format,
        space: &mut Space,
        generation: Generation,
        bytes: &[u8],
        mut buffer: Buffer,
    ) -> Option<(Self, [Command; 2])> {
        if space.free() < Self::space_for(format, bytes.len()) {
            return None;
        }
        let (first_blocks, first) = space.allocate_exactly(bytes.len())?;
        let (second_blocks, second) = space.allocate_exactly(bytes.len())?;
        buffer[..bytes.len()].copy_from_slice(bytes);
        buffer[bytes.len()..].fill(0);
        let buffer = buffer.freeze();
        let checksum = format.salt.checksum(first.start(), u64::from(generation.0), bytes);
        let writes = [first_blocks, second_blocks]
            .map(|blocks| Command::write_extents(blocks, buffer.clone()));
        Some((Self { generation, checksum, copies: [first, second] }, writes))
    }

    /// Names `bytes` that were found at `place`, of whose other copy nothing is known.
    pub fn of_found(format: &Format, place: Place, bytes: &[u8]) -> Self {
        let checksum = format.salt.checksum(place.start(), 0, bytes);
        Self { generation: Generation(0), checksum, copies: [place.clone(), place] }
    }

    /// Checks what was read from each copy.
    pub fn choose<'a>(
        &self,
        format: &Format,
        reads: [&'a Result<Frozen, IoError>; 2],
    ) -> Choice<'a> {
        let mut choice = Choice::default();
        for (copy, read) in self.copies.iter().zip(reads) {
            match read {
                Ok(bytes) if self.matches(format, bytes) => choice.intact = Some(bytes),
                _ => choice.bad = choice.bad.or(Some(copy.extents()[0])),
            }
        }
        let errors = reads.into_iter().filter_map(|read| read.as_ref().err().copied());
        Choice { unreadable: errors.min_by_key(|error| !error.status.is_device_wide()), ..choice }
    }

    /// Whether `bytes`, read from either copy, are what was written.
    pub fn matches(&self, format: &Format, bytes: &[u8]) -> bool {
        let (address, generation) = (self.copies[0].start(), u64::from(self.generation.0));
        format.salt.checksum(address, generation, bytes) == self.checksum
    }
}
