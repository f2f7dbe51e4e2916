//! fio's logs of bandwidth, IOPS and latency. Each thread writes files of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::direction::Direction;
use crate::values::{between, boolean};

/// So that a log seldom takes a system call from the thread that it measures.
const BUFFER: usize = 256 << 10;

#[derive(Clone, Debug, clap::Args)]
#[command(rename_all = "snake_case")]
pub(crate) struct LogOptions {
    /// Log the bandwidth to PREFIX_bw.THREAD.log [default prefix: the job's name]
    #[arg(long, value_name = "PREFIX", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    write_bw_log: Option<String>,
    /// Log the I/Os a second to PREFIX_iops.THREAD.log
    #[arg(long, value_name = "PREFIX", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    write_iops_log: Option<String>,
    /// Log the latencies to PREFIX_lat.THREAD.log and PREFIX_clat.THREAD.log
    #[arg(long, value_name = "PREFIX", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    write_lat_log: Option<String>,
    /// Log an average for so many milliseconds, and not each I/O
    #[arg(long, value_name = "N", default_value = "0", value_parser = between(0, u32::MAX as usize))]
    log_avg_msec: usize,
    /// Log each block's offset too
    #[arg(long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = boolean)]
    log_offset: Option<bool>,
}

impl LogOptions {
    pub(crate) fn has_offsets(&self) -> bool {
        self.log_offset == Some(true)
    }

    /// Those of the thread with this number, which counts from 1 through all jobs.
    fn files(&self, job: &str, thread: usize) -> impl Iterator<Item = (PathBuf, Value)> {
        let files = [
            (&self.write_bw_log, "bw", Value::Bandwidth),
            (&self.write_iops_log, "iops", Value::Iops),
            (&self.write_lat_log, "lat", Value::Latency),
            (&self.write_lat_log, "clat", Value::Latency),
            (&self.write_lat_log, "slat", Value::Nothing),
        ];
        files.into_iter().filter_map(move |(prefix, kind, value)| {
            let prefix = prefix.as_deref().map(|it| if it.is_empty() { job } else { it })?;
            Some((format!("{prefix}_{kind}.{thread}.log").into(), value))
        })
    }
}

/// What a file's second column holds.
#[derive(Clone, Copy)]
enum Value {
    Bandwidth,
    Iops,
    Latency,
    /// Submission is not timed apart, so its log is empty, as with fio's synchronous ioengines.
    Nothing,
}

/// I/Os of one size that began together and were found complete together.
#[derive(Clone, Copy)]
pub(crate) struct Completed {
    pub(crate) direction: Direction,
    /// Since the end of the ramp.
    pub(crate) time: Duration,
    pub(crate) latency: Duration,
    pub(crate) ios: u64,
    pub(crate) size: u64,
    pub(crate) offset: u64,
}

/// One direction's sums since its last average.
#[derive(Clone, Copy, Default)]
struct Window {
    start: Duration,
    end: Duration,
    ios: u64,
    bytes: u64,
    nanoseconds: u128,
}

pub(crate) struct Logs {
    files: Vec<(PathBuf, Value, BufWriter<File>)>,
    has_offsets: bool,
    /// Zero if each I/O has a line.
    period: Duration,
    windows: [Window; 2],
}

impl Logs {
    /// Makes the files anew. `None` if the job asks for none.
    pub(crate) fn create(options: &LogOptions, job: &str, thread: usize) -> Result<Option<Self>> {
        let create = |(path, value): (PathBuf, _)| {
            let file = File::create(&path).with_context(|| {
                format!(
                    "cannot make the log {path:?}; give a prefix in a folder that you can write"
                )
            })?;
            Ok((path, value, BufWriter::with_capacity(BUFFER, file)))
        };
        let files = options.files(job, thread).map(create).collect::<Result<Vec<_>>>()?;
        Ok((!files.is_empty()).then(|| Self {
            files,
            has_offsets: options.has_offsets(),
            period: Duration::from_millis(options.log_avg_msec as u64),
            windows: Default::default(),
        }))
    }

    pub(crate) fn add(&mut self, done: Completed) -> Result<()> {
        let Completed { direction, time, latency, ios, size, offset } = done;
        if self.period.is_zero() {
            let values = [per_second(size, latency) / 1024, 1, latency.as_nanos() as u64];
            return (0..ios).try_for_each(|_| self.line(time, values, direction, size, offset));
        }
        let window = &mut self.windows[direction as usize];
        (window.end, window.ios, window.bytes) =
            (time, window.ios + ios, window.bytes + ios * size);
        window.nanoseconds += latency.as_nanos() * u128::from(ios);
        // The windows end at multiples of the period, so that those of all threads line up.
        let periods = |time: Duration| time.as_nanos() / self.period.as_nanos();
        if periods(time) > periods(window.start) { self.end_window(direction) } else { Ok(()) }
    }

    fn end_window(&mut self, direction: Direction) -> Result<()> {
        let window = &mut self.windows[direction as usize];
        let Window { start, end, ios, bytes, nanoseconds } = *window;
        *window = Window { start: end, ..Window::default() };
        let Some(latency) = nanoseconds.checked_div(ios.into()) else { return Ok(()) };
        let [bytes, ios] = [bytes, ios].map(|amount| per_second(amount, end - start));
        self.line(end, [bytes / 1024, ios, latency as u64], direction, 0, 0)
    }

    /// `values` has one for each [`Value`].
    fn line(
        &mut self,
        time: Duration,
        values: [u64; 3],
        direction: Direction,
        size: u64,
        offset: u64,
    ) -> Result<()> {
        let (time, direction) = (time.as_millis(), direction as usize);
        for (path, value, file) in &mut self.files {
            let Some(value) = values.get(*value as usize) else { continue };
            // The last column is the I/O's priority.
            match self.has_offsets {
                true => writeln!(file, "{time}, {value}, {direction}, {size}, {offset}, 0"),
                false => writeln!(file, "{time}, {value}, {direction}, {size}, 0"),
            }
            .with_context(|| format!("cannot write the log {path:?}"))?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        Direction::TRANSFERS.into_iter().try_for_each(|direction| self.end_window(direction))?;
        self.files.iter_mut().try_for_each(|(path, _, file)| {
            file.flush().with_context(|| format!("cannot write the log {path:?}"))
        })
    }
}

fn per_second(amount: u64, time: Duration) -> u64 {
    (amount as f64 / time.max(Duration::from_nanos(1)).as_secs_f64()).round() as u64
}
