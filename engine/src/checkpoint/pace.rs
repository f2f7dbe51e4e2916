//! Spreads a checkpoint's writes out, so that an append meets one of them at most.

use std::time::Duration;

/// About what one write of a checkpoint holds.
const WRITE: u64 = 256 << 10;
/// A shorter pause is not worth a timer, and a longer one makes no append quicker.
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

/// The pause after each write, for a checkpoint of `bytes` that took `gathered` to come together.
///
/// A checkpoint begins when half of something is used, so the other half lasts about as long
/// again. The pauses take a quarter of that.
pub(super) fn pause(gathered: Duration, bytes: u64) -> Duration {
    let writes = u32::try_from(bytes / WRITE + 1).unwrap_or(u32::MAX);
    let pause = (gathered / 4 / writes).min(LONGEST_PAUSE);
    if pause < SHORTEST_PAUSE { Duration::ZERO } else { pause }
}
