//! `barelog salvage`

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use barelog::{Damage, Error, Locator, Unconfirmed};
use indicatif::BinaryBytes;
use serde_json::{Value, json};

use super::verify::{damage_json, lost_json};
use crate::output::{self, Output, counted, printable};
use crate::sizes::Sizes;
use crate::stop::Stop;
use crate::target::Target;

/// Copy what is intact to a new store, and list what is lost
///
/// It never writes to DEVICE, and works where an open is refused. Records keep their offsets, and
/// a lost range reads as lost. The exit status is 3 if NEW was made but something is missing.
#[derive(clap::Args)]
pub(crate) struct Salvage {
    #[command(flatten)]
    target: Target,
    /// A missing file, or a blank file or device
    new: PathBuf,
    #[command(flatten)]
    sizes: Sizes,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Salvage {
    pub(super) fn run(self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.new.display().to_string() != self.target.name(),
            "a salvage never writes to DEVICE, so no store is made; name a new file or a blank device"
        );
        let (device, new) = (self.target.locator()?, Locator::parse(&self.new)?);
        let (options, progress) =
            (self.sizes.of(self.target.options()?), output::passes("searched"));
        let found =
            barelog::salvage(device, new, options, progress).map_err(|error| self.blame(error))?;
        let mut output = Output::new();
        let printed =
            if self.json { output.json(&json(&found)) } else { print(&found, &mut output) }
                .and_then(|()| output.flush());
        if found.is_complete() {
            return printed;
        }
        let outcome = format!(
            "{} is a sound store now, without what is listed; {} is untouched",
            self.new.display(),
            self.target.name()
        );
        output::note(outcome);
        Err(Stop::Damage).context(self.target.name())
    }

    /// Only DEVICE is read, and only NEW is written.
    fn blame(&self, error: Error) -> anyhow::Error {
        let new = self.new.display().to_string();
        match &error {
            Error::Open(_) => anyhow::Error::new(error).context("no store is made"),
            Error::Full => {
                anyhow!("{new}: the records do not fit; choose a larger --size, or free some space")
            }
            Error::Blank
            | Error::NotAStore
            | Error::NewerFormat { .. }
            | Error::Key(_)
            | Error::UnfinishedRestore
            | Error::IsABackup { .. }
            | Error::Damaged(_) => self.target.blame(error),
            // These name their device.
            Error::Unsuitable(_)
            | Error::Io(_)
            | Error::NotStored(_)
            | Error::Unknown(_)
            | Error::Halted(_)
            | Error::CannotGrow(_) => error.into(),
            _ => anyhow::Error::new(error).context(new),
        }
    }
}

fn print(found: &barelog::Salvage, output: &mut Output) -> anyhow::Result<()> {
    let mut line = |text: String| output.line(printable(&text));
    for Damage { part, bytes, redundant, .. } in &found.damage {
        let copy = if *redundant { ", but another copy is intact" } else { "" };
        line(format!("damaged: the {part} at bytes {bytes:?}{copy}"))?;
    }
    for (partition, offsets) in &found.lost {
        line(format!("lost: partition {partition:?}, offsets {offsets:?}"))?;
    }
    for (partition, end) in &found.uncertain_ends {
        line(format!(
            "may be lost: partition {partition:?}, offsets from {end} on, and recent metadata"
        ))?;
    }
    if found.may_hold_dropped {
        line("may be missed: a trim, truncation or deletion that the damage hides; repeat the last ones".into())?;
    }
    for Unconfirmed { partition, offsets, copy, .. } in &found.unconfirmed {
        line(format!(
            "unconfirmed: partition {partition:?}, offsets {offsets:?}, kept apart in {copy:?}"
        ))?;
    }
    line(format!(
        "{}; copied {} ({}) in {}",
        if found.is_complete() { "nothing is lost" } else { "not all could be recovered" },
        counted(found.records, "record"),
        BinaryBytes(found.bytes),
        counted(found.partitions, "partition"),
    ))
}

fn json(found: &barelog::Salvage) -> Value {
    let end =
        |(partition, end): &(String, u64)| json!({"partition": partition, "next_offset": end});
    let unconfirmed = |Unconfirmed { partition, offsets, copy, .. }: &Unconfirmed| json!({"partition": partition, "offsets": offsets, "copy": copy});
    json!({
        "complete": found.is_complete(),
        "partitions": found.partitions,
        "records": found.records,
        "bytes": found.bytes,
        "lost": lost_json(&found.lost),
        "uncertain_ends": found.uncertain_ends.iter().map(end).collect::<Value>(),
        "may_hold_dropped": found.may_hold_dropped,
        "unconfirmed": found.unconfirmed.iter().map(unconfirmed).collect::<Value>(),
        "damage": found.damage.iter().map(damage_json).collect::<Value>(),
    })
}
