//! The options of `compare`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::rows::{self, Load, ROWS, Row};
use crate::units::{self, MIB};

pub(super) const BARELOG: &str = "barelog";
pub(super) const FIO: &str = "fio";
pub(super) const FILE: &str = "file";
pub(super) const RAFT_LOG: &str = "raft-log";
pub(super) const ENGINES: [&str; 9] =
    [BARELOG, "okaywal", "raft-engine", "fjall", "rocksdb", FIO, FILE, RAFT_LOG, "wal-db"];

#[derive(Debug, clap::Args)]
pub(crate) struct Settings {
    /// The rows to run; appends, costs and null each stand for several [default: all]
    #[arg(long, value_name = "ROW", value_delimiter = ',', value_parser = row_names())]
    pub(super) only: Vec<String>,
    /// Who takes part beside barelog
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', default_values = ENGINES, value_parser = ENGINES)]
    pub(super) engines: Vec<String>,
    /// How often each measurement is made
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) rounds: u16,
    /// The length of a measurement, after a ramp of a fifth of that
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = runtime())]
    pub(super) runtime: Duration,
    /// The largest working set; the lighter loads take a part of it
    #[arg(long, default_value = "1g", value_parser = size())]
    pub(super) size: u64,
    /// The peak of the paced row, in appends a second [default: the best peer's with 64 threads]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) peak: Option<u32>,
    /// Where to write results.md, results.json, throughput.svg and latency.svg
    #[arg(long, value_name = "DIR", default_value = "comparison")]
    pub(super) out: PathBuf,
    /// A folder to measure, with 16 times the size free. Repeat it to have the appends in several,
    /// such as a disk and tmpfs, side by side; other rows use the first [default: that of --out]
    #[arg(long, value_name = "DIR")]
    pub(super) folder: Vec<PathBuf>,
    /// The partitions of the row quiet
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) quiet_partitions: u32,
}

impl Settings {
    pub(super) fn has(&self, engine: &str) -> bool {
        self.engines.iter().any(|name| name == engine)
    }

    /// Those that barelog's best rival is chosen from.
    pub(super) fn peers(&self) -> impl Iterator<Item = &'static str> {
        ENGINES.into_iter().filter(|&name| name != BARELOG && name != FIO && self.has(name))
    }

    /// The chosen rows, and the one with 64 threads if one of them refers to it.
    pub(super) fn rows(&self) -> Vec<&'static Row> {
        let is_chosen =
            |row: &Row| self.only.is_empty() || self.only.iter().any(|name| row.is_called(name));
        let refers = |row: &Row| row.load == Load::Paced && self.peak.is_none();
        let needs_threads = ROWS.iter().any(|row| is_chosen(row) && refers(row));
        ROWS.iter()
            .filter(|row| is_chosen(row) || (needs_threads && row.name == rows::THREADS))
            .collect()
    }
}

fn row_names() -> PossibleValuesParser {
    PossibleValuesParser::new(ROWS.iter().map(|row| row.name).chain(rows::GROUPS))
}

fn runtime() -> impl Fn(&str) -> Result<Duration, String> + Clone {
    |text| {
        let runtime = Some(units::parse_time(text)?).filter(|time| time.as_millis() >= 10);
        runtime.ok_or_else(|| "expected at least 10ms".into())
    }
}

fn size() -> impl TypedValueParser<Value = u64> {
    |text: &str| {
        let size = Some(units::parse_size(text)?).filter(|&size| size >= 32 * MIB);
        size.ok_or_else(|| "expected at least 32m".to_string())
    }
}
