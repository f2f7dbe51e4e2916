//! Reads the small values of options: counts, flags and choices.

use std::time::Duration;

use barelog::IoMode;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::units;

const CHECKSUMS: [&str; 14] = [
    "crc32c",
    "crc32c-intel",
    "crc32",
    "crc64",
    "crc16",
    "crc7",
    "md5",
    "xxhash",
    "sha1",
    "sha256",
    "sha512",
    "sha3-224",
    "sha3-256",
    "sha3-512",
];

const IO_MODES: [(&str, IoMode); 3] =
    [("auto", IoMode::Auto), ("uring", IoMode::Uring), ("sync", IoMode::Sync)];

/// The values of `--verify`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verify {
    Off,
    Checksum,
    /// Blocks hold `--verify_pattern` and nothing else.
    Pattern,
}

/// fio reads a count as it reads a size.
pub(crate) fn between(least: usize, most: usize) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let count = units::parse_size(text).ok().and_then(|count| usize::try_from(count).ok());
        let fitting = count.filter(|count| (least..=most).contains(count));
        fitting.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
    }
}

pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => Err("expected 0 or 1"),
    }
}

pub(crate) fn sync() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["none", "0", "sync", "1", "dsync"])
        .map(|kind| kind != "none" && kind != "0")
}

pub(crate) fn verify() -> impl TypedValueParser<Value = Verify> {
    let kinds = CHECKSUMS.into_iter().chain(["meta", "pattern", "0"]);
    PossibleValuesParser::new(kinds).map(|kind| match kind.as_str() {
        "0" => Verify::Off,
        "pattern" => Verify::Pattern,
        _ => Verify::Checksum,
    })
}

/// Every sector is checked by itself, which serves any interval of whole sectors.
pub(crate) fn verify_interval(text: &str) -> Result<u64, String> {
    let bytes = units::parse_size(text)?;
    if bytes.is_multiple_of(512) { Ok(bytes) } else { Err("expected a multiple of 512".into()) }
}

/// A time, or the shortest and the longest of a range.
pub(crate) fn time_range(text: &str) -> Result<[Duration; 2], String> {
    let (one, other) = text.split_once(['-', ':']).unwrap_or((text, text));
    let (one, other) = (units::parse_time(one)?, units::parse_time(other)?);
    Ok([one.min(other), one.max(other)])
}

pub(crate) fn io_mode() -> impl TypedValueParser<Value = IoMode> {
    PossibleValuesParser::new(IO_MODES.map(|(name, _)| name))
        .map(|name| IO_MODES.into_iter().find(|(known, _)| *known == name).unwrap_or(IO_MODES[0]).1)
}

pub(crate) fn io_name(mode: IoMode) -> &'static str {
    IO_MODES.into_iter().find(|(_, known)| *known == mode).unwrap_or(IO_MODES[0]).0
}
