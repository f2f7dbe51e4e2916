//! The results as Markdown.

use std::thread;

use super::results::{Results, Spread};
use super::rows::Target;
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

/// barelog against its targets.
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
    text += "\n| Load | Figure | barelog | Against | Theirs | Ratio | Target | |\n";
    text += "|---|---|--:|---|--:|--:|---|---|\n";
    for (row, series) in &results.rows {
        for (index, line) in row.lines.iter().enumerate() {
            let verdict = results.verdict(series, line);
            text += &markdown([
                if index == 0 { row.title.into() } else { String::new() },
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
    for (row, series) in &results.rows {
        let mut figures = Vec::new();
        for figure in row.lines.iter().map(|line| line.figure).chain(row.details.iter().copied()) {
            if !figures.contains(&figure) {
                figures.push(figure);
            }
        }
        text += &format!("\n## {}: {}\n\n`{}`\n\n", row.name, row.title, series[0].command);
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
