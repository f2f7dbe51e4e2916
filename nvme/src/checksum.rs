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

    /// A salt under which [`checksum`](Self::checksum) gives `checksum` for these arguments. A CRC
    /// keeps only 32 bits of its input, so this salt agrees with the true one on every checksum.
    #[doc(hidden)]
    pub fn recover(checksum: u32, address: Address, generation: u64, bytes: &[u8]) -> Self {
        /// Of CRC-32C, in the reflected order of bits.
        const POLYNOMIAL: u32 = 0x82f6_3b78;
        // A CRC is linear, so the salt's part of it can be shifted back out, bit by bit.
        let part = checksum ^ Self(0).checksum(address, generation, bytes);
        let unshift = |register: u32, _| match register >> 31 {
            1 => (register ^ POLYNOMIAL) << 1 | 1,
            _ => register << 1,
        };
        Self((0..8 * (3 * size_of::<u64>() + bytes.len())).fold(part, unshift).into())
    }
}
