//! Measures the drive's limits on the bare block layer, and the engine's loads beside them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Parser;

use super::drive::Drive;
use crate::direction::Direction;
use crate::filename::Filename;
use crate::job::Job;
use crate::measure::Stage;
use crate::meter::Tally;
use crate::options::Options;
use crate::units::{self, Amount};
use crate::{engines, run};

/// What a load's share of its limit is taken of.
#[derive(Clone, Copy)]
enum Unit {
    Ios,
    Bytes,
}

/// A job on the block layer, and the jobs on a store that it bounds. Each has a title and options.
struct Limit {
    block: (&'static str, &'static str),
    unit: Unit,
    store: &'static [(&'static str, &'static str)],
}

const LIMITS: [Limit; 5] = [
    Limit {
        block: ("durable 4 KiB writes, one at a time", "rw=write sync=1 bs=4k"),
        unit: Unit::Ios,
        store: &[("256 B appends, one at a time", "rw=append bs=256")],
    },
    Limit {
        block: ("durable 4 KiB writes, 16 in flight", "rw=write sync=1 bs=4k iodepth=16"),
        unit: Unit::Ios,
        store: &[("4 KiB appends from 16 threads", "rw=append bs=4k numjobs=16")],
    },
    Limit {
        block: ("durable 1 MiB writes, 8 in flight", "rw=write sync=1 bs=1m iodepth=8"),
        unit: Unit::Bytes,
        store: &[
            ("256 B appends, 4,096 in flight", "rw=append bs=256 iodepth=4096"),
            ("1 MiB appends, 8 in flight", "rw=append bs=1m iodepth=8"),
        ],
    },
    Limit {
        block: ("1 MiB reads in order, 8 in flight", "rw=read bs=1m iodepth=8"),
        unit: Unit::Bytes,
        store: &[("4 KiB records read in order", "rw=read bs=4k batch=64")],
    },
    Limit {
        block: ("random 4 KiB reads, one at a time", "rw=randread bs=4k"),
        unit: Unit::Ios,
        store: &[("4 KiB records read at random", "rw=randread bs=4k batch=64")],
    },
];

/// Writes each block of the working set in a random order, and checks all of them afterwards.
pub(super) fn write_and_read_back(drive: &Drive, working_set: u64) -> Result<()> {
    let words = "engine=block rw=randwrite bs=64k iodepth=16 verify=crc32c end_fsync=1";
    run::run(&[job(drive, words, working_set, None)?], true, None).map(drop)
}

/// Returns the rows of a table, the first of which is its head.
pub(super) fn measure(drive: &Drive, working_set: u64, time: Duration) -> Result<Vec<String>> {
    let loads = LIMITS.iter().map(|limit| 1 + limit.store.len() as u32).sum::<u32>();
    let each = Some(time / loads);
    // The limits share one run, which writes the working set through once.
    let limits = LIMITS.iter().enumerate().map(|(number, Limit { block: (_, words), .. })| {
        let job = job(drive, &format!("engine=block {words}"), working_set, each)?;
        Ok(Job { number, stage: number, ..job })
    });
    let limits = limits.collect::<Result<Vec<_>>>()?;
    let stages = run::run(&limits, true, None).context("the drive's limits")?;

    let mut rows =
        vec![row("", ["a second", "bytes/s", "p50", "p99", "of drive"].map(String::from))];
    for (limit, most) in LIMITS.iter().zip(stages.iter().map(total)) {
        rows.push(figures(&format!("drive: {}", limit.block.0), &most, String::new()));
        for (title, words) in limit.store {
            let mut job = job(drive, &format!("verify=crc32c {words}"), working_set, each)?;
            if job.rw.only_reads() {
                // A second pass would find the records in the store's cache.
                (job.passes, job.size) = (Some(1), Some(Amount::Bytes(working_set / 2)));
            }
            let tally = total(&run::run(&[job], true, None).context(*title)?[0]);
            let rate = |tally: &Tally| match limit.unit {
                Unit::Ios => tally.per_second(tally.ios()),
                Unit::Bytes => tally.per_second(tally.bytes),
            };
            let share = format!("{:.0}%", 100.0 * rate(&tally) / rate(&most));
            rows.push(figures(&format!("  barelog: {title}"), &tally, share));
        }
    }
    Ok(rows)
}

fn job(drive: &Drive, words: &str, size: u64, runtime: Option<Duration>) -> Result<Job> {
    let words = words.split(' ').map(|word| format!("--{word}"));
    let mut options = Options::try_parse_from([String::new()].into_iter().chain(words))?;
    options.filename = Some(Filename::Device(drive.locator.clone()));
    (options.io, options.size, options.runtime) = (drive.io, Some(Amount::Bytes(size)), runtime);
    let job = Job::from_command_line(options).and_then(|job| engines::check(&job).map(|()| job));
    job.map_err(|problem| anyhow!(problem))
}

fn total(stage: &Stage) -> Tally {
    let mut sum = Tally::new();
    for (_, tallies) in &stage.threads {
        sum.add(&tallies[Direction::Read as usize]);
        sum.add(&tallies[Direction::Write as usize]);
    }
    sum
}

fn figures(title: &str, tally: &Tally, share: String) -> String {
    let latency = |at| units::nanoseconds(tally.latencies.value_at_percentile(at) as f64);
    let (ios, bytes) = (tally.per_second(tally.ios()), tally.per_second(tally.bytes));
    row(title, [units::count(ios), units::bytes(bytes), latency(50.0), latency(99.0), share])
}

fn row(title: &str, cells: [String; 5]) -> String {
    format!("{title:<43}{}", cells.map(|cell| format!("{cell:>9}")).concat()).trim_end().into()
}
