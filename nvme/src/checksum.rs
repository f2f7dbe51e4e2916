//! Checksums that tie bytes to their place.

use crate::Address;

/// A random value, fixed when a device is formatted, that enters each of its checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Salt(pub u64);

impl Salt {
    /// The CRC-32C of the salt, `address` and `generation` (each little-endian), then `bytes`.
    ///
    /// The salt rules out what an earlier format left and what a payload imitates, the address
    /// a misdirected write, and the generation the old contents that a lost write leaves behind.
    pub fn checksum(self, address: Address, generation: u64, bytes: &[u8]) -> u32 {
        let prefix = [self.0, address.0, generation].map(u64::to_le_bytes);
        crc32c::crc32c_append(crc32c::crc32c(prefix.as_flattened()), bytes)
    }
}
