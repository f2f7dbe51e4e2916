//! What `verify` puts at the end of every sector. So jobs of any block size check each other's.

use anyhow::{Result, ensure};
use barelog_nvme::Address;

pub(super) const SECTOR: usize = 512;
/// Where in a sector its stamp begins.
pub(super) const STAMP: usize = SECTOR - 4;

/// Tells a job's write that was lost from one that landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    Fill,
    Job,
}

fn checksum(contents: &[u8], address: u64, author: Author) -> [u8; 4] {
    let place = crc32c::crc32c(&(address | author as u64).to_le_bytes());
    crc32c::crc32c_append(place, contents).to_le_bytes()
}

pub(super) fn put(bytes: &mut [u8], start: Address, author: Author) {
    for (address, sector) in (start.0..).step_by(SECTOR).zip(bytes.chunks_exact_mut(SECTOR)) {
        let (contents, stamp) = sector.split_at_mut(STAMP);
        stamp.copy_from_slice(&checksum(contents, address, author));
    }
}

pub(super) fn is_intact(sector: &[u8], address: u64, author: Author) -> bool {
    sector[STAMP..] == checksum(&sector[..STAMP], address, author)
}

pub(super) fn check(bytes: &[u8], start: Address, authors: &[Author]) -> Result<()> {
    for (address, sector) in (start.0..).step_by(SECTOR).zip(bytes.chunks_exact(SECTOR)) {
        let is_known = authors.iter().any(|&author| is_intact(sector, address, author));
        ensure!(is_known, "verify failed: the sector at byte {address} is not what was written");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_a_misplaced_and_a_lost_write_are_each_found() {
        let mut bytes = vec![7; 2048];
        put(&mut bytes, Address(4096), Author::Fill);
        check(&bytes[512..], Address(4608), &[Author::Fill]).unwrap();
        check(&bytes, Address(8192), &[Author::Fill]).unwrap_err();
        check(&bytes, Address(4096), &[Author::Job]).unwrap_err();
        bytes[1100] ^= 1;
        let error = check(&bytes, Address(4096), &[Author::Fill]).unwrap_err();
        assert!(error.to_string().contains("byte 5120"), "{error}");
    }
}
