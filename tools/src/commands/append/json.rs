//! Takes records from the lines that `read --format json` prints.

use std::borrow::Cow;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use barelog::limits::MAX_PAYLOAD;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use serde::Deserialize;

/// A byte of text takes up to six characters.
pub(super) const LONGEST_LINE: usize = 6 * MAX_PAYLOAD + 1024;

/// The seconds from 1970 to the end of 9999.
const PRINTABLE: Range<i64> = 0..253_402_300_800;

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    timestamp: Option<Cow<'a, str>>,
    text: Option<String>,
    base64: Option<String>,
}

/// A record, and its time if it has one.
pub(super) fn parse(line: &[u8]) -> anyhow::Result<(Vec<u8>, Option<SystemTime>)> {
    let Object { timestamp, text, base64 } = serde_json::from_slice(line)?;
    let record = match (text, base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).context("base64 is not valid")?,
        _ => bail!("it must have either text or base64"),
    };
    ensure!(record.len() <= MAX_PAYLOAD, "the limit of a record is {} MiB", MAX_PAYLOAD >> 20);
    Ok((record, timestamp.as_deref().map(time).transpose()?))
}

fn time(text: &str) -> anyhow::Result<SystemTime> {
    let time = DateTime::parse_from_rfc3339(text)
        .ok()
        .filter(|time| PRINTABLE.contains(&time.timestamp()));
    Ok(time
        .context("timestamp must be like 2026-12-25T14:30:00Z, in the years 1970 to 9999")?
        .into())
}
