//! When each transfer of the modelled drive ends.

use std::time::{Duration, Instant};

/// So that no sum of times overflows.
const LONGEST_LATENCY: Duration = Duration::from_secs(3600);

/// A drive with no volatile cache, for [`open_modelled`](crate::null::open_modelled).
///
/// The transfers' bytes cross one link, in the order of submission. Their latencies overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Model {
    /// How long an idle drive takes to read or write 4 KiB. The default is 10 µs, and more than an
    /// hour counts as an hour.
    pub latency: Duration,
    /// The bytes that the link carries in a second, or 0 for no limit. The default is 3 GB.
    pub bandwidth: u64,
    /// Whether the drive drops the writes that the null device drops. That saves the polling thread
    /// a copy, which a real drive would make by itself. By default, every write is kept in memory.
    pub lossy: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self { latency: Duration::from_micros(10), bandwidth: 3_000_000_000, lossy: false }
    }
}

/// The link that all of a drive's transfers share.
pub(super) struct Link {
    bandwidth: u64,
    sector: u64,
    /// From a transfer's last byte to its end: the latency, less one sector's time on the link.
    delay: Duration,
    /// When the last byte that was scheduled has crossed.
    free_at: Instant,
}

impl Link {
    pub(super) fn new(&Model { latency, bandwidth, .. }: &Model, sector: u64) -> Self {
        let delay = latency.min(LONGEST_LATENCY).saturating_sub(crossing(sector, bandwidth));
        Self { bandwidth, sector, delay, free_at: Instant::now() }
    }

    /// Returns when a transfer that starts `now` ends, which is never before an earlier one does.
    /// A command without data counts as one sector.
    pub(super) fn schedule(&mut self, now: Instant, bytes: u64) -> Instant {
        self.free_at = self.free_at.max(now) + crossing(bytes.max(self.sector), self.bandwidth);
        self.free_at + self.delay
    }
}

/// A transfer has at most 2 GiB, so the product fits.
fn crossing(bytes: u64, bandwidth: u64) -> Duration {
    match bandwidth {
        0 => Duration::ZERO,
        _ => Duration::from_nanos((bytes * 1_000_000_000).div_ceil(bandwidth)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The microsecond at which each transfer ends, given that of its start and its sectors.
    fn ends(bandwidth: u64, transfers: &[(u64, u64)]) -> Vec<u128> {
        let mut link = Link::new(&Model { bandwidth, ..Model::default() }, 4096);
        let zero = Instant::now();
        let end = |&(start, sectors): &(u64, u64)| {
            (link.schedule(zero + Duration::from_micros(start), sectors * 4096) - zero).as_micros()
        };
        transfers.iter().map(end).collect()
    }

    const A_SECTOR_A_MICROSECOND: u64 = 4_096_000_000;

    #[test]
    fn an_idle_drive_takes_its_latency_for_one_sector_and_longer_for_more() {
        assert_eq!(ends(A_SECTOR_A_MICROSECOND, &[(0, 1), (100, 21), (200, 0)]), [10, 130, 210]);
    }

    #[test]
    fn transfers_overlap_in_latency_and_share_the_bandwidth() {
        let transfers = [(0, 1), (0, 1), (0, 50), (5, 1)];
        assert_eq!(ends(A_SECTOR_A_MICROSECOND, &transfers), [10, 11, 61, 62]);
        assert_eq!(ends(0, &transfers), [10, 10, 10, 15]);
    }

    #[test]
    fn no_latency_is_shorter_than_the_link_allows() {
        assert_eq!(ends(A_SECTOR_A_MICROSECOND / 100, &[(0, 1), (0, 1)]), [100, 200]);
    }
}
