//! The whole comparison: barelog beside its peers and fio, in interleaved rounds.
//!
//! Each of the [`rows`] names its [`contenders`], each of which is a [`child`] process. Their
//! [`results`] become a [`table`] and [`plots`].

mod child;
mod contenders;
mod image;
mod plots;
mod probe;
mod results;
mod rows;
mod table;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use self::contenders::Bench;
pub(crate) use self::probe::Probe;
use self::results::{Results, Series};
use self::rows::{Against, Load, ROWS, Row};
use crate::engines::peers::NOT_BUILT;
use crate::units::{self, MIB};

const BARELOG: &str = "barelog";
const FIO: &str = "fio";
/// The plain file has no framing and cannot be reopened, so it runs only when it is named.
const ENGINES: [&str; 7] = [BARELOG, "okaywal", "raft-engine", "fjall", "rocksdb", FIO, "file"];

#[derive(Debug, clap::Args)]
pub(crate) struct Settings {
    /// The rows to run; null stands for all that begin so [default: all]
    #[arg(long, value_name = "ROW", value_delimiter = ',', value_parser = row_names())]
    only: Vec<String>,
    /// Who takes part beside barelog
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', default_values = &ENGINES[..6], value_parser = ENGINES)]
    engines: Vec<String>,
    /// How often each measurement is made
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of a measurement, after a ramp of a fifth of that
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = runtime())]
    runtime: Duration,
    /// The largest working set; the lighter loads take a part of it
    #[arg(long, default_value = "1g", value_parser = size())]
    size: u64,
    /// The peak of the paced row, in appends a second [default: the best peer's with 64 threads]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    peak: Option<u32>,
    /// Where to write results.md, results.json, throughput.svg and latency.svg
    #[arg(long, value_name = "DIR", default_value = "comparison")]
    out: PathBuf,
    /// A folder on the disk to measure, with 12 times the size free [default: that of --out]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

fn row_names() -> PossibleValuesParser {
    PossibleValuesParser::new(ROWS.iter().map(|row| row.name).chain(["null"]))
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

impl Settings {
    fn has(&self, engine: &str) -> bool {
        self.engines.iter().any(|name| name == engine)
    }

    /// Those that barelog's best rival is chosen from.
    fn peers(&self) -> impl Iterator<Item = &'static str> {
        ENGINES.into_iter().filter(|&name| name != BARELOG && name != FIO && self.has(name))
    }

    /// The chosen rows, and the one with 64 threads if one of them refers to it.
    fn rows(&self) -> Vec<&'static Row> {
        let is_chosen = |row: &Row| {
            self.only.is_empty() || self.only.iter().any(|name| row.name.starts_with(name))
        };
        let refers = |row: &Row| {
            let compares = row.lines.iter().any(|line| line.against == Against::Threads);
            (compares && self.peers().next().is_some())
                || (row.load == Load::Paced && self.peak.is_none())
        };
        let needs_threads = ROWS.iter().any(|row| is_chosen(row) && refers(row));
        ROWS.iter()
            .filter(|row| is_chosen(row) || (needs_threads && row.name == rows::THREADS))
            .collect()
    }
}

pub(crate) fn run(settings: &Settings) -> Result<()> {
    let has_peers = cfg!(feature = "peers") || settings.peers().all(|name| name == "file");
    ensure!(has_peers, "{NOT_BUILT}; or give --engines barelog,fio,file");
    let Settings { out, folder, .. } = settings;
    fs::create_dir_all(out).with_context(|| format!("cannot make {out:?}"))?;
    let folder = folder.as_ref().unwrap_or(out);
    let scratch =
        tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {folder:?}"))?;
    let mut bench = Bench::new(settings, scratch.path())?;
    let mut results = Results::new(settings, bench.fio_version.clone());

    for row in settings.rows() {
        let began = Instant::now();
        if row.load == Load::Paced {
            results.settle_peak()?;
        }
        let series =
            measure(&mut bench, row, results.peak).with_context(|| format!("row {}", row.name))?;
        results.rows.push((row, series));
        let write = |name, text: String| {
            fs::write(out.join(name), text)
                .with_context(|| format!("cannot write {name} in {out:?}"))
        };
        write("results.md", table::summary(&results) + &table::details(&results))?;
        write("results.json", format!("{:#}\n", results.json()))?;
        for (name, svg) in plots::draw(&results)? {
            write(name, svg)?;
        }
        crate::tell(format_args!("{} took {} s", row.name, began.elapsed().as_secs()));
    }
    crate::print(&table::summary(&results))
}

fn measure(bench: &mut Bench, row: &Row, peak: Option<f64>) -> Result<Vec<Series>> {
    let contenders = bench.contenders(row, peak)?;
    let mut series: Vec<_> = contenders.iter().map(Series::new).collect();
    for round in 1..=bench.settings.rounds {
        let mut turns: Vec<_> = contenders.iter().zip(&mut series).collect();
        // The order alternates, so that a drift of the disk favours nobody.
        if round % 2 == 0 {
            turns.reverse();
        }
        for (contender, series) in turns {
            series.reports.push(bench.measure(contender)?);
            let figure = row.lines[0].figure;
            let value = series.reports.last().and_then(|report| figure.of(report));
            let value = value.map_or("no figure".into(), table::number);
            crate::tell(format_args!(
                "{} {round}: {}: {value} {}",
                row.name, contender.name, figure.unit
            ));
        }
    }
    bench.tidy()?;
    Ok(series)
}
