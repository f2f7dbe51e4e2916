//! Properties of the engine's private structures on the device.

mod codecs;
mod retention;
mod superblocks;

use barelog_segments::{Blob, Generation, Place};
use proptest::test_runner::{Config, RngSeed};

use crate::format::encode;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn bytes_of(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes, value);
    bytes
}

/// Single blocks, with a gap after each.
fn place(start: u64, blocks: u64) -> Place {
    let extents: Vec<_> = (0..blocks).map(|block| (start + block * 8192, 4096_u64)).collect();
    postcard::from_bytes(&bytes_of(&extents)).unwrap()
}

fn blob(place: Place) -> Blob {
    postcard::from_bytes(&bytes_of(&(Generation(1), [0_u8; 4], [&place, &place]))).unwrap()
}
