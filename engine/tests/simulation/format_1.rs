//! Makes a store as release 0.1 does: with no feature bit, and no mirror.

use barelog_nvme::sim::Disk;
use barelog_nvme::{Address, Extent, Salt};

use crate::faults::{BLOCK, WAL_START};

/// Turns the new, closed store in this extent into one of that format.
pub fn downgrade(disk: &Disk, store: Extent) {
    for address in (0..store.length).step_by(BLOCK as usize) {
        let on_disk = Address(store.start.0 + address);
        let mut block = disk.peek(Extent::new(on_disk, BLOCK));
        if !block.starts_with(b"barelog\0") {
            continue;
        }
        if address < WAL_START {
            block[16..24].fill(0);
            let salt = Salt(u64::from_le_bytes(block[24..32].try_into().unwrap()));
            let checksum = salt.checksum(Address(address), 0, &block[12..]);
            block[8..12].copy_from_slice(&checksum.to_le_bytes());
        } else {
            block.fill(0);
        }
        disk.poke(on_disk, &block);
    }
}
