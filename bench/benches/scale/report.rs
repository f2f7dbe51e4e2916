//! Prints figures and claims.

use crate::workload::MIB;

pub(crate) fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB as f64
}

pub(crate) fn figure(what: &str, value: f64) {
    println!("  {what:<54}{value:>10.2}");
}

/// A figure that must not pass `most`.
pub(crate) fn claim(what: &str, value: f64, most: f64) {
    let verdict = if value <= most { "met" } else { "MISSED" };
    println!("  {what:<54}{value:>10.2}   at most {most:<8.2} {verdict}");
}
