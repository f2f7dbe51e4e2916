//! A job's options as they are spelled, on the command line and in a job file alike.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use barelog::IoMode;
use barelog::limits::{MAX_PARTITIONS, MAX_RECORDS};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgAction, ArgMatches, CommandFactory, ValueEnum, parser::ValueSource};

use crate::block_sizes::SizeOptions;
use crate::distribution::Distribution;
use crate::engine_kind::Engine;
use crate::filename::Filename;
use crate::logs::LogOptions;
use crate::pace::RateOptions;
use crate::pattern::Pattern;
use crate::units::{self, Amount};
use crate::values::{Verify, between, boolean, io_mode, sync, time_range, verify, verify_interval};
use crate::verify_pattern::VerifyPattern;

/// fio's ioengines that make one call at a time, whatever the `iodepth`.
const SYNCHRONOUS: [&str; 6] = ["psync", "sync", "vsync", "pvsync", "pvsync2", "mmap"];
const QUEUED: [&str; 5] = ["io_uring", "libaio", "posixaio", "io_uring_cmd", "null"];

/// One of our engines, or one of fio's, which runs on the block layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IoEngine {
    Own(Engine),
    Synchronous,
    Queued,
    Null,
}

#[derive(Clone, Debug, clap::Parser)]
#[command(rename_all = "snake_case", args_override_self = true)]
#[command(next_help_heading = "Job options", about = None, long_about = None)]
pub(crate) struct Options {
    /// What to measure: barelog, block, file, okaywal, raft-engine, raft-log, wal-db, fjall or
    /// rocksdb. fio's own ioengines mean block [default: barelog; in a job file block, unless rw is append]
    #[arg(long, visible_alias = "ioengine", value_parser = io_engine)]
    pub(crate) engine: Option<IoEngine>,
    /// A file, a block device, /dev/ng0n1, vfio://0000:01:00.0, slice://NAME@DEVICE, null:// for a device that
    /// costs nothing, model://[latency=TIME,bandwidth=SIZE,lossy] for a modelled drive, or a
    /// peer's folder
    #[arg(long, value_name = "DEVICE", value_parser = OsStringValueParser::new().try_map(Filename::parse))]
    pub(crate) filename: Option<Filename>,
    /// The folder of a relative filename
    #[arg(long, value_name = "DIR")]
    pub(crate) directory: Option<PathBuf>,
    /// The kind of I/O: append, read, randread, write, randwrite, rw or randrw. On a log, write
    /// means append. read:SIZE and write:SIZE skip that far after each block
    #[arg(long, alias = "readwrite", value_parser = Pattern::parse_with_skip)]
    pub(crate) rw: Option<(Pattern, i64)>,
    /// The reads among a hundred I/Os of rw or randrw
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = between(0, 100))]
    pub(crate) rwmixread: usize,
    /// The writes among them
    #[arg(long, value_name = "PERCENT", overrides_with = "rwmixread", value_parser = between(0, 100))]
    pub(crate) rwmixwrite: Option<usize>,
    #[command(flatten)]
    pub(crate) sizes: SizeOptions,
    /// Threads
    #[arg(long, value_name = "N", default_value = "1", value_parser = between(1, 4096))]
    pub(crate) numjobs: usize,
    /// Appends or blocks that each thread keeps in flight
    #[arg(long, value_name = "N", default_value = "1", value_parser = between(1, 1 << 20))]
    pub(crate) iodepth: usize,
    /// Records in an append
    #[arg(long, value_name = "N", default_value = "1", value_parser = between(1, MAX_RECORDS))]
    pub(crate) batch: usize,
    /// Partitions that the records are spread over; a plain file holds them all in one log
    #[arg(long, value_name = "N", default_value = "1", value_parser = between(1, MAX_PARTITIONS - 1))]
    pub(crate) partitions: usize,
    /// The working set: it is written through before the clock starts, and old records are
    /// trimmed to stay within it [default: 1g, or what the load needs]
    #[arg(long, value_parser = units::parse_amount)]
    pub(crate) size: Option<Amount>,
    /// Make a block job's working set as large as its device or file system allows, up to --size
    #[arg(long, alias = "fill_fs", value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) fill_device: Option<bool>,
    /// The bytes that a pass moves [default: those of the working set]
    #[arg(long, alias = "io_limit", value_name = "SIZE", value_parser = units::parse_amount)]
    pub(crate) io_size: Option<Amount>,
    /// The most I/Os in a pass
    #[arg(long, value_name = "N", value_parser = units::parse_size)]
    pub(crate) number_ios: Option<u64>,
    /// Where a block job's working set begins
    #[arg(long, alias = "fileoffset", value_name = "SIZE", default_value = "0", value_parser = units::parse_amount)]
    pub(crate) offset: Amount,
    /// How much further on each next thread's begins
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = units::parse_amount)]
    pub(crate) offset_increment: Amount,
    /// How long to submit for [default: 10 for appends, else one pass]
    #[arg(long, alias = "timeout", value_name = "SECONDS", value_parser = units::parse_time)]
    pub(crate) runtime: Option<Duration>,
    /// Go on for the whole runtime, not for one pass. On the command line --runtime implies it
    #[arg(long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) time_based: Option<bool>,
    /// Passes over the working set
    #[arg(long, value_name = "N", default_value = "1", value_parser = between(1, u32::MAX as usize))]
    pub(crate) loops: usize,
    /// How long each thread waits before it starts: a time, or SHORTEST-LONGEST
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = time_range)]
    pub(crate) startdelay: [Duration; 2],
    /// How long to run before anything is counted
    #[arg(long, alias = "ramp-time", value_name = "SECONDS", default_value = "0", value_parser = units::parse_time)]
    pub(crate) ramp_time: Duration,
    /// End the jobs that run together early, soon after they have appended this many bytes
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    pub(crate) write_limit: Option<u64>,
    #[command(flatten)]
    pub(crate) rates: RateOptions,
    /// Make each block write durable: sync, dsync or 1. Appends always are
    #[arg(long, value_name = "KIND", default_value = "none", action = ArgAction::Set, hide_possible_values = true, value_parser = sync())]
    pub(crate) sync: bool,
    /// Flush after every N block writes
    #[arg(long, value_name = "N", default_value = "0", value_parser = between(0, u32::MAX as usize))]
    pub(crate) fsync: usize,
    /// The same
    #[arg(long, value_name = "N", default_value = "0", value_parser = between(0, u32::MAX as usize))]
    pub(crate) fdatasync: usize,
    /// Flush after the last block write
    #[arg(long, value_name = "0|1", value_parser = boolean)]
    pub(crate) end_fsync: Option<bool>,
    /// Check what is read, and read back what was written. Each of fio's checksums means crc32c
    #[arg(long, value_name = "CHECKSUM", hide_possible_values = true, value_parser = verify())]
    pub(crate) verify: Option<Verify>,
    /// Fill blocks with these bytes and check them, as in 0xff%o"text". %o is the block's offset
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, value_parser = VerifyPattern::parse)]
    pub(crate) verify_pattern: Option<VerifyPattern>,
    /// Each 512 bytes are checked, whatever this says
    #[arg(long, hide = true, value_parser = verify_interval)]
    verify_interval: Option<u64>,
    /// With 0, leave out that reading back
    #[arg(long, value_name = "0|1", value_parser = boolean)]
    pub(crate) do_verify: Option<bool>,
    /// Bypass the page cache, as the block layer always does
    #[arg(long, value_name = "0|1", value_parser = boolean)]
    pub(crate) direct: Option<bool>,
    /// The opposite
    #[arg(long, value_name = "0|1", overrides_with = "direct", value_parser = boolean)]
    pub(crate) buffered: Option<bool>,
    /// Which blocks or records random I/O favours: random, zipf:THETA, pareto:POWER,
    /// normal:PERCENT, zoned:ACCESSES/PERCENT:... or zoned_abs:ACCESSES/SIZE:...
    #[arg(long, value_name = "KIND", default_value = "random", value_parser = Distribution::parse)]
    pub(crate) random_distribution: [Distribution; 2],
    /// Let a random pass repeat some blocks and miss others
    #[arg(long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) norandommap: Option<bool>,
    /// With 0, take another random order in each run
    #[arg(long, value_name = "0|1", value_parser = boolean)]
    pub(crate) randrepeat: Option<bool>,
    #[command(flatten)]
    pub(crate) logs: LogOptions,
    /// The job's name in the report
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// A text for the report
    #[arg(long, value_name = "TEXT")]
    pub(crate) description: Option<String>,
    /// Report a group's threads as one job, as is the default on the command line
    #[arg(long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) group_reporting: Option<bool>,
    /// Wait for the earlier jobs to end, and begin a group
    #[arg(long, alias = "wait_for_previous", hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) stonewall: Option<bool>,
    /// Begin a group
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) new_group: Option<bool>,
    /// Jobs are threads, as they always are
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = ["1"])]
    thread: Option<String>,
    /// A latency at a fixed rate always counts from the intended start, as with offload
    #[arg(long, hide = true, value_parser = ["inline", "offload"])]
    io_submit_mode: Option<String>,
    /// Latencies are always measured
    #[arg(long, hide = true, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    gtod_reduce: Option<bool>,
    /// Targets are always prepared one after another
    #[arg(long, hide = true, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    create_serialize: Option<bool>,
    /// barelog's back end for a path
    #[arg(long, default_value = "auto", value_parser = io_mode())]
    pub(crate) io: IoMode,
    /// Drive a polled core on the job's one thread, in place of a store and its thread
    #[arg(long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    pub(crate) polled: Option<bool>,
}

impl Options {
    /// Those that the command line gave, each as `--name=value`.
    pub(crate) fn given(matches: &ArgMatches) -> Vec<OsString> {
        let spell = |option: &clap::Arg| {
            let name = option.get_id().as_str();
            matches.value_source(name).filter(|source| *source == ValueSource::CommandLine)?;
            let mut word = OsString::from(format!("--{name}="));
            word.push(matches.get_raw(name)?.next_back()?);
            Some(word)
        };
        Self::command().get_arguments().filter_map(spell).collect()
    }
}

/// An option's value as the user spells it.
pub(crate) fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

fn io_engine(name: &str) -> Result<IoEngine, String> {
    match Engine::from_str(name, false) {
        Ok(engine) => Ok(IoEngine::Own(engine)),
        Err(_) if name == "null" => Ok(IoEngine::Null),
        Err(_) if SYNCHRONOUS.contains(&name) => Ok(IoEngine::Synchronous),
        Err(_) if QUEUED.contains(&name) => Ok(IoEngine::Queued),
        Err(_) => {
            let own: Vec<_> = Engine::value_variants().iter().map(spelling).collect();
            let fios = [&SYNCHRONOUS[..], &QUEUED].concat();
            Err(format!("expected one of {}, or of fio's {}", own.join(", "), fios.join(", ")))
        }
    }
}
