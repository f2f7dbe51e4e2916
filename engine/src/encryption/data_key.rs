//! The key that the data is encrypted under, and its wrapping by the user's key (RFC 3394).

use std::fmt;
use std::sync::Arc;

use aes::cipher::KeyInit;
use aes_kw::KwAes256;
use barelog_nvme::{Address, Cipher};
use zeroize::Zeroizing;

use super::xts::{self, Xts};
use super::{Key, wiping_stack};
use crate::random::fill_randomly;
use crate::{KeyError, Result};

/// The bytes that stay in clear at the start of an encrypted superblock, or chunk of a backup. They
/// have room for its header and the wrapped key, and are whole blocks of the cipher.
pub(crate) const CLEAR_PREFIX: usize = 112;

/// A data key as it is stored. It has a check of its own, which tells a wrong key from the right.
pub(crate) type WrappedKey = [u8; xts::KEY_LENGTH + 8];

#[derive(Clone)]
pub(crate) struct DataKey {
    secret: Arc<Secret>,
    wrapped: Box<WrappedKey>,
}

struct Secret {
    bytes: Zeroizing<[u8; xts::KEY_LENGTH]>,
    xts: Xts,
}

impl Secret {
    fn new(bytes: Zeroizing<[u8; xts::KEY_LENGTH]>) -> Arc<Self> {
        Arc::new(Self { xts: Xts::new(&bytes), bytes })
    }
}

impl DataKey {
    /// A new one. It comes from the kernel even in a simulation that has a seed.
    pub(crate) fn generate(key: &Key) -> Result<Self> {
        let secret = wiping_stack(|| {
            let mut bytes = Zeroizing::new([0; xts::KEY_LENGTH]);
            fill_randomly(&mut *bytes).map(|()| Secret::new(bytes))
        })?;
        Ok(Self::wrap(secret, key))
    }

    pub(crate) fn unwrap(wrapped: &WrappedKey, key: Option<&Key>) -> Result<Self, KeyError> {
        let key = key.ok_or(KeyError::Missing)?;
        let secret = wiping_stack(|| {
            let mut bytes = Zeroizing::new([0; xts::KEY_LENGTH]);
            KwAes256::new(key.bytes().into()).unwrap_key(wrapped, &mut *bytes).ok()?;
            Some(Secret::new(bytes))
        });
        Ok(Self { secret: secret.ok_or(KeyError::Wrong)?, wrapped: Box::new(*wrapped) })
    }

    /// The same data key, under another key of the user's.
    pub(crate) fn rewrap(&self, key: &Key) -> Self {
        Self::wrap(Arc::clone(&self.secret), key)
    }

    fn wrap(secret: Arc<Secret>, key: &Key) -> Self {
        let mut wrapped = Box::new([0; size_of::<WrappedKey>()]);
        wiping_stack(|| {
            KwAes256::new(key.bytes().into()).wrap_key(&*secret.bytes, &mut *wrapped).map(drop)
        })
        .expect("the lengths fit");
        Self { secret, wrapped }
    }

    pub(crate) fn wrapped(&self) -> &WrappedKey {
        &self.wrapped
    }

    /// The cipher, for a queue.
    pub(crate) fn cipher(&self) -> Arc<dyn Cipher> {
        Arc::clone(&self.secret) as _
    }

    /// Encrypts all but the [`CLEAR_PREFIX`] of bytes that are to be written at `address`.
    pub(crate) fn encrypt_rest(&self, address: Address, bytes: &mut [u8]) {
        let start = address.0 + CLEAR_PREFIX as u64;
        wiping_stack(|| self.secret.xts.encrypt(start, &mut bytes[CLEAR_PREFIX..]));
    }

    /// Undoes [`encrypt_rest`](Self::encrypt_rest).
    pub(crate) fn decrypt_rest(&self, address: Address, bytes: &mut [u8]) {
        self.secret.decrypt(address + CLEAR_PREFIX as u64, &mut bytes[CLEAR_PREFIX..]);
    }
}

impl Cipher for Secret {
    fn encrypt(&self, address: Address, clear: &[u8], target: &mut [u8]) {
        // Each piece is still in the CPU's nearest cache when it is encrypted.
        let pieces = clear.chunks(xts::UNIT).zip(target.chunks_mut(xts::UNIT));
        wiping_stack(|| {
            for (start, (clear, target)) in (address.0..).step_by(xts::UNIT).zip(pieces) {
                target.copy_from_slice(clear);
                self.xts.encrypt(start, target);
            }
        });
    }

    fn decrypt(&self, address: Address, bytes: &mut [u8]) {
        wiping_stack(|| self.xts.decrypt(address.0, bytes));
    }
}

impl PartialEq for DataKey {
    fn eq(&self, other: &Self) -> bool {
        self.wrapped == other.wrapped
    }
}

impl Eq for DataKey {}

impl fmt::Debug for DataKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("DataKey(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Section 4.6 of RFC 3394.
    #[test]
    fn the_wrapping_matches_the_published_vector() {
        let (key, mut wrapped) = (Key::new(&std::array::from_fn(|index| index as u8)), [0; 40]);
        let data = hex::decode("00112233445566778899aabbccddeeff000102030405060708090a0b0c0d0e0f");
        KwAes256::new(key.bytes().into()).wrap_key(&data.unwrap(), &mut wrapped).unwrap();
        assert_eq!(
            hex::encode(wrapped),
            "28c9f404c4b810f4cbccb35cfb87f8263f5786e2d80ed326cbc7f0e71a99f43bfb988b9b7a02dd21"
        );
    }

    #[test]
    fn each_store_has_a_data_key_of_its_own() {
        let key = Key::new(&[1; 32]);
        assert_ne!(DataKey::generate(&key).unwrap(), DataKey::generate(&key).unwrap());
    }
}
