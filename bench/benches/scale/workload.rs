//! The records that the measurements append, and the calls that they share.

use anyhow::Result;
use barelog::Error;
use barelog::polled::Core;

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const RECORD: usize = 256;

/// Asks again for as long as the core is busy.
pub(crate) fn retry_while_busy<T>(
    core: &mut Core,
    mut ask: impl FnMut(&mut Core) -> barelog::Result<T>,
) -> Result<T> {
    loop {
        match ask(core) {
            Err(Error::Busy(_)) => core.wait(std::time::Duration::from_millis(10)),
            answer => return Ok(answer?),
        }
    }
}

pub(crate) fn checkpoint(core: &mut Core) -> Result<()> {
    let token = core.checkpoint()?;
    Ok(core.wait_for(&token)?)
}

/// A record that no other seed gives, and that does not compress.
pub(crate) fn record(seed: u64) -> [u8; RECORD] {
    let mut bytes = [0; RECORD];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
