//! AES-256 in XTS mode (IEEE 1619), with data units of 4 KiB that are numbered by their addresses.
//!
//! The `aes` crate does the cipher, and this file only adds the tweaks. It hands the cipher a whole
//! unit at a time, so that the CPU works on many blocks at once. The `xts-mode` crate goes block by
//! block, and is ten times slower; the tests compare the two.

use aes::cipher::{Array, BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes256, Aes256Enc, Block};

/// Two keys of AES-256: one for the data, and one for the tweaks.
pub(super) const KEY_LENGTH: usize = 64;
pub(super) const UNIT: usize = 4096;
const BLOCK: usize = 16;

pub(super) struct Xts {
    data: Aes256,
    tweak: Aes256Enc,
}

impl Xts {
    pub(super) fn new(key: &[u8; KEY_LENGTH]) -> Self {
        let ([data, tweak], []) = key.as_chunks() else { unreachable!("it has two halves") };
        Self { data: Aes256::new(data.into()), tweak: Aes256Enc::new(tweak.into()) }
    }

    /// The address and the length are multiples of 16 bytes.
    pub(super) fn encrypt(&self, address: u64, bytes: &mut [u8]) {
        self.apply(address, bytes, |blocks| self.data.encrypt_blocks(blocks));
    }

    /// The address and the length are multiples of 16 bytes.
    pub(super) fn decrypt(&self, address: u64, bytes: &mut [u8]) {
        self.apply(address, bytes, |blocks| self.data.decrypt_blocks(blocks));
    }

    #[inline(always)]
    fn apply(&self, address: u64, bytes: &mut [u8], cipher: impl Fn(&mut [Block])) {
        let (mut rest, []) = bytes.as_chunks_mut::<BLOCK>() else { panic!("a part of a block") };
        let (mut unit, mut skipped) = (address / UNIT as u64, address as usize % UNIT / BLOCK);
        let mut tweaks = [0; UNIT / BLOCK];
        while !rest.is_empty() {
            let blocks;
            (blocks, rest) = rest.split_at_mut(rest.len().min(tweaks.len() - skipped));
            let mut first = Block::from(u128::from(unit).to_le_bytes());
            self.tweak.encrypt_block(&mut first);
            let first = u128::from_le_bytes(first.into());
            let mut tweak = (0..skipped).fold(first, |tweak, _| double(tweak));
            for (block, kept) in blocks.iter_mut().zip(&mut tweaks) {
                *block = (u128::from_le_bytes(*block) ^ tweak).to_le_bytes();
                (*kept, tweak) = (tweak, double(tweak));
            }
            cipher(Array::cast_slice_from_core_mut(blocks));
            for (block, tweak) in blocks.iter_mut().zip(&tweaks) {
                *block = (u128::from_le_bytes(*block) ^ tweak).to_le_bytes();
            }
            (unit, skipped) = (unit + 1, 0);
        }
    }
}

/// Multiplies by the primitive element of GF(2¹²⁸), with no branch on the secret.
#[inline(always)]
fn double(tweak: u128) -> u128 {
    (tweak << 1) ^ ((tweak.cast_signed() >> 127).cast_unsigned() & 0x87)
}

#[cfg(test)]
mod tests {
    use xts_mode::{Xts128, get_tweak_default};

    use super::*;

    /// Vectors 10, 11 and 14 of IEEE 1619-2007: a unit's number, and how its 512 bytes begin.
    #[test]
    fn it_matches_the_published_vectors() {
        let key = hex::decode(
            "2718281828459045235360287471352662497757247093699959574966967627\
             3141592653589793238462643383279502884197169399375105820974944592",
        );
        let xts = Xts::new(&key.unwrap().try_into().unwrap());
        let clear = Vec::from_iter((0..=255).chain(0..=255));
        for (unit, start) in [
            (0xff, "1c3b3a102f770386e4836c99e370cf9bea00803f5e482357a4ae12d414a3e63b"),
            (0xffff, "77a31251618a15e6b92d1d66dffe7b50b50bad552305ba0217a610688eff7e11"),
            (0xff_ffff_ffff, "64497e5a831e4a932c09be3e5393376daa599548b816031d224bbf50a818ed23"),
        ] {
            let mut bytes = clear.clone();
            xts.encrypt(unit * UNIT as u64, &mut bytes);
            assert_eq!(hex::encode(&bytes[..32]), start);
            xts.decrypt(unit * UNIT as u64, &mut bytes);
            assert_eq!(bytes, clear);
        }
    }

    #[test]
    fn any_part_of_several_units_is_as_another_implementation_has_it() {
        let (mut random, mut key) = (fastrand::Rng::with_seed(1), [0; KEY_LENGTH]);
        for _ in 0..50 {
            let (first, mut clear) = (random.u64(..1 << 50), vec![0; 3 * UNIT]);
            random.fill(&mut key);
            random.fill(&mut clear);
            let [data, tweak] = [&key[..32], &key[32..]].map(Aes256::new_from_slice);
            let (theirs, mut expected) =
                (Xts128::new(data.unwrap(), tweak.unwrap()), clear.clone());
            theirs.encrypt_area(&mut expected, UNIT, first.into(), get_tweak_default);

            let start = random.usize(..clear.len() / BLOCK);
            let part = start * BLOCK..random.usize(start..=clear.len() / BLOCK) * BLOCK;
            Xts::new(&key)
                .encrypt(first * UNIT as u64 + part.start as u64, &mut clear[part.clone()]);
            assert!(clear[part.clone()] == expected[part]);
        }
    }
}
