//! Parsers for the values of arguments.

use barelog::limits::MAX_NAME;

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
