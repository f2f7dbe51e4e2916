//! The whole comparison: barelog beside its peers and fio, in interleaved rounds.
//!
//! Each of the [`rows`] names its [`contenders`], each of which is a [`child`] process. Their
//! [`results`] become a [`table`] and [`plots`].

mod child;
mod contenders;
mod plots;
mod probe;
mod results;
mod rows;
mod settings;
mod snapshot;
mod table;

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::contenders::Bench;
pub(crate) use self::probe::Probe;
use self::results::{Results, Series};
use self::rows::{Load, Row};
pub(crate) use self::settings::Settings;
use crate::engines::peers::NOT_BUILT;
use crate::output;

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
        output::note(format_args!("{} took {} s", row.name, began.elapsed().as_secs()));
    }
    output::print(&table::summary(&results))
}

fn measure(bench: &mut Bench, row: &Row, peak: Option<f64>) -> Result<Vec<Series>> {
    let contenders = bench.contenders(row, peak)?;
    let mut series: Vec<_> = contenders.iter().map(Series::new).collect();
    for round in 1..=bench.settings.rounds {
        let mut order: Vec<_> = contenders.iter().zip(&mut series).collect();
        // The order alternates, so that a drift of the disk favours nobody.
        if round % 2 == 0 {
            order.reverse();
        }
        for (contender, series) in order {
            series.reports.push(bench.measure(contender)?);
            let figure = row.lines[0].figure;
            let value = series.reports.last().and_then(|report| figure.of(report));
            let value = value.map_or("no figure".into(), table::number);
            output::note(format_args!(
                "{} {round}: {}: {value} {}",
                row.name, contender.name, figure.unit
            ));
        }
    }
    bench.tidy()?;
    Ok(series)
}
