//! Where salts and ids come from.

use fastrand::Rng;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::Result;
use crate::error::system;

/// The kernel's randomness, unless a simulation has given a seed. Each number is drawn by itself:
/// the store's id is shown to anyone, and must say nothing of the salt.
pub(crate) struct Random(Option<Rng>);

impl Random {
    pub(crate) fn new(seed: Option<u64>) -> Self {
        Self(seed.map(Rng::with_seed))
    }

    /// Numbers that differ from those of another `Random` of the same seed.
    pub(crate) fn fork(mut self) -> Self {
        Self(self.0.as_mut().map(Rng::fork))
    }

    pub(crate) fn u64(&mut self) -> Result<u64> {
        if let Some(seeded) = &mut self.0 {
            return Ok(seeded.u64(..));
        }
        let mut bytes = [0; 8];
        fill_randomly(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub(crate) fn u128(&mut self) -> Result<u128> {
        Ok(u128::from(self.u64()?) << 64 | u128::from(self.u64()?))
    }
}

/// Fills at most 256 bytes, which the kernel does whole or not at all.
pub(crate) fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    rustix::io::retry_on_intr(|| getrandom(&mut *bytes, GetRandomFlags::empty()).map(drop))
        .map_err(|error| system(error.into()))
}
