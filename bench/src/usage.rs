//! What the whole process has used, an engine's own threads included.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use barelog::{BackendKind, Metrics};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

/// The counters at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Reading(Instant, Usage);

/// Their growth between two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) elapsed: Duration,
    pub(crate) user: Duration,
    pub(crate) system: Duration,
    pub(crate) context_switches: u64,
    pub(crate) allocations: u64,
    /// What the kernel sent to all of the machine's disks. Its count for one process is no use: it
    /// charges a whole folio each time that one is dirtied.
    pub(crate) disk_bytes_written: Option<u64>,
    /// From the engines that keep count.
    pub(crate) device: Option<DeviceWork>,
}

impl Reading {
    pub(crate) fn now(device: Option<DeviceWork>) -> Result<Self> {
        let disk_bytes_written = proc_field("/proc/vmstat", "pgpgout ").map(|kib| kib * 1024);
        let usage = getrusage(UsageWho::RUSAGE_SELF).context("cannot read the CPU time")?;
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
        let so_far = Usage {
            elapsed: Duration::ZERO,
            user: duration(usage.user_time()),
            system: duration(usage.system_time()),
            context_switches: switches as u64,
            allocations: crate::allocations::count(),
            disk_bytes_written,
            device,
        };
        Ok(Self(Instant::now(), so_far))
    }

    pub(crate) fn since(self, Self(then, earlier): Self) -> Usage {
        let Self(now, later) = self;
        let disk_bytes = later.disk_bytes_written.zip(earlier.disk_bytes_written);
        let device = later.device.zip(earlier.device);
        Usage {
            elapsed: now - then,
            user: later.user.saturating_sub(earlier.user),
            system: later.system.saturating_sub(earlier.system),
            context_switches: later.context_switches - earlier.context_switches,
            allocations: later.allocations - earlier.allocations,
            disk_bytes_written: disk_bytes.map(|(later, earlier)| later.saturating_sub(earlier)),
            device: device.map(|(later, earlier)| later.combine(earlier, u64::saturating_sub)),
        }
    }
}

impl Usage {
    pub(crate) fn cpu(&self) -> Duration {
        self.user + self.system
    }

    pub(crate) fn percent_of_a_core(&self, time: Duration) -> f64 {
        100.0 * time.div_duration_f64(self.elapsed)
    }
}

/// What an engine asked of its device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceWork {
    pub(crate) backend: BackendKind,
    pub(crate) bytes_written: u64,
    pub(crate) barriers: u64,
    pub(crate) groups: u64,
    pub(crate) checkpoints: u64,
    pub(crate) reads: u64,
    pub(crate) bytes_read: u64,
}

impl DeviceWork {
    pub(crate) fn new(backend: BackendKind, metrics: &Metrics) -> Self {
        Self {
            backend,
            bytes_written: metrics.device_bytes_written,
            barriers: metrics.barriers,
            groups: metrics.groups,
            checkpoints: metrics.checkpoints,
            reads: metrics.device_reads,
            bytes_read: metrics.device_bytes_read,
        }
    }

    /// Count by count.
    pub(crate) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            backend: self.backend,
            bytes_written: with(self.bytes_written, other.bytes_written),
            barriers: with(self.barriers, other.barriers),
            groups: with(self.groups, other.groups),
            checkpoints: with(self.checkpoints, other.checkpoints),
            reads: with(self.reads, other.reads),
            bytes_read: with(self.bytes_read, other.bytes_read),
        }
    }
}

/// The number after `name` at the start of one of the file's lines.
pub(crate) fn proc_field(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
