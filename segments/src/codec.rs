//! The compression of a frame's payload: its original length as a varint, and then what the codec
//! made of it.

use std::iter;
use std::sync::Arc;

use crate::records::{LONGEST_VARINT, put_varint, take_varint};

/// The most that a payload expands to. The largest batch fits, with the lengths of its records.
const LONGEST_ORIGINAL: u64 = 72 << 20;
/// A shorter payload gains too little. It stays as it is, and a checkpoint may join more to it.
const SHORTEST_ORIGINAL: usize = 2 << 10;
/// zstd's own default.
const ZSTD_LEVEL: i32 = 3;
/// lz4 is tried on this many bytes of every [`SAMPLED`], before it is given them all.
const SAMPLE: usize = 4 << 10;
const SAMPLED: usize = 64 << 10;

/// A way to compress. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// One block of LZ4.
    Lz4 = 1,
    /// One frame of Zstandard.
    Zstd = 2,
}

impl Codec {
    /// The codec with this number, if there is one.
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Lz4, Self::Zstd].into_iter().find(|&codec| codec as u8 == number)
    }

    /// The original of a payload, unless that is malformed. It allocates only what the payload
    /// claims, and only if such a payload can have been written.
    pub(crate) fn expand(self, payload: &[u8]) -> Option<Arc<[u8]>> {
        let mut start = 0;
        let length =
            take_varint(payload, &mut start).filter(|&length| length <= LONGEST_ORIGINAL)?;
        let mut original: Arc<[u8]> = iter::repeat_n(0, length as usize).collect();
        let (source, target) = (&payload[start..], Arc::get_mut(&mut original)?);
        let found = match self {
            Self::Lz4 => lz4_flex::block::decompress_into(source, target).ok(),
            Self::Zstd => zstd::bulk::decompress_to_buffer(source, target).ok(),
        };
        (found? == original.len()).then_some(original)
    }
}

/// How much shorter a compressed payload of this length is than its original, given its start.
pub(crate) fn saved_by(start: &[u8], length: usize) -> u32 {
    let original = take_varint(start, &mut 0).unwrap_or(0).min(LONGEST_ORIGINAL);
    original.saturating_sub(length as u64) as u32
}

/// The memory that compressing needs, which is kept from one payload to the next.
#[derive(Default)]
pub(crate) struct Compressor {
    zstd: Option<zstd::bulk::Compressor<'static>>,
    output: Vec<u8>,
}

impl Compressor {
    /// The compressed payload, if that is at least a sixteenth shorter.
    pub(crate) fn compress(&mut self, codec: Codec, original: &[u8]) -> Option<&[u8]> {
        if original.len() < SHORTEST_ORIGINAL || original.len() as u64 > LONGEST_ORIGINAL {
            return None;
        }
        // On noise, the repeats in the records' framing keep lz4 from skipping ahead.
        let mut samples = original.chunks(SAMPLED).map(|part| &part[..part.len().min(SAMPLE)]);
        let is_promising = codec != Codec::Lz4
            || original.len() <= 2 * SAMPLE
            || samples.any(|sample| self.run(codec, sample).is_some());
        is_promising.then(|| self.run(codec, original)).flatten()
    }

    fn run(&mut self, codec: Codec, original: &[u8]) -> Option<&[u8]> {
        let room = LONGEST_VARINT + lz4_flex::block::get_maximum_output_size(original.len());
        if self.output.len() < room {
            self.output = vec![0; room];
        }
        let start = put_varint(&mut self.output, original.len() as u64);
        let target = &mut self.output[start..];
        let length = match codec {
            Codec::Lz4 => lz4_flex::block::compress_into(original, target).ok()?,
            Codec::Zstd => {
                let zstd = match &mut self.zstd {
                    Some(zstd) => zstd,
                    empty => empty.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL).ok()?),
                };
                zstd.compress_to_buffer(original, target).ok()?
            }
        };
        (start + length <= original.len() - original.len() / 16)
            .then(|| &self.output[..start + length])
    }
}

impl std::fmt::Debug for Compressor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Compressor").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real payload, with another claim of its original length.
    fn claiming(codec: Codec, length: u64) -> Vec<u8> {
        let payload = Compressor::default().compress(codec, &[7; 10_000]).unwrap().to_vec();
        let (mut start, mut claim) = (0, [0; LONGEST_VARINT]);
        take_varint(&payload, &mut start).unwrap();
        let end = put_varint(&mut claim, length);
        [&claim[..end], &payload[start..]].concat()
    }

    #[test]
    fn a_payload_that_claims_another_length_is_refused() {
        for codec in [Codec::Lz4, Codec::Zstd] {
            assert_eq!(*codec.expand(&claiming(codec, 10_000)).unwrap(), [7; 10_000]);
            // No machine has the memory for the last two.
            for length in [0, 9_999, 10_001, LONGEST_ORIGINAL + 1, 1 << 50, u64::MAX] {
                assert!(codec.expand(&claiming(codec, length)).is_none(), "{length}");
            }
        }
    }
}
