//! Properties of the allocator and the codecs, and the rule that nothing is published unproven.

mod compressed;
mod draft;
mod frames;
mod index;
mod space;

use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Address, Extent, Queue, Salt};
use barelog_segments::{Format, Place, Space};
use proptest::test_runner::{Config as Cases, RngSeed};

const BLOCK: u64 = 4096;
const FORMAT: Format = Format { block_size: BLOCK as u32, salt: Salt(7) };
const AREA: Extent = Extent::new(Address(BLOCK), 127 * BLOCK);

fn seeded() -> Cases {
    Cases { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() }
}

fn disk() -> (Disk, Queue) {
    let mut config = Config::default();
    config.size = AREA.end().0;
    let disk = Disk::new(config);
    (disk.clone(), disk.open().unwrap())
}

/// The area, with every third block in use if it is to be `fragmented`.
fn space(fragmented: bool) -> Space {
    let mut space = Space::new(AREA, BLOCK);
    for block in (1..128).step_by(3).filter(|_| fragmented) {
        assert!(space.claim(Extent::new(Address(block * BLOCK), 1)));
    }
    space
}

fn bytes_at(disk: &Disk, place: &Place) -> Vec<u8> {
    place.extents().iter().flat_map(|&extent| disk.peek(extent)).collect()
}

/// A place as the device would give it, if it is a possible one.
fn place(extents: &[(u64, u64)]) -> Option<Place> {
    postcard::from_bytes(&postcard::to_allocvec(extents).unwrap()).ok()
}
