//! How many bytes of reads the device gets at once while appends go on, since a write waits behind
//! them there. It follows the device's speed.

use std::time::Duration;

/// The limit is what the readers got in this long, or in one and a half of the quickest commits.
/// That is long enough for a device to spend most of it on the transfer.
const SLICE: Duration = Duration::from_micros(200);
const MEASURED_OVER: Duration = Duration::from_millis(10);
const LEAST: u64 = 128 << 10;
const MOST: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct ReadLimit {
    bytes: u64,
    /// When it was last set, and how much had been read.
    since: (Duration, u64),
}

impl ReadLimit {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes.clamp(LEAST, MOST)
    }

    pub(super) fn adjust(&mut self, now: Duration, bytes_read: u64, quickest_commit: Duration) {
        let elapsed = now.saturating_sub(self.since.0);
        if elapsed >= MEASURED_OVER {
            let share = SLICE.max(quickest_commit * 3 / 2).div_duration_f64(elapsed);
            self.bytes = ((bytes_read - self.since.1) as f64 * share) as u64;
            self.since = (now, bytes_read);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_get_over_half_of_any_device_and_hold_a_write_up_for_about_a_slice() {
        for (bytes_a_second, latency) in
            [(650e6, 90e-6), (3.5e9, 90e-6), (7e9, 60e-6), (500e6, 800e-6)]
        {
            let (mut limit, mut read, mut rate) = (ReadLimit::default(), 0, 0.0);
            for round in 1..50 {
                let bytes = limit.bytes() as f64;
                rate = bytes / (latency + bytes / bytes_a_second);
                read += (rate * MEASURED_OVER.as_secs_f64()) as u64;
                limit.adjust(MEASURED_OVER * round, read, Duration::from_secs_f64(1.5 * latency));
            }
            let wait = limit.bytes() as f64 / bytes_a_second;
            assert!(rate > bytes_a_second / 2.0, "{rate} of {bytes_a_second}");
            let brief = wait < SLICE.as_secs_f64().max(1.5 * latency);
            assert!(brief || limit.bytes() == LEAST, "{wait} s on {bytes_a_second}");
        }
    }
}
