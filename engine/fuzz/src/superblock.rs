//! The parts of an input are the copies of the superblock. A lone part is both.

use barelog_nvme::Salt;

use crate::exercise::exercise;
use crate::format::superblock::{COPIES, LENGTH};
use crate::specimen::SPECIMEN;
use crate::{SEPARATOR, mend, parts};

const CHECKSUM: std::ops::Range<usize> = 8..12;
const SALT: usize = 24;

/// Both copies at once, and each by itself.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut copy = SPECIMEN.at(COPIES[0])[..160].to_vec();
    copy[CHECKSUM].fill(0);
    vec![[&copy[..], &copy[..]].join(SEPARATOR), copy]
}

/// Returns whether the store was sound.
pub fn run(input: &[u8]) -> bool {
    let disk = SPECIMEN.restore();
    for (address, part) in COPIES.into_iter().zip(parts(input).chain(parts(input))) {
        let mut block = part.to_vec();
        block.resize(LENGTH, 0);
        let salt = Salt(u64::from_le_bytes(*block[SALT..].first_chunk().expect("it is a block")));
        let checksum = salt.checksum(address, 0, &block[CHECKSUM.end..]);
        mend(&mut block[CHECKSUM], &checksum.to_le_bytes());
        disk.poke(address, &block);
    }
    exercise(disk)
}
