//! The whole comparison: barelog beside its peers and fio, in interleaved rounds.
//!
//! Each of the [`rows`] names its [`contenders`], each of which is a [`child`] process that runs in
//! a [`place`]. Their [`results`] become a [`table`] and [`plots`].

mod child;
mod contenders;
mod place;
mod plots;
mod probe;
mod quiet;
mod results;
mod rows;
mod settings;
mod snapshot;
mod table;

use std::time::Instant;
use std::{fs, slice};

use anyhow::{Context, Result, ensure};

use self::contenders::Bench;
use self::place::Place;
pub(crate) use self::probe::Probe;
use self::results::{Measured, Results, Series};
use self::rows::{Load, Row};
use self::settings::FILE;
pub(crate) use self::settings::Settings;
use crate::engines::peers::NOT_BUILT;
use crate::output;

pub(crate) fn run(settings: &Settings) -> Result<()> {
    let has_peers = cfg!(feature = "peers") || settings.peers().all(|name| name == FILE);
    ensure!(has_peers, "{NOT_BUILT}; or give --engines barelog,fio,file");
    let Settings { out, folder, .. } = settings;
    fs::create_dir_all(out).with_context(|| format!("cannot make {out:?}"))?;
    let places = Place::all(if folder.is_empty() { slice::from_ref(out) } else { folder })?;
    let benches = places.iter().map(|place| Bench::new(settings, place));
    let mut benches = benches.collect::<Result<Vec<_>>>()?;
    let mut results = Results::new(settings, &places, benches[0].fio_version.clone());

    for row in settings.rows() {
        let began = Instant::now();
        if row.load == Load::Paced {
            results.settle_peak()?;
        }
        for bench in benches.iter_mut().take(if row.appends() { places.len() } else { 1 }) {
            let series =
                measure(bench, row, results.peak).with_context(|| format!("row {}", row.name))?;
            results.rows.push(Measured { row, place: bench.place, series });
        }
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
    // That row counts bytes, which vary little, and takes long.
    let rounds = if row.load == Load::Quiet { 1 } else { bench.settings.rounds };
    for round in 1..=rounds {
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
                "{} {} {round}: {}: {value} {}",
                row.name, bench.place.label, contender.name, figure.unit
            ));
        }
    }
    bench.tidy()?;
    Ok(series)
}
