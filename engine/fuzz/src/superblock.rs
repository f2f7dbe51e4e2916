//! The parts of an input are the copies of the superblock. A lone part is both.

use barelog_nvme::{Address, Extent, Salt};

use crate::exercise::exercise;
use crate::format::superblock::{COPIES, GrowingWal, LENGTH, Superblock};
use crate::specimen::{SIZE, SPECIMEN};
use crate::{SEPARATOR, mend, parts};

const CHECKSUM: std::ops::Range<usize> = 8..12;
const SALT: usize = 24;
const WRAPPED_KEY: usize = 32;

/// Both copies at once, and each by itself.
pub fn seeds() -> Vec<Vec<u8>> {
    let copy = as_input(&SPECIMEN.superblock);
    vec![[&copy[..], &copy[..]].join(SEPARATOR), copy, with_growing_wal()]
}

/// The WAL has a second part, in free space, which the groups do not reach.
fn with_growing_wal() -> Vec<u8> {
    let mut superblock = SPECIMEN.superblock.clone();
    let parts = [superblock.wal_head(), Extent::new(Address(SIZE - (64 << 10)), 64 << 10)];
    superblock.growing_wal = Some(GrowingWal::new(4 * superblock.wal_size, 0, &parts));
    as_input(&superblock)
}

fn as_input(superblock: &Superblock) -> Vec<u8> {
    let mut block = [0; LENGTH];
    superblock.encode(COPIES[0], &mut block);
    block[CHECKSUM].fill(0);
    if let Some(key) = &superblock.key {
        key.decrypt_rest(COPIES[0], &mut block);
        mend(&mut block[WRAPPED_KEY..], key.wrapped());
    }
    block[..280].to_vec()
}

/// Returns whether the store was sound.
pub fn run(input: &[u8]) -> bool {
    let disk = SPECIMEN.restore();
    for (address, part) in COPIES.into_iter().zip(parts(input).chain(parts(input))) {
        let mut block = part.to_vec();
        block.resize(LENGTH, 0);
        if let Some(key) = &SPECIMEN.superblock.key {
            mend(&mut block[WRAPPED_KEY..], key.wrapped());
            key.encrypt_rest(address, &mut block);
        }
        let salt = Salt(u64::from_le_bytes(*block[SALT..].first_chunk().expect("it is a block")));
        let checksum = salt.checksum(address, 0, &block[CHECKSUM.end..]);
        mend(&mut block[CHECKSUM], &checksum.to_le_bytes());
        disk.poke(address, &block);
    }
    exercise(disk)
}
