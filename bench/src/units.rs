//! Sizes and times: read as fio reads them, and printed for people.

use std::time::Duration;

pub(crate) const MIB: u64 = 1 << 20;

/// A size or an offset, which may be given as a share of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amount {
    Bytes(u64),
    Percent(u64),
}

impl Amount {
    /// In bytes, for a target of this size.
    pub(crate) fn of(self, whole: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => whole.saturating_mul(percent) / 100,
        }
    }
}

pub(crate) fn parse_amount(text: &str) -> Result<Amount, String> {
    let Some(number) = text.trim().strip_suffix('%') else {
        return parse_size(text).map(Amount::Bytes);
    };
    let percent = number.trim().parse().ok().filter(|&percent| percent <= 100);
    percent.map(Amount::Percent).ok_or_else(|| "expected a whole percentage, up to 100%".into())
}

/// With fio's default `kb_base`, `k` and `kb` are 1024 and `kib` is 1000.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    size(&text.trim().to_ascii_lowercase())
        .ok_or_else(|| "expected a whole number of bytes, such as 256, 4k, 1m or 2g".into())
}

fn size(text: &str) -> Option<u64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let (number, unit) = split_unit(text);
    let factor = match unit.as_bytes() {
        [] | [b'b'] => 1,
        [prefix, rest @ ..] => {
            let power = b"kmgtp".iter().position(|known| known == prefix)? as u32 + 1;
            match rest {
                b"" | b"b" | b"i" => 1024_u64.pow(power),
                b"ib" => 1000_u64.pow(power),
                _ => return None,
            }
        }
    };
    number.parse::<u64>().ok()?.checked_mul(factor)
}

/// A bare number counts seconds.
pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    time(&text.trim().to_ascii_lowercase())
        .filter(|time| time.as_secs() <= u32::MAX.into())
        .ok_or_else(|| "expected a time, such as 10, 500ms or 2m".into())
}

fn time(text: &str) -> Option<Duration> {
    let (number, unit) = split_unit(text);
    let seconds = match unit {
        "us" | "usec" => 1e-6,
        "ms" | "msec" => 1e-3,
        "" | "s" | "sec" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()
}

fn split_unit(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim_end(), unit)
}

/// Such as `1.50MiB`.
pub(crate) fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Such as `84.2k`.
pub(crate) fn count(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M", "G"])
}

/// Such as `107us`.
pub(crate) fn nanoseconds(value: f64) -> String {
    scaled(value, 1000.0, &["ns", "us", "ms", "s"])
}

fn scaled(mut value: f64, base: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= base && unit + 1 < units.len() {
        (value, unit) = (value / base, unit + 1);
    }
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_fio_reads_them() {
        let sizes = [("256", 256), ("4k", 4096), ("4KB", 4096), ("4KiB", 4000), ("0x1b", 27)];
        for (text, expected) in sizes.into_iter().chain([("1m", MIB), ("2G", 2 << 30)]) {
            assert_eq!(parse_size(text), Ok(expected), "{text}");
        }
        for text in ["", "k", "-1", "1.5m", "4x", "4kk", "4é", "99999999p"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_without_a_unit_is_in_seconds() {
        for (text, milliseconds) in [("3", 3000), ("0.5", 500), ("250ms", 250), ("2m", 120_000)] {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "3 weeks"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
