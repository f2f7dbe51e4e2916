//! `barelog verify`

use std::ops::Range;

use anyhow::Context;
use barelog::{Damage, Error, Verification};
use indicatif::BinaryBytes;
use serde_json::{Value, json};

use crate::output::{self, Output, counted, printable};
use crate::stop::Stop;
use crate::target::{Access, Target};

/// Check every checksum and all space accounting
///
/// It lists all damage, and writes nothing to the store.
#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let found = self.check()?;
        self.target.tell(&found.notes, &found.recovery, Access::ReadOnly);
        let mut output = Output::new();
        let printed =
            if self.json { output.json(&json(&found)) } else { print(&found, &mut output) }
                .and_then(|()| output.flush());
        if found.damage.is_empty() {
            return printed;
        }
        // Damage decides the exit status even if nobody reads the list.
        Err(Stop::Damage).context(self.target.name())
    }

    fn check(&self) -> anyhow::Result<Verification> {
        match barelog::verify(
            self.target.locator()?,
            self.target.options()?,
            output::passes("checked"),
        ) {
            // Damage that prevents an open is a finding like any other.
            Err(Error::Damaged(damage)) => {
                let mut found = Verification::default();
                found.damage.push(*damage);
                Ok(found)
            }
            found => found.map_err(|error| self.target.blame(error)),
        }
    }
}

fn print(found: &Verification, output: &mut Output) -> anyhow::Result<()> {
    found.damage.iter().try_for_each(|damage| output.line(printable(&damage.to_string())))?;
    for (partition, offsets) in &found.lost {
        let text = format!("lost before a salvage: partition {partition:?}, offsets {offsets:?}");
        output.line(printable(&text))?;
    }
    let verdict = match found.damage.len() {
        0 => "no damage".into(),
        places => format!("damage in {}", counted(places as u64, "place")),
    };
    output.line(format_args!(
        "{verdict}; found intact: {} ({}) in {}",
        counted(found.records, "record"),
        BinaryBytes(found.bytes),
        counted(found.partitions, "partition"),
    ))
}

fn json(found: &Verification) -> Value {
    let torn_tail = found.recovery.torn_tail;
    json!({
        "ok": found.damage.is_empty(),
        "partitions": found.partitions,
        "records": found.records,
        "bytes": found.bytes,
        "unconfirmed_groups": found.recovery.unconfirmed_groups,
        "torn_tail": torn_tail.map(|tail| json!({"address": tail.address, "groups": tail.groups})),
        "lost": lost_json(&found.lost),
        "damage": found.damage.iter().map(damage_json).collect::<Value>(),
    })
}

pub(super) fn lost_json(lost: &[(String, Range<u64>)]) -> Value {
    lost.iter()
        .map(|(partition, offsets)| json!({"partition": partition, "offsets": offsets}))
        .collect()
}

pub(super) fn damage_json(damage: &Damage) -> Value {
    let (partition, offsets) = damage.records.clone().unzip();
    json!({
        "part": damage.part.to_string(),
        "bytes": damage.bytes,
        "partition": partition,
        "offsets": offsets,
        "redundant": damage.redundant,
        "message": damage.to_string(),
    })
}
