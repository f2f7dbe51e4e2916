//! Prints figures and claims.

use std::fmt;

/// One figure from each round.
#[derive(Default)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn add(&mut self, value: f64) {
        self.0.insert(self.0.partition_point(|&other| other < value), value);
    }

    pub(crate) fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }

    pub(crate) fn highest(&self) -> f64 {
        self.0[self.0.len() - 1]
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, lowest, highest) = (self.median(), self.0[0], self.highest());
        let digits = if median < 100.0 { 2 } else { 0 };
        write!(formatter, "{median:.digits$} ({lowest:.digits$} to {highest:.digits$})")
    }
}

pub(crate) fn figure(what: &str, value: impl fmt::Display) {
    println!("  {what:<52}{value:.2}");
}

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) fn claim(what: &str, value: f64, target: Target) {
    let (bound, is_met) = match target {
        Target::AtLeast(least) => (format!("at least {least}"), value >= least),
        Target::AtMost(most) => (format!("at most {most}"), value <= most),
    };
    println!("  {what:<52}{value:<8.2}{bound:<14}{}", if is_met { "met" } else { "MISSED" });
}
