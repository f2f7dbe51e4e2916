//! What to run, under fio's names.

use std::time::Duration;

use barelog::IoMode;
use barelog::limits::{MAX_PARTITIONS, MAX_PAYLOAD, MAX_RECORDS};
use clap::builder::{OsStringValueParser, PossibleValuesParser, RangedU64ValueParser};
use clap::{ValueEnum, builder::TypedValueParser};

use crate::engines::Engine;
use crate::target::Filename;
use crate::units::{self, MIB};

/// A store of this size reaches half its retained capacity before it runs short of space, so its
/// checkpoints come as they do in one without a cap.
const DEFAULT_SIZE: u64 = 1024 * MIB;
const SMALLEST_SIZE: u64 = 4 * MIB;
/// An allowance for the framing of a record.
const FRAMING: u64 = 16;

/// The kind of I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Pattern {
    /// Durable appends
    Append,
    /// Sequential reads of blocks
    Read,
    /// Sequential writes of blocks
    Write,
    /// Reads of random blocks
    Randread,
    /// Writes of random blocks
    Randwrite,
}

impl Pattern {
    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Randread)
    }

    pub(crate) fn is_random(self) -> bool {
        matches!(self, Self::Randread | Self::Randwrite)
    }

    /// What fio files the figures under.
    pub(crate) fn direction(self) -> &'static str {
        if self.reads() { "read" } else { "write" }
    }
}

/// One load on one target.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Job {
    /// What to measure
    #[arg(long, value_enum, default_value_t = Engine::Barelog)]
    pub(crate) engine: Engine,
    /// A file, a block device, vfio://0000:01:00.0, or null:// for a device that costs nothing
    #[arg(long, value_name = "DEVICE", value_parser = OsStringValueParser::new().try_map(Filename::parse))]
    pub(crate) filename: Filename,
    /// The kind of I/O
    #[arg(long, value_enum)]
    pub(crate) rw: Pattern,
    /// The bytes in a record or a block
    #[arg(long, value_name = "SIZE", default_value = "4k", value_parser = units::parse_size)]
    pub(crate) bs: u64,
    /// Threads, which are reported as one job
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(4096))]
    pub(crate) numjobs: usize,
    /// Appends or blocks that each thread keeps in flight
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1 << 20))]
    pub(crate) iodepth: usize,
    /// Records in an append
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(MAX_RECORDS))]
    pub(crate) batch: usize,
    /// Partitions that the appends are dealt over; a plain file holds them all in one log
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(MAX_PARTITIONS - 1))]
    pub(crate) partitions: usize,
    /// How long to submit for
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = units::parse_time)]
    pub(crate) runtime: Duration,
    /// The working set: it is written through before the clock starts, and old records are
    /// trimmed to stay within it [default: 1g, or what the load needs]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// barelog's back end for a path
    #[arg(long, default_value = "auto", value_parser = io_mode())]
    pub(crate) io: IoMode,
    /// Drive a polled core on the job's one thread, in place of a store and its thread
    #[arg(long)]
    pub(crate) polled: bool,
    /// Destroy whatever the target holds, not only an earlier run's data
    #[arg(long)]
    pub(crate) force: bool,
}

impl Job {
    /// Says what is wrong with the options, before the target is touched.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.bs == 0 {
            return Err("--bs must be at least 1 byte".into());
        }
        if self.bs.saturating_mul(self.batch as u64) > MAX_PAYLOAD as u64 {
            let limit = MAX_PAYLOAD as u64 / MIB;
            return Err(format!("--bs times --batch is over the limit of {limit}m; lower one"));
        }
        if self.rw == Pattern::Append && self.size() < self.least_size() {
            let least = self.least_size().div_ceil(MIB);
            return Err(format!("--size is too small for this load; give at least {least}m"));
        }
        if self.polled && (self.numjobs > 1 || self.engine != Engine::Barelog) {
            return Err("--polled needs --engine barelog and --numjobs 1".into());
        }
        self.engine.check(self)
    }

    /// The bytes of the working set.
    pub(crate) fn size(&self) -> u64 {
        self.size.unwrap_or_else(|| DEFAULT_SIZE.max(self.least_size()))
    }

    /// Whether the user chose that size.
    pub(crate) fn has_size(&self) -> bool {
        self.size.is_some()
    }

    /// The payload of one append.
    pub(crate) fn append_bytes(&self) -> usize {
        self.bs as usize * self.batch
    }

    /// About what a record takes on the device.
    pub(crate) fn record_footprint(&self) -> u64 {
        self.bs + FRAMING
    }

    /// Each thread may be one append ahead of its trim, and admission reserves an append twice.
    /// The WAL and the records that are kept take about half of a small store.
    fn least_size(&self) -> u64 {
        let appends = self.numjobs as u64 + 2;
        SMALLEST_SIZE.max(3 * appends * self.batch as u64 * self.record_footprint())
    }
}

/// An option's value as the user spells it.
pub(crate) fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    (1..=most as u64).into()
}

fn io_mode() -> impl TypedValueParser<Value = IoMode> {
    PossibleValuesParser::new(["auto", "uring", "sync"]).map(|name| match name.as_str() {
        "uring" => IoMode::Uring,
        "sync" => IoMode::Sync,
        _ => IoMode::Auto,
    })
}
