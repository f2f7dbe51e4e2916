//! `barelog read`

use std::io;
use std::ops::Bound;
use std::time::SystemTime;

use barelog_client::Fetch;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use indicatif::ProgressBar;
use rustix::fs::{FileType, fstat};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::output::{self, Output};
use crate::remote::{Remote, ServerOptions};
use crate::target::{Access, Target};
use crate::values;

/// What one request asks of a server.
const FETCH: u64 = 4 << 20;

/// Print a partition's records
///
/// It stops at the first damage, and writes nothing to the store.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  barelog read orders.barelog orders --from 1000 --count 10
  barelog read orders.barelog orders --since 10m --format json
  barelog read https://db1:7400,db2:7400,db3:7400 orders --token-file token --tls-ca ca.pem")]
pub(crate) struct Read {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    /// The first offset to print [default: the first that is kept]
    #[arg(long, value_name = "OFFSET")]
    from: Option<u64>,
    /// Leave out older records: 2026-12-25T14:30:00Z, 2026-12-25 (in UTC), or 10m for ten minutes ago
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    since: Option<SystemTime>,
    /// The most records to print
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// How to print each record
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Its bytes and a newline
    #[default]
    Lines,
    /// Its bytes alone
    Raw,
    /// An object on a line: offset, timestamp, and text or (if it is not UTF-8) base64
    Json,
}

impl Read {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.server.connect(&self.target)? {
            Some(remote) => self.run_remotely(&remote),
            None => self.run_locally(),
        }
    }

    fn run_locally(&self) -> anyhow::Result<()> {
        let blame = |error| self.target.blame(error);
        let store = self.target.open(Access::ReadOnly)?;
        let partition = store.existing_partition(&self.partition).map_err(blame)?;
        let from = self.from.unwrap_or(partition.offsets().map_err(blame)?.start);
        let recent = self.since.map(|time| partition.offset_at(time)).transpose().map_err(blame)?;
        let from = from.max(recent.unwrap_or(0));
        let end = self.count.and_then(|count| from.checked_add(count));
        let offsets = (Bound::Included(from), end.map_or(Bound::Unbounded, Bound::Excluded));

        let mut printer = Printer::new(self.format);
        for record in partition.read(offsets) {
            let record = record.or_else(|error| printer.output.flush().and(Err(blame(error))))?;
            let (offset, time) = (record.offset(), record.timestamp());
            printer.print(&Record { offset, time, data: &record })?;
        }
        printer.output.flush()
    }

    /// Stops at the end that it saw first, so that busy writers do not keep it going.
    fn run_remotely(&self, remote: &Remote) -> anyhow::Result<()> {
        let partition = remote.partition(&self.partition)?;
        let mut left = self.count.unwrap_or(u64::MAX);
        if left == 0 {
            return remote.run(partition.info()).map(drop);
        }
        let mut fetch = match (self.from, self.since) {
            (None, None) => Fetch::first(),
            (Some(from), None) => Fetch::from(from),
            (None, Some(time)) => Fetch::since(time),
            (Some(from), Some(time)) => {
                let recent = remote.run(partition.fetch(Fetch::since(time).count(1)))?;
                Fetch::from(from.max(recent.next_offset - recent.records.len() as u64))
            }
        };
        let mut printer = Printer::new(self.format);
        let mut first_end = None;
        loop {
            let fetched = remote.run(partition.fetch(fetch.count(left).max_bytes(FETCH)))?;
            let end = *first_end.get_or_insert(fetched.end_offset);
            anyhow::ensure!(
                fetched.end_offset >= end,
                "{}: the partition was deleted and made again while it was being read",
                self.target.name()
            );
            for barelog_client::Record { offset, time, data, .. } in &fetched.records {
                printer.print(&Record { offset: *offset, time: *time, data })?;
            }
            printer.output.flush()?;
            left = left.saturating_sub(fetched.records.len() as u64);
            left = left.min(end.saturating_sub(fetched.next_offset));
            if left == 0 || fetched.records.is_empty() {
                return Ok(());
            }
            fetch = Fetch::from(fetched.next_offset);
        }
    }
}

struct Printer {
    output: Output,
    format: Format,
    progress: Option<ProgressBar>,
}

impl Printer {
    fn new(format: Format) -> Self {
        // Where the records may reach the terminal, a line of progress would mix with them.
        let progress = goes_to_a_file().then(|| output::progress("read"));
        let progress = progress.filter(|progress| !progress.is_hidden());
        Self { output: Output::new(), format, progress }
    }

    fn print(&mut self, record: &Record) -> anyhow::Result<()> {
        let output = &mut self.output;
        match self.format {
            Format::Lines => output.bytes(record.data).and_then(|()| output.bytes(b"\n")),
            Format::Raw => output.bytes(record.data),
            Format::Json => output.json(record),
        }?;
        self.progress.iter().for_each(|progress| progress.inc(record.data.len() as u64));
        Ok(())
    }
}

fn goes_to_a_file() -> bool {
    fstat(io::stdout()).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file())
}

/// Serializes without a copy of the record, which may have 64 MiB.
struct Record<'a> {
    offset: u64,
    time: SystemTime,
    data: &'a [u8],
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let timestamp = humantime::format_rfc3339_micros(self.time);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("offset", &self.offset)?;
        object.serialize_entry("timestamp", &format_args!("{timestamp}"))?;
        match str::from_utf8(self.data) {
            Ok(text) => object.serialize_entry("text", text)?,
            Err(_) => {
                let encoded = Base64Display::new(self.data, &BASE64_STANDARD);
                object.serialize_entry("base64", &format_args!("{encoded}"))?;
            }
        }
        object.end()
    }
}
