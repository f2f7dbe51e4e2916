//! The results as Markdown.

use std::thread;

use super::results::{Measured, Results, Series, Spread};
use super::rows::{Against, CPU, DEVICE_BYTES, DISK_BYTES, Figure, Line, P99, RATE, Target};
use crate::units;

/// Three digits, or all that are before the point, in groups.
pub(super) fn number(value: f64) -> String {
    match value {
        _ if value >= 100.0 || value.fract() == 0.0 => {
            indicatif::HumanCount(value.round() as u64).to_string()
        }
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        0.01.. => format!("{value:.3}"),
        _ => format!("{value:.5}"),
    }
}

fn cell(spread: Option<Spread>) -> String {
    spread.map_or(String::new(), |Spread { median, lowest, highest }| {
        format!("{} ({} to {})", number(median), number(lowest), number(highest))
    })
}

fn markdown(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

/// The append loads side by side, and then the other rows.
pub(super) fn summary(results: &Results) -> String {
    let settings = results.settings;
    let mut text = format!(
        "Median (lowest to highest) of {} interleaved round(s) of {} s, on up to {} and {} core(s).\n",
        settings.rounds,
        settings.runtime.as_secs_f64(),
        units::bytes(settings.size as f64),
        thread::available_parallelism().map_or(1, usize::from),
    );
    if cfg!(debug_assertions) {
        text += "This is a debug build, so its figures mean nothing.\n";
    }
    if let Some(peak) = results.peak {
        let (peak, source) = (number(peak), &results.peak_source);
        text +=
            &format!("The peak rate is {peak} records/s, {source}. All are offered the same.\n");
    }
    if results.rows.iter().any(|one| one.row.appends()) {
        text.extend([RATE, CPU, P99, DEVICE_BYTES].map(|figure| side_by_side(results, figure)));
    }
    let lines = lines(results);
    if !lines.is_empty() {
        text += "\n| Load | Figure | barelog | Against | Theirs | Ratio | Threshold | |\n";
        text += "|---|---|--:|---|--:|--:|---|---|\n";
    }
    text + &lines
}

/// One figure of the append loads: in each place, barelog's median beside the fastest peer's.
fn side_by_side(results: &Results, figure: Figure) -> String {
    let heads = results.places.iter().flat_map(|place| {
        [format!("{}: barelog", place.label), "Best peer".into(), "Theirs".into(), "Ratio".into()]
    });
    let mut text = format!("\n{}", markdown([figure.unit.into()].into_iter().chain(heads)));
    text += &format!("|---|{}\n", "--:|---|--:|--:|".repeat(results.places.len()));
    let cells = |measured: &Measured| {
        let median = |series: &Series, figure| Some(series.spread(figure)?.median);
        // A peer does not count its bytes. The kernel does, unless they stay in memory.
        let of_peer = match figure == DEVICE_BYTES {
            true => (!measured.place.in_memory).then_some(DISK_BYTES),
            false => Some(figure),
        };
        let (ours, peer) = (median(&measured.series[0], figure), measured.best_peer());
        let theirs = peer.zip(of_peer).and_then(|(peer, figure)| median(peer, figure));
        let ratio = ours.zip(theirs).map(|(ours, theirs)| ours / theirs);
        let [ours, theirs, ratio] = [ours, theirs, ratio]
            .map(|value| value.filter(|value| value.is_finite()).map(number).unwrap_or_default());
        [ours, peer.map(|peer| peer.name.clone()).unwrap_or_default(), theirs, ratio]
    };
    let loads = results.rows.chunk_by(|one, next| one.row.name == next.row.name);
    for load in loads.filter(|load| load[0].row.appends()) {
        text +=
            &markdown([load[0].row.title.into()].into_iter().chain(load.iter().flat_map(cells)));
    }
    text
}

/// The lines that the side-by-side tables do not show.
fn lines(results: &Results) -> String {
    let mut text = String::new();
    for measured @ Measured { row, series, .. } in &results.rows {
        let has_fio = series.iter().any(Series::is_fio);
        let is_new = |line: &&Line| !row.appends() || (has_fio && line.against == Against::Fio);
        for (index, line) in row.lines.iter().filter(is_new).enumerate() {
            let verdict = results.verdict(series, line);
            text += &markdown([
                if index == 0 { results.title(measured) } else { String::new() },
                verdict.figure.into(),
                cell(verdict.barelog),
                verdict.against.unwrap_or_default(),
                cell(verdict.theirs),
                verdict.ratio.map(number).unwrap_or_default(),
                match line.target {
                    Some(Target::AtLeast(least)) if least >= 100.0 => {
                        format!("≥ {}", number(least))
                    }
                    Some(Target::AtLeast(least)) => format!("≥ {least}"),
                    Some(Target::AtMost(most)) => format!("≤ {most}"),
                    None => String::new(),
                },
                match verdict.met {
                    Some(true) => "met".into(),
                    Some(false) => "**missed**".into(),
                    None => line.target.map_or("", |_| "not measured").into(),
                },
            ]);
        }
    }
    text
}

/// Every contender's figures, and barelog's command.
pub(super) fn details(results: &Results) -> String {
    let mut text = String::new();
    for measured @ Measured { row, series, .. } in &results.rows {
        let mut figures = Vec::new();
        for figure in row.lines.iter().map(|line| line.figure).chain(row.details.iter().copied()) {
            if !figures.contains(&figure) {
                figures.push(figure);
            }
        }
        let title = results.title(measured);
        text += &format!("\n## {}: {title}\n\n`{}`\n\n", row.name, series[0].command);
        text +=
            &markdown([String::new()].into_iter().chain(figures.iter().map(|one| one.unit.into())));
        text += &format!("|---|{}\n", "--:|".repeat(figures.len()));
        for one in series {
            let cells = figures.iter().map(|&figure| cell(one.spread(figure)));
            text += &markdown([one.name.clone()].into_iter().chain(cells));
        }
    }
    text
}
