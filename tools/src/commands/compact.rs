//! `barelog compact`

use barelog::{Info, Store};
use indicatif::BinaryBytes;
use serde_json::json;

use crate::output::{Output, note, waiting};
use crate::target::Target;

/// Win back the space between records, and shorten a file to about what it holds
///
/// A crash loses nothing, and it works in a store that is full.
#[derive(clap::Args)]
pub(crate) struct Compact {
    #[command(flatten)]
    target: Target,
    /// Print the sizes before and after as one JSON object
    #[arg(long)]
    json: bool,
}

impl Compact {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (device, options) = (self.target.locator()?, self.target.options()?);
        let compact = || {
            let before = Store::open(device.clone(), options.clone().read_only(true))?.info()?;
            Ok((before, barelog::compact(device, options)?))
        };
        let (before, after) =
            waiting("compacting", compact).map_err(|error| self.target.blame(error))?;
        if after.can_upgrade && after.wal > after.used {
            let (name, wal) = (self.target.name(), BinaryBytes(after.wal));
            note(format_args!("{name}: its WAL of {wal} can shrink only after `barelog upgrade`"));
        }

        let mut output = Output::new();
        if self.json {
            let sizes =
                |info: &Info| json!({"size": info.size, "used": info.used, "dead": info.dead});
            output.json(&json!({"before": sizes(&before), "after": sizes(&after)}))?;
        } else {
            for (label, old, new) in
                [("size", before.size, after.size), ("dead", before.dead, after.dead)]
            {
                output.line(format_args!(
                    "{label}  {} -> {}",
                    BinaryBytes(old),
                    BinaryBytes(new)
                ))?;
            }
        }
        output.flush()
    }
}
