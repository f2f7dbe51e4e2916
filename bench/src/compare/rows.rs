//! What is compared: each load, the figures that are taken of it, and their targets.

use serde_json::Value;

use self::Against::{Fastest, Fio, Lowest, Nothing, Own};
use self::Target::{AtLeast, AtMost};
use crate::units::MIB;

/// The row whose best peer gives the peak rate.
pub(super) const THREADS: &str = "threads";
/// The paced row's offered rates, as shares of the peak. It runs the first one for longest.
pub(super) const PACES: [f64; 5] = [0.5, 0.15, 0.75, 1.0, 1.5];

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    pub(super) load: Load,
    pub(super) lines: &'static [Line],
    /// The figures that only the details show.
    pub(super) details: &'static [Figure],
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
    Paced,
    Sequential,
    Random,
    Readers,
    Open,
    Idle,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rivals {
    None,
    Peers,
    /// Also fio, with this block size and this many durable writes in flight.
    PeersAndFio(&'static str, u64),
}

/// A number in a child's report.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Figure {
    pub(super) unit: &'static str,
    pointer: &'static str,
    divisor: f64,
}

impl Figure {
    pub(super) fn of(self, report: &Value) -> Option<f64> {
        Some(report.pointer(self.pointer)?.as_f64()? / self.divisor)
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
    Figure { unit, pointer, divisor }
}

const fn line(figure: Figure, against: Against, target: Target) -> Line {
    Line { figure, against, target: Some(target) }
}

const fn shown(figure: Figure) -> Line {
    Line { figure, against: Nothing, target: None }
}

const MEBI: f64 = MIB as f64;
pub(super) const RATE: Figure = figure("records/s", "/jobs/0/write/iops", 1.0);
const BANDWIDTH: Figure = figure("MiB/s", "/jobs/0/write/bw_bytes", MEBI);
const P50: Figure = figure("p50, µs", "/jobs/0/write/clat_ns/percentile/50.000000", 1e3);
const P99: Figure = figure("p99, µs", "/jobs/0/write/clat_ns/percentile/99.000000", 1e3);
const P999: Figure = figure("p99.9, µs", "/jobs/0/write/clat_ns/percentile/99.900000", 1e3);
const CPU: Figure = figure("CPU µs per record", "/jobs/0/cpu_ns_per_io", 1e3);
const ALLOCATIONS: Figure = figure("allocations per record", "/jobs/0/allocations_per_io", 1.0);
const DEVICE_BYTES: Figure =
    figure("device bytes per user byte", "/jobs/0/device/bytes_per_user_byte", 1.0);
const DISK_BYTES: Figure =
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

const COSTS: &[Figure] = &[P50, P99, CPU, DISK_BYTES, CHECKPOINTS];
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

pub(super) static ROWS: [Row; 20] = [
    Row {
        name: "lone",
        title: "1 thread, 256 B, waiting for each",
        load: Load::Append { options: LONE, part: 4, rivals: Rivals::PeersAndFio("4k", 1) },
        lines: &[line(RATE, Fastest, AtLeast(0.97)), line(RATE, Fio, AtLeast(0.97))],
        details: COSTS,
    },
    Row {
        name: THREADS,
        title: "64 threads, 256 B, each waiting",
        load: Load::Append { options: MANY, part: 4, rivals: Rivals::Peers },
        lines: &[line(RATE, Fastest, AtLeast(1.5)), line(P99, Fastest, AtMost(1.0))],
        details: COSTS,
    },
    Row {
        name: "pipelined",
        title: "1 thread, 4,096 × 256 B in flight over 64 partitions",
        load: Load::Append { options: PIPELINED, part: 1, rivals: Rivals::None },
        lines: &[shown(RATE)],
        details: COSTS,
    },
    Row {
        name: "batches",
        title: "1 thread, batches of 1,024 × 256 B",
        load: Load::Append { options: BATCHES, part: 1, rivals: Rivals::Peers },
        lines: &[line(RATE, Fastest, AtLeast(1.2))],
        details: COSTS,
    },
    Row {
        name: "pages",
        title: "16 threads, 4 KiB",
        load: Load::Append { options: PAGES, part: 2, rivals: Rivals::Peers },
        lines: &[line(RATE, Fastest, AtLeast(1.25))],
        details: COSTS,
    },
    Row {
        name: "large",
        title: "8 threads, 1 MiB",
        load: Load::Append { options: LARGE, part: 1, rivals: Rivals::PeersAndFio("1m", 8) },
        lines: &[
            line(BANDWIDTH, Fastest, AtLeast(0.97)),
            line(BANDWIDTH, Fio, AtLeast(0.97)),
            line(CPU, Fastest, AtMost(0.5)),
            line(DEVICE_BYTES, Nothing, AtMost(1.05)),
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
        name: "idle",
        title: "Idle",
        load: Load::Idle,
        lines: &[line(IDLE, Nothing, AtMost(1.0))],
        details: &[],
    },
];
