//! Spreads a checkpoint's writes out, so that an append meets one of them at most.

use std::time::Duration;

/// About what one write of a checkpoint holds.
const WRITE: u64 = 256 << 10;
/// A shorter rest is not worth a timer, and a longer one makes no append quicker.
const SHORTEST_REST: Duration = Duration::from_micros(250);
const LONGEST_REST: Duration = Duration::from_millis(4);

/// The rest after each write, for a checkpoint of `bytes` that took `gathered` to come together.
///
/// A checkpoint begins when half of something is used, so the other half lasts about as long
/// again. The rests take a quarter of that.
pub(super) fn rest(gathered: Duration, bytes: u64) -> Duration {
    let writes = u32::try_from(bytes / WRITE + 1).unwrap_or(u32::MAX);
    let rest = (gathered / 4 / writes).min(LONGEST_REST);
    if rest < SHORTEST_REST { Duration::ZERO } else { rest }
}
