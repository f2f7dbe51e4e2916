//! What a store measures of its own work.

use std::time::Duration;

use barelog_wal::Group;
use hdrhistogram::Histogram;

/// A snapshot of a store's work since it was opened, and of its state now. Taking one does no I/O,
/// and its cost does not grow with the partitions; [`Info`](crate::Info) has their shares.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// store.partition("log")?.writer().append(b"entry")?.wait()?;
/// let metrics = store.metrics()?;
/// assert_eq!((metrics.appended_records, metrics.appended_bytes), (1, 5));
/// println!("p99 {:?}, {} bytes free", metrics.commit_latency.p99, metrics.space.free);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metrics {
    /// Records that were admitted.
    pub appended_records: u64,
    /// Their payload bytes.
    pub appended_bytes: u64,
    /// How often admission was answered with `Busy`, whether the caller then waited or not.
    pub busy: u64,
    /// Groups that were proven, seals included.
    pub groups: u64,
    /// The padded bytes that they wrote to the WAL.
    pub wal_bytes: u64,
    /// Bytes of small records, with their framing, that went to their final place and not to the WAL.
    pub packed_bytes: u64,
    /// Bytes that compactions have moved.
    pub compacted_bytes: u64,
    /// Checkpoints that were published.
    pub checkpoints: u64,
    /// Durable writes and flushes.
    pub barriers: u64,
    /// Transfers that read from the device.
    pub device_reads: u64,
    /// Bytes read from the device.
    pub device_bytes_read: u64,
    /// Bytes written to the device.
    pub device_bytes_written: u64,
    /// From admission to acknowledgement, for each partition's oldest submission in each group.
    pub commit_latency: Latency,
    /// From a checkpoint's cut to its publication.
    pub checkpoint_latency: Latency,
    /// Bytes that a checkpoint has yet to release, now.
    pub retained_bytes: u64,
    /// The bytes of the device that the store has, now. A file is longer while it grows.
    pub size: u64,
    /// What holds the space, now.
    pub space: SpaceUse,
    /// How long the device has had its oldest unfinished transfer, now.
    pub oldest_pending_io: Option<Duration>,
}

impl Metrics {
    /// Bytes written to the device for each payload byte, once there is one.
    pub fn write_amplification(&self) -> Option<f64> {
        (self.appended_bytes > 0)
            .then(|| self.device_bytes_written as f64 / self.appended_bytes as f64)
    }
}

/// A distribution of times, to within 1% or a microsecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// How many were measured.
    pub count: u64,
    /// Their sum.
    pub total: Duration,
    /// The median.
    pub p50: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The 99.9th percentile.
    pub p999: Duration,
    /// The longest.
    pub max: Duration,
}

/// What holds a store's space, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpaceUse {
    /// The part of the WAL that awaits a checkpoint.
    pub wal: u64,
    /// Records and their indexes.
    pub records: u64,
    /// The catalog: partitions, their metadata, and the account of used space.
    pub catalog: u64,
    /// What is dropped, and waits for a read or a backup that can still reach it.
    pub pinned: u64,
    /// Where a write failed.
    pub set_aside: u64,
    /// What admission has promised to submissions, and keeps for trims and checkpoints.
    pub reserved: u64,
    /// What new submissions can have without the file growing.
    pub free: u64,
}

/// The counts of the write path.
#[derive(Default)]
pub(crate) struct Meters {
    pub(crate) counts: Metrics,
    pub(crate) commits: Times,
}

impl Meters {
    pub(crate) fn count_appended(&mut self, records: usize, payload: usize) {
        self.counts.appended_records += records as u64;
        self.counts.appended_bytes += payload as u64;
    }

    pub(crate) fn count_group(&mut self, group: &Group) {
        self.counts.groups += 1;
        self.counts.wal_bytes += group.end.position - group.start.position;
    }
}

/// Gathers a [`Latency`].
pub(crate) struct Times {
    microseconds: Histogram<u64>,
    total: Duration,
    least: Option<Duration>,
}

impl Default for Times {
    fn default() -> Self {
        const HOUR: u64 = 3_600_000_000;
        let microseconds = Histogram::new_with_max(HOUR, 2).expect("these bounds are valid");
        Self { microseconds, total: Duration::ZERO, least: None }
    }
}

impl Times {
    pub(crate) fn record(&mut self, time: Duration) {
        self.microseconds.saturating_record(time.as_micros() as u64);
        self.total = self.total.saturating_add(time);
        self.least = Some(self.least.map_or(time, |least| least.min(time)));
    }

    pub(crate) fn least(&self) -> Option<Duration> {
        self.least
    }

    pub(crate) fn summary(&self) -> Latency {
        let (count, total) = (self.microseconds.len(), self.total);
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0]
            .map(|quantile| Duration::from_micros(self.microseconds.value_at_quantile(quantile)));
        Latency { count, total, p50, p99, p999, max }
    }
}
