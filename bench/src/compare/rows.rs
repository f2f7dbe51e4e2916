//! What is compared: each load, the figures that are taken of it, and their thresholds.

use serde_json::Value;

use self::Against::{Fastest, Fio, Lowest, Nothing, Own};
use self::Target::{AtLeast, AtMost};
use crate::units::MIB;

/// The row whose best peer gives the peak rate.
pub(super) const THREADS: &str = "threads";
/// The paced row's offered rates, as shares of the peak. It runs the first one for longest.
pub(super) const PACES: [f64; 5] = [0.5, 0.15, 0.75, 1.0, 1.5];

/// The names that stand for several rows.
pub(super) const GROUPS: [&str; 3] = ["appends", "costs", "null"];
/// What barelog's own work adds to a device's, in time and in bytes.
const COST_ROWS: [&str; 5] = ["pipelined-1", "pipelined", "threaded", "modelled", "quiet"];
/// The records in flight in a pipelined load.
pub(super) const IN_FLIGHT: usize = 4096;
/// The latency of the modelled drive, in microseconds.
pub(super) const DRIVE_LATENCY: f64 = 10.0;

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    pub(super) load: Load,
    pub(super) lines: &'static [Line],
    /// The figures that only the details show.
    pub(super) details: &'static [Figure],
}

impl Row {
    pub(super) fn is_called(&self, name: &str) -> bool {
        match name {
            "appends" => self.appends(),
            "costs" => COST_ROWS.contains(&self.name),
            "null" => matches!(self.load, Load::Null { .. }),
            _ => self.name == name,
        }
    }

    /// Whether it is one of the append loads, which run in every folder.
    pub(super) fn appends(&self) -> bool {
        matches!(self.load, Load::Append { .. })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Load {
    /// Appends with these options, on the largest working set divided by `part`.
    Append {
        options: &'static str,
        part: u64,
        rivals: Rivals,
    },
    /// Appends on the null device, perhaps with one core for all threads.
    Null {
        options: &'static str,
        pinned: bool,
    },
    /// A store beside a polled core, both pipelined on the null device.
    Threaded,
    /// A lone writer on the modelled drive.
    Modelled,
    Quiet,
    Paced,
    Sequential,
    Random,
    Readers,
    Open,
    Idle,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rivals {
    Peers,
    /// The peers, with every contender given [`IN_FLIGHT`] records at a time.
    Pipelined,
    /// Also fio, with this block size and this many durable writes in flight.
    PeersAndFio(&'static str, u64),
}

/// A number in a child's report.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Figure {
    pub(super) unit: &'static str,
    pointer: &'static str,
    divisor: f64,
    /// What is subtracted after the division.
    base: f64,
}

impl Figure {
    pub(super) fn of(self, report: &Value) -> Option<f64> {
        Some(report.pointer(self.pointer)?.as_f64()? / self.divisor - self.base)
    }
}

/// A line of the table: barelog's figure, divided by another if there is one.
pub(super) struct Line {
    pub(super) figure: Figure,
    pub(super) against: Against,
    pub(super) target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Against {
    Nothing,
    /// The same figure of the peer with the highest rate.
    Fastest,
    /// That of the peer for which it is lowest.
    Lowest,
    /// That of fio's best ioengine.
    Fio,
    /// Another of barelog's own.
    Own(Figure),
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub(super) fn is_met(self, value: f64) -> bool {
        match self {
            AtLeast(least) => value >= least,
            AtMost(most) => value <= most,
        }
    }
}

const fn figure(unit: &'static str, pointer: &'static str, divisor: f64) -> Figure {
    Figure { unit, pointer, divisor, base: 0.0 }
}

const fn line(figure: Figure, against: Against, target: Target) -> Line {
    Line { figure, against, target: Some(target) }
}

const fn beside(figure: Figure, against: Against) -> Line {
    Line { figure, against, target: None }
}

const fn shown(figure: Figure) -> Line {
    beside(figure, Nothing)
}

const MEBI: f64 = MIB as f64;
pub(super) const RATE: Figure = figure("records/s", "/jobs/0/write/iops", 1.0);
const BANDWIDTH: Figure = figure("MiB/s", "/jobs/0/write/bw_bytes", MEBI);
const P50: Figure = figure("p50, µs", "/jobs/0/write/clat_ns/percentile/50.000000", 1e3);
pub(super) const P99: Figure = figure("p99, µs", "/jobs/0/write/clat_ns/percentile/99.000000", 1e3);
const P999: Figure = figure("p99.9, µs", "/jobs/0/write/clat_ns/percentile/99.900000", 1e3);
pub(super) const CPU: Figure = figure("CPU µs per record", "/jobs/0/cpu_ns_per_io", 1e3);
const ALLOCATIONS: Figure = figure("allocations per record", "/jobs/0/allocations_per_io", 1.0);
pub(super) const DEVICE_BYTES: Figure =
    figure("device bytes per user byte", "/jobs/0/device/bytes_per_user_byte", 1.0);
pub(super) const DISK_BYTES: Figure =
    figure("the machine's disk bytes per user byte", "/jobs/0/disk_bytes_per_user_byte", 1.0);
const CHECKPOINTS: Figure = figure("checkpoints", "/jobs/0/device/checkpoints", 1.0);
const READ_BANDWIDTH: Figure = figure("MiB/s", "/jobs/0/read/bw_bytes", MEBI);
const READ_RATE: Figure = figure("records/s", "/jobs/0/read/iops", 1.0);
const DEVICE_READS: Figure =
    figure("device reads per record", "/jobs/0/device/reads_per_record", 1.0);
const BYTES_READ: Figure =
    figure("KiB read per record", "/jobs/0/device/bytes_read_per_record", 1024.0);
const WRITER_ALONE: Figure = Figure { unit: "the writer's p99 alone, µs", ..P99 };
const READERS_ALONE: Figure = figure("the readers' MiB/s alone", "/jobs/1/read/bw_bytes", MEBI);
const WRITER_BESIDE: Figure =
    figure("the writer's p99, µs", "/jobs/2/write/clat_ns/percentile/99.000000", 1e3);
const READERS_BESIDE: Figure = figure("the readers' MiB/s", "/jobs/3/read/bw_bytes", MEBI);
const READERS_DEVICE: Figure =
    Figure { pointer: "/jobs/3/device/bytes_read_per_record", ..BYTES_READ };
const OPEN: Figure = figure("ms", "/open_ns", 1e6);
const MEMORY: Figure = figure("peak memory, MiB", "/peak_memory_kib", 1024.0);
const IDLE: Figure = figure("percent of a core", "/cpu_percent", 1.0);

const ADDED: Figure = Figure { unit: "µs added at the median", base: DRIVE_LATENCY, ..P50 };
const QUIET_BYTES: Figure = Figure { pointer: "/bytes_per_user_byte", ..DEVICE_BYTES };

const COSTS: &[Figure] = &[RATE, P50, P99, CPU, DEVICE_BYTES, DISK_BYTES, CHECKPOINTS];
const BESIDE_PEERS: &[Line] = &[beside(RATE, Fastest), beside(P99, Fastest), beside(CPU, Fastest)];
const CEILING: &[Line] = &[shown(RATE)];
/// Checkpoints allocate, so "none per append" is one in a hundred at most.
const ONE_CORE: &[Line] =
    &[line(RATE, Nothing, AtLeast(5e6)), line(ALLOCATIONS, Nothing, AtMost(0.01))];

const LONE: &str = "--bs=256";
const MANY: &str = "--bs=256 --numjobs=64";
const PIPELINED: &str = "--bs=256 --iodepth=4096 --partitions=64";
const BATCHES: &str = "--bs=256 --batch=1024";
const PAGES: &str = "--bs=4k --numjobs=16";
const LARGE: &str = "--bs=1m --numjobs=8";

const fn null(name: &'static str, title: &'static str, options: &'static str, pinned: bool) -> Row {
    let lines = if pinned { ONE_CORE } else { CEILING };
    Row {
        name,
        title,
        load: Load::Null { options, pinned },
        lines,
        details: &[P99, CPU, ALLOCATIONS],
    }
}

pub(super) static ROWS: [Row; 24] = [
    Row {
        name: "lone",
        title: "1 thread, 256 B, waiting for each",
        load: Load::Append { options: LONE, part: 4, rivals: Rivals::PeersAndFio("4k", 1) },
        lines: &[beside(RATE, Fastest), beside(RATE, Fio)],
        details: COSTS,
    },
    Row {
        name: THREADS,
        title: "64 threads, 256 B, each waiting",
        load: Load::Append { options: MANY, part: 4, rivals: Rivals::Peers },
        lines: BESIDE_PEERS,
        details: COSTS,
    },
    Row {
        name: "pipelined-1",
        title: "4,096 × 256 B in flight, 1 partition",
        load: Load::Append { options: "--bs=256", part: 1, rivals: Rivals::Pipelined },
        lines: BESIDE_PEERS,
        details: COSTS,
    },
    Row {
        name: "pipelined",
        title: "4,096 × 256 B in flight, 64 partitions",
        load: Load::Append {
            options: "--bs=256 --partitions=64",
            part: 1,
            rivals: Rivals::Pipelined,
        },
        lines: BESIDE_PEERS,
        details: COSTS,
    },
    Row {
        name: "batches",
        title: "1 thread, batches of 1,024 × 256 B",
        load: Load::Append { options: BATCHES, part: 1, rivals: Rivals::Peers },
        lines: BESIDE_PEERS,
        details: COSTS,
    },
    Row {
        name: "pages",
        title: "16 threads, 4 KiB",
        load: Load::Append { options: PAGES, part: 2, rivals: Rivals::Peers },
        lines: BESIDE_PEERS,
        details: COSTS,
    },
    Row {
        name: "large",
        title: "8 threads, 1 MiB",
        load: Load::Append { options: LARGE, part: 1, rivals: Rivals::PeersAndFio("1m", 8) },
        lines: &[
            beside(BANDWIDTH, Fastest),
            beside(BANDWIDTH, Fio),
            beside(CPU, Fastest),
            shown(DEVICE_BYTES),
        ],
        details: COSTS,
    },
    Row {
        name: "paced",
        title: "64 threads, 256 B, at half the peak rate",
        load: Load::Paced,
        lines: &[line(P999, Lowest, AtMost(1.0)), line(CHECKPOINTS, Nothing, AtLeast(1.0))],
        details: &[RATE, P50, P99],
    },
    Row {
        name: "sequential",
        title: "Cold sequential read of 4 KiB records",
        load: Load::Sequential,
        lines: &[line(READ_BANDWIDTH, Fio, AtLeast(0.9))],
        details: &[CPU, BYTES_READ],
    },
    Row {
        name: "random",
        title: "A random 256 B record, once the indexes are cached",
        load: Load::Random,
        lines: &[line(DEVICE_READS, Nothing, AtMost(1.0))],
        details: &[READ_RATE, BYTES_READ, CPU],
    },
    Row {
        name: "readers",
        title: "8 readers of old data beside a steady 256 B writer",
        load: Load::Readers,
        lines: &[
            line(WRITER_BESIDE, Own(WRITER_ALONE), AtMost(3.0)),
            line(READERS_BESIDE, Own(READERS_ALONE), AtLeast(0.5)),
        ],
        details: &[WRITER_ALONE, READERS_ALONE, READERS_DEVICE],
    },
    Row {
        name: "open",
        title: "Cold open after a kill, 256 B records",
        load: Load::Open,
        lines: &[line(OPEN, Lowest, AtMost(0.2))],
        details: &[MEMORY],
    },
    null(
        "null-polled",
        "Null device, one core, 256 B, a polled core",
        "--bs=256 --iodepth=4096 --polled",
        true,
    ),
    null("null-store", "Null device, one core, 256 B, a store", "--bs=256 --iodepth=4096", true),
    null("null-lone", "Null device, 1 thread, 256 B, waiting for each", LONE, false),
    null("null-threads", "Null device, 64 threads, 256 B", MANY, false),
    null("null-pipelined", "Null device, 4,096 × 256 B over 64 partitions", PIPELINED, false),
    null("null-batches", "Null device, batches of 1,024 × 256 B", BATCHES, false),
    null("null-pages", "Null device, 16 threads, 4 KiB", PAGES, false),
    null("null-large", "Null device, 8 threads, 1 MiB", LARGE, false),
    Row {
        name: "threaded",
        title: "Null device, 4,096 × 256 B in flight, a store beside a polled core",
        load: Load::Threaded,
        lines: &[beside(RATE, Fastest)],
        details: &[P99, CPU, ALLOCATIONS],
    },
    Row {
        name: "modelled",
        title: "Modelled drive of 10 µs, 1 thread, 256 B, waiting for each",
        load: Load::Modelled,
        lines: &[shown(ADDED)],
        details: &[RATE, P50, P99, CPU],
    },
    Row {
        name: "quiet",
        title: "Quiet partitions, each given twenty 256 B records over 50 checkpoints",
        load: Load::Quiet,
        lines: &[shown(QUIET_BYTES)],
        details: &[],
    },
    Row {
        name: "idle",
        title: "Idle",
        load: Load::Idle,
        lines: &[line(IDLE, Nothing, AtMost(1.0))],
        details: &[],
    },
];
