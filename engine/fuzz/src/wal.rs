//! The parts of an input are the groups after the checkpoint: a header, then entries. Every field
//! of the header that replay uses is mended.

use barelog_wal::Mark;

use crate::exercise::exercise;
use crate::specimen::SPECIMEN;
use crate::{SEPARATOR, mend, parts};

const HEADER: usize = 64;
const CHECKSUM: std::ops::Range<usize> = 4..8;
const ENTRY_BYTES: usize = 44;
const MOST_GROUPS: usize = 32;

/// Each prefix of the real groups.
pub fn seeds() -> Vec<Vec<u8>> {
    let (ring, mut position) = (SPECIMEN.superblock.ring(), SPECIMEN.superblock.wal.position);
    let (mut groups, mut seeds) = (Vec::new(), Vec::new());
    while let bytes = SPECIMEN.at(ring.address(position))
        && bytes.starts_with(b"BLWG")
    {
        let length = u32::from_le_bytes(*bytes[ENTRY_BYTES..].first_chunk().expect("a header"));
        groups.push([&[0; HEADER], &bytes[HEADER..][..length as usize]].concat());
        seeds.push(groups.join(SEPARATOR));
        position += ring.extent_of(length as usize).0;
    }
    seeds
}

/// Returns whether the store was sound.
pub fn run(input: &[u8]) -> bool {
    let (disk, superblock) = (SPECIMEN.restore(), &SPECIMEN.superblock);
    let (ring, mut at) = (superblock.ring(), superblock.wal);
    SPECIMEN.poke(ring.address(at.position), &[0; 64 << 10]);
    for part in parts(input).take(MOST_GROUPS) {
        let mut group = part.to_vec();
        group.resize(part.len().max(HEADER), 0);
        let (header, entries) = group.split_at_mut(HEADER);
        let (address, open, sequence) = (ring.address(at.position), superblock.open, at.sequence);
        let wide = [open.0, at.position, sequence.0, sequence.0].map(u64::to_le_bytes);
        let narrow =
            [at.predecessor, entries.len() as u32, crc32c::crc32c(entries)].map(u32::to_le_bytes);
        mend(header, &[b"BLWG\0\0\0\0", wide.as_flattened(), narrow.as_flattened()].concat());
        let checksum = ring.salt.checksum(address, open.0, &header[CHECKSUM.end..]);
        mend(&mut header[CHECKSUM], &checksum.to_le_bytes());
        let position = at.position + ring.extent_of(entries.len()).0;
        at = Mark { position, sequence: sequence.next(), predecessor: checksum };
        SPECIMEN.poke(address, &group);
    }
    exercise(disk)
}
