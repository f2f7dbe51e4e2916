//! Prints records in one of the formats.

use std::io;
use std::time::SystemTime;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use indicatif::ProgressBar;
use rustix::fs::{FileType, fstat};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::output::{self, Output};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    /// Its bytes and a newline
    #[default]
    Lines,
    /// Its bytes alone
    Raw,
    /// An object on a line: offset, timestamp, and text or (if it is not UTF-8) base64
    Json,
}

pub(super) struct Printer {
    /// How many records it has printed.
    pub(super) count: u64,
    output: Output,
    format: Format,
    progress: Option<ProgressBar>,
}

impl Printer {
    pub(super) fn new(format: Format) -> Self {
        // Where the records may reach the terminal, a line of progress would mix with them.
        let progress = goes_to_a_file().then(|| output::progress("read"));
        let progress = progress.filter(|progress| !progress.is_hidden());
        Self { count: 0, output: Output::new(), format, progress }
    }

    pub(super) fn print(
        &mut self,
        offset: u64,
        time: SystemTime,
        data: &[u8],
    ) -> anyhow::Result<()> {
        let output = &mut self.output;
        match self.format {
            Format::Lines => output.bytes(data).and_then(|()| output.bytes(b"\n")),
            Format::Raw => output.bytes(data),
            Format::Json => output.json(&Record { offset, time, data }),
        }?;
        self.progress.iter().for_each(|progress| progress.inc(data.len() as u64));
        self.count += 1;
        Ok(())
    }

    pub(super) fn flush(&mut self) -> anyhow::Result<()> {
        self.output.flush()
    }
}

fn goes_to_a_file() -> bool {
    fstat(io::stdout()).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file())
}

/// Serializes without a copy of the record, which may have 64 MiB.
struct Record<'a> {
    offset: u64,
    time: SystemTime,
    data: &'a [u8],
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let timestamp = humantime::format_rfc3339_micros(self.time);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("offset", &self.offset)?;
        object.serialize_entry("timestamp", &format_args!("{timestamp}"))?;
        match str::from_utf8(self.data) {
            Ok(text) => object.serialize_entry("text", text)?,
            Err(_) => {
                let encoded = Base64Display::new(self.data, &BASE64_STANDARD);
                object.serialize_entry("base64", &format_args!("{encoded}"))?;
            }
        }
        object.end()
    }
}
