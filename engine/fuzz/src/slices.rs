//! The parts of an input are the copies of a slice table. A lone part is both.

use barelog::polled::Core;
use barelog::slices::{self, Layout};
use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::slice::COPY_LENGTH;
use barelog_nvme::{Address, Extent, Salt};

use crate::specimen::options;
use crate::{SEPARATOR, mend, parts};

const SIZE: u64 = 8 << 20;
const CHECKSUM: std::ops::Range<usize> = 8..12;
const SALT: usize = 24;
const ENTRIES_CHECKSUM: std::ops::Range<usize> = 56..60;
/// An input leaves out the zeros from here to the first entry.
const FIELDS: usize = 64;
const ENTRIES: usize = 4096;

fn blank() -> Disk {
    let mut config = Config::default();
    (config.size, config.volatile_cache, config.reorders) = (SIZE, false, false);
    Disk::new(config)
}

/// A table of two slices, as one part and as two.
pub fn seeds() -> Vec<Vec<u8>> {
    let disk = blank();
    slices::create(
        disk.open().expect("it is new"),
        &["one", "two"],
        Layout::default().size(2 << 20),
        options(0),
    )
    .expect("they fit");
    let mut copy = disk.peek(Extent::new(Address(0), ENTRIES as u64 + 256));
    copy[CHECKSUM].fill(0);
    copy[ENTRIES_CHECKSUM].fill(0);
    copy.drain(FIELDS..ENTRIES);
    vec![[&copy[..], &copy[..]].join(SEPARATOR), copy]
}

/// A slice that opens must lie within the device, beside the table and the others. Returns whether the table was intact.
pub fn run(input: &[u8]) -> bool {
    let disk = blank();
    for (address, part) in
        [0, COPY_LENGTH as u64].map(Address).into_iter().zip(parts(input).chain(parts(input)))
    {
        let mut copy = part.to_vec();
        copy.resize(copy.len().max(FIELDS), 0);
        copy.splice(FIELDS..FIELDS, [0; ENTRIES - FIELDS]);
        copy.resize(COPY_LENGTH, 0);
        let checksum = crc32c::crc32c(&copy[ENTRIES..]);
        mend(&mut copy[ENTRIES_CHECKSUM], &checksum.to_le_bytes());
        let salt = Salt(u64::from_le_bytes(*copy[SALT..].first_chunk().expect("it is a block")));
        let checksum = salt.checksum(address, 0, &copy[CHECKSUM.end..ENTRIES]);
        mend(&mut copy[CHECKSUM], &checksum.to_le_bytes());
        disk.poke(address, &copy);
    }
    let queue = || disk.open().expect("the last open has ended");
    let Ok(listed) = slices::list(queue(), options(1)) else { return false };
    assert!(Core::open_or_create(queue(), options(1)).is_err(), "a store has replaced the table");
    let mut end = 2 * COPY_LENGTH as u64;
    for slice in &listed {
        if slices::open(&queue(), &slice.name).is_ok() {
            assert!(end <= slice.start && slice.start + slice.size <= SIZE, "{listed:?}");
            end = slice.start + slice.size;
        }
    }
    if let Ok(added) =
        slices::create(queue(), &["added"], Layout::default().size(2 << 20), options(1))
    {
        let mut after = slices::list(queue(), options(1)).expect("it was just written");
        after.retain(|slice| !added.contains(slice));
        assert_eq!(after, listed);
    }
    true
}
