//! An input is a list of damage to a real store, each of three bytes of address and one that says what happens there.
//! Nothing is mended, so a salvage has to search for what is left.

use barelog::{salvage, verify};
use barelog_nvme::{Address, Extent};

use crate::format::superblock::first_mirror;
use crate::specimen::{SIZE, SPECIMEN, blank_file, options};

const BLOCK: u64 = 4096;
/// From this kind on, a run of blocks is zeroed. A lower one flips its own bits in one byte.
const ZEROES: u8 = 0xf0;

/// No damage, the loss of both superblocks, and that of their mirror too. An encrypted store has lost its
/// data key then.
pub fn seeds() -> Vec<Vec<u8>> {
    let [low, middle, high, ..] =
        first_mirror(SPECIMEN.superblock.wal_size, BLOCK as u32).0.to_le_bytes();
    let head = [0, 0, 0, ZEROES + 5];
    let all = [head, [low, middle, high, ZEROES]].concat();
    [vec![0; 4], head.into()]
        .into_iter()
        .chain(SPECIMEN.superblock.key.is_none().then_some(all))
        .collect()
}

/// What a salvage makes must be a sound store. Returns whether it made one.
pub fn run(input: &[u8]) -> bool {
    let (disk, target) = (SPECIMEN.restore(), blank_file());
    for &[low, middle, high, kind] in input.as_chunks().0 {
        let address = u64::from(u32::from_le_bytes([low, middle, high, 0])) % SIZE;
        match kind.checked_sub(ZEROES) {
            Some(power) => {
                let start = address / BLOCK * BLOCK;
                disk.poke(Address(start), &vec![0; (BLOCK << power).min(SIZE - start) as usize]);
            }
            None => disk
                .poke(Address(address), &[disk.peek(Extent::new(Address(address), 1))[0] ^ kind]),
        }
    }
    let [from, to] = [disk, &target].map(|disk| disk.open().expect("the last open has ended"));
    let salvaged = salvage(from, to, options(1).wal_size(1 << 20), |_| {});
    if salvaged.is_ok() {
        let found =
            verify(target.open().expect("it is closed"), options(2), |_| {}).expect("it was made");
        assert_eq!(found.damage, []);
    }
    salvaged.is_ok()
}
