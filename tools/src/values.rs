//! Parsers for the values of arguments.

use std::time::{Duration, SystemTime};

use barelog::limits::MAX_NAME;
use chrono::{DateTime, NaiveDateTime};

/// Bytes. As in dd, `k`, `m`, `KiB` and `MiB` count in 1,024s, and `kB` and `MB` in 1,000s.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let units = parse_size::Config::new();
    let units = if lower.ends_with('b') { units.with_decimal() } else { units.with_binary() };
    units.parse_size(&lower).map_err(|error| format!("{error}; write it like 64MiB, 64m or 1.5GB"))
}

/// Checked here so that a bad name does not leave a new store behind.
pub(crate) fn partition_name(text: &str) -> Result<String, String> {
    match text.len() {
        1..=MAX_NAME => Ok(text.into()),
        length => Err(format!("a name has 1 to {MAX_NAME} bytes, and this one has {length}")),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "write it like 500ms, 10s or 2m".into())
}

/// A time of day, in UTC unless it has a zone offset, or a duration before now.
pub(crate) fn time(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    if let Ok(ago) = humantime::parse_duration(text.trim_end_matches("ago")) {
        return Ok(SystemTime::now().checked_sub(ago).unwrap_or(SystemTime::UNIX_EPOCH));
    }
    let whole = text.to_ascii_uppercase().replacen(' ', "T", 1);
    let completed = ["", ":00", "T00:00:00"].into_iter().find_map(|rest| {
        NaiveDateTime::parse_from_str(&format!("{whole}{rest}"), "%Y-%m-%dT%H:%M:%S%.f").ok()
    });
    let zoned = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
        .into_iter()
        .find_map(|format| DateTime::parse_from_str(&whole, format).ok());
    zoned.map(SystemTime::from).or(completed.map(|time| time.and_utc().into())).ok_or_else(|| {
        "it is no time; write it like 2026-12-25T14:30:00Z, 2026-12-25T15:30:00+01:00, \
         2026-12-25 (in UTC), or 10m for ten minutes ago"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_have_a_zone_or_lack_its_smaller_parts() {
        for (text, expected) in [
            ("2026-12-25T14:30:05.000250Z", "2026-12-25T14:30:05.000250Z"),
            ("2026-12-25t14:30:05z", "2026-12-25T14:30:05Z"),
            ("2026-12-25T00:30:05+01:00", "2026-12-24T23:30:05Z"),
            ("2026-12-25 14:30:05 -0530", "2026-12-25T20:00:05Z"),
            ("2026-12-25T14:30Z", "2026-12-25T14:30:00Z"),
            ("2026-12-25 14:30", "2026-12-25T14:30:00Z"),
            ("2026-12-25", "2026-12-25T00:00:00Z"),
        ] {
            assert_eq!(time(text), Ok(humantime::parse_rfc3339(expected).unwrap()), "{text}");
        }
        for text in ["", "10", "2026-02-30", "25/12/2026", "14:30", "2026-12-25T25:00", "soon"] {
            assert!(time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_counts_back_from_now() {
        for text in ["90m", "1h 30min ago"] {
            let (before, found, after) =
                (SystemTime::now(), time(text).unwrap(), SystemTime::now());
            assert!((before..=after).contains(&(found + Duration::from_secs(5400))), "{text}");
        }
        assert!(time("400000000000years").unwrap() <= SystemTime::UNIX_EPOCH);
    }
}
