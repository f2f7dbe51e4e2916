//! `barelog read`

use std::io;
use std::ops::Bound;
use std::time::SystemTime;

use barelog::Record;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use rustix::fs::{FileType, fstat};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::output::{self, Output};
use crate::target::{Access, Target};
use crate::values;

/// Print a partition's records
///
/// It stops at the first damage, and writes nothing to the store.
#[derive(clap::Args)]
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
        let blame = |error| self.target.blame(error);
        let store = self.target.open(Access::ReadOnly)?;
        let partition = store.existing_partition(&self.partition).map_err(blame)?;
        let from = self.from.unwrap_or(partition.offsets().map_err(blame)?.start);
        let recent = self.since.map(|time| partition.offset_at(time)).transpose().map_err(blame)?;
        let from = from.max(recent.unwrap_or(0));
        let end = self.count.and_then(|count| from.checked_add(count));
        let offsets = (Bound::Included(from), end.map_or(Bound::Unbounded, Bound::Excluded));

        let mut output = Output::new();
        // Where the records may reach the terminal, a line of progress would mix with them.
        let progress = goes_to_a_file().then(|| output::progress("read"));
        let progress = progress.filter(|progress| !progress.is_hidden());
        for record in partition.read(offsets) {
            let record = record.or_else(|error| output.flush().and(Err(blame(error))))?;
            match self.format {
                Format::Lines => output.bytes(&record).and_then(|()| output.bytes(b"\n")),
                Format::Raw => output.bytes(&record),
                Format::Json => output.json(&Json(&record)),
            }?;
            progress.iter().for_each(|progress| progress.inc(record.len() as u64));
        }
        output.flush()
    }
}

fn goes_to_a_file() -> bool {
    fstat(io::stdout()).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file())
}

/// Serializes without a copy of the record, which may have 64 MiB.
struct Json<'a>(&'a Record);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(record) = self;
        let timestamp = humantime::format_rfc3339_micros(record.timestamp());
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("offset", &record.offset())?;
        object.serialize_entry("timestamp", &format_args!("{timestamp}"))?;
        match str::from_utf8(record) {
            Ok(text) => object.serialize_entry("text", text)?,
            Err(_) => {
                let encoded = Base64Display::new(record, &BASE64_STANDARD);
                object.serialize_entry("base64", &format_args!("{encoded}"))?;
            }
        }
        object.end()
    }
}
