//! The children's reports, and what follows from them.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::contenders::Contender;
use super::place::Place;
use super::rows::{Against, Figure, Line, RATE, Row, THREADS};
use super::settings::{BARELOG, FIO, Settings};

/// One contender in one row, with a report for each round.
pub(super) struct Series {
    pub(super) name: String,
    pub(super) command: String,
    jobs: Option<String>,
    pub(super) reports: Vec<Value>,
}

impl Series {
    pub(super) fn new(contender: &Contender) -> Self {
        let (name, jobs) = (contender.name.clone(), contender.jobs.clone());
        Self { name, command: contender.child.to_string(), jobs, reports: Vec::new() }
    }

    pub(super) fn is_fio(&self) -> bool {
        self.name.starts_with(FIO)
    }

    fn is_peer(&self) -> bool {
        self.name != BARELOG && !self.is_fio()
    }

    pub(super) fn spread(&self, figure: Figure) -> Option<Spread> {
        Spread::of(self.reports.iter().filter_map(|report| figure.of(report)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Spread {
    pub(super) median: f64,
    pub(super) lowest: f64,
    pub(super) highest: f64,
}

impl Spread {
    pub(super) fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let (&lowest, &highest) = (values.first()?, values.last()?);
        let median = values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]);
        Some(Self { median, lowest, highest })
    }
}

/// The series with the highest median of a figure, or with a `sign` of -1 the lowest.
pub(super) fn best<'a>(
    series: impl Iterator<Item = &'a Series>,
    figure: Figure,
    sign: f64,
) -> Option<&'a Series> {
    let medians = series.filter_map(|one| Some((one, sign * one.spread(figure)?.median)));
    medians.max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(one, _)| one)
}

/// A line of the table. What was not measured is `None`.
#[derive(Serialize)]
pub(super) struct Verdict {
    pub(super) figure: &'static str,
    pub(super) barelog: Option<Spread>,
    pub(super) against: Option<String>,
    pub(super) theirs: Option<Spread>,
    pub(super) ratio: Option<f64>,
    pub(super) met: Option<bool>,
}

/// One row in one folder.
pub(super) struct Measured<'a> {
    pub(super) row: &'static Row,
    pub(super) place: &'a Place,
    /// barelog's is the first.
    pub(super) series: Vec<Series>,
}

impl Measured<'_> {
    /// The peer with the highest rate.
    pub(super) fn best_peer(&self) -> Option<&Series> {
        best(self.series.iter().filter(|one| one.is_peer()), RATE, 1.0)
    }
}

pub(super) struct Results<'a> {
    pub(super) settings: &'a Settings,
    pub(super) places: &'a [Place],
    pub(super) fio_version: Option<String>,
    /// In the order of the rows, and for each row in that of the places.
    pub(super) rows: Vec<Measured<'a>>,
    /// The rate that the paced row offers shares of, and where it comes from.
    pub(super) peak: Option<f64>,
    pub(super) peak_source: String,
}

impl<'a> Results<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        places: &'a [Place],
        fio_version: Option<String>,
    ) -> Self {
        Self {
            settings,
            places,
            fio_version,
            rows: Vec::new(),
            peak: None,
            peak_source: String::new(),
        }
    }

    fn threads(&self) -> &[Series] {
        self.rows.iter().find(|one| one.row.name == THREADS).map_or(&[], |one| &one.series)
    }

    /// A row's title, with its place if that needs saying.
    pub(super) fn title(&self, Measured { row, place, .. }: &Measured) -> String {
        match row.appends() && self.places.len() > 1 {
            true => format!("{} ({})", row.title, place.label),
            false => row.title.into(),
        }
    }

    /// The peak is a peer's, so that at least one peer can keep up with half of it.
    pub(super) fn settle_peak(&mut self) -> Result<()> {
        (self.peak, self.peak_source) = match self.settings.peak {
            Some(given) => (Some(given.into()), "as given".into()),
            None => {
                let fastest = best(self.threads().iter().filter(|one| one.is_peer()), RATE, 1.0);
                let series = fastest.or(self.threads().first()).context("no peak was measured")?;
                let peak = series.spread(RATE).map(|rate| rate.median.max(1.0));
                (peak, format!("{}'s rate with 64 threads", series.name))
            }
        };
        Ok(())
    }

    pub(super) fn verdict(&self, series: &[Series], line: &Line) -> Verdict {
        let (figure, ours) = (line.figure, &series[0]);
        let peers = series.iter().filter(|one| one.is_peer());
        let rival = match line.against {
            Against::Nothing | Against::Own(_) => None,
            Against::Fastest => best(peers, RATE, 1.0),
            Against::Lowest => best(peers, figure, -1.0),
            Against::Fio => best(series.iter().filter(|one| one.is_fio()), figure, 1.0),
        };
        let (against, theirs) = match line.against {
            Against::Own(alone) => (Some("alone".into()), ours.spread(alone)),
            _ => (rival.map(|one| one.name.clone()), rival.and_then(|one| one.spread(figure))),
        };
        let barelog = ours.spread(figure);
        let ratio = barelog.zip(theirs).map(|(ours, theirs)| ours.median / theirs.median);
        let ratio = ratio.filter(|ratio| ratio.is_finite());
        let judged =
            if line.against == Against::Nothing { barelog.map(|ours| ours.median) } else { ratio };
        let met = line.target.zip(judged).map(|(target, value)| target.is_met(value));
        Verdict { figure: figure.unit, barelog, against, theirs, ratio, met }
    }

    pub(super) fn json(&self) -> Value {
        let row = |Measured { row, place, series }: &Measured| {
            let lines: Vec<_> = row.lines.iter().map(|line| self.verdict(series, line)).collect();
            let contender = |one: &Series| {
                let report =
                    json!({ "command": one.command, "job_file": one.jobs, "rounds": one.reports });
                (one.name.clone(), report)
            };
            let contenders = Map::from_iter(series.iter().map(contender));
            json!({
                "name": row.name,
                "title": row.title,
                "place": place.label,
                "folder": place.folder.to_string_lossy(),
                "lines": lines,
                "contenders": contenders,
            })
        };
        json!({
            "rounds": self.settings.rounds,
            "runtime_ms": self.settings.runtime.as_millis() as u64,
            "size": self.settings.size,
            "peak": self.peak,
            "fio": self.fio_version,
            "rows": self.rows.iter().map(row).collect::<Vec<_>>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::super::rows::{P99, Target};
    use super::*;

    fn series(name: &str, rates: &[u32], p99: u32) -> Series {
        let report = |rate| json!({"jobs": [{"write": {"iops": rate, "clat_ns": {"percentile": {"99.000000": p99}}}}]});
        Series {
            name: name.into(),
            command: String::new(),
            jobs: None,
            reports: rates.iter().map(report).collect(),
        }
    }

    #[test]
    fn a_line_is_judged_by_medians_against_the_fastest_peer_and_not_without_one() {
        let matches = Settings::augment_args(clap::Command::new("compare")).get_matches_from([""]);
        let settings = Settings::from_arg_matches(&matches).unwrap();
        let results = Results::new(&settings, &[], None);
        let line =
            |figure, target| Line { figure, against: Against::Fastest, target: Some(target) };
        let lines = [line(RATE, Target::AtLeast(1.5)), line(P99, Target::AtMost(1.0))];
        let all = [
            series(BARELOG, &[900, 140, 160, 10], 3000),
            series("fjall", &[20, 999, 30], 1000),
            series("rocksdb", &[100, 90, 110], 2000),
            series("fio psync", &[500], 1),
        ];
        let judge = |series: &[Series], line: usize| {
            let Verdict { against, ratio, met, .. } = results.verdict(series, &lines[line]);
            (against, ratio, met)
        };
        assert_eq!(judge(&all, 0), (Some("rocksdb".into()), Some(1.5), Some(true)));
        assert_eq!(judge(&all, 1), (Some("rocksdb".into()), Some(1.5), Some(false)));
        assert_eq!(judge(&all[..1], 0), (None, None, None));
    }
}
