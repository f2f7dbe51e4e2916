//! `barelog grow`

use serde_json::json;

use crate::output::{self, Output};
use crate::target::Target;
use crate::values;

/// Raise or remove a store's cap, or take in a device that has become larger
///
/// After a crash the store has the old limit or the new, and all its records. It never shrinks.
#[derive(clap::Args)]
pub(crate) struct Grow {
    #[command(flatten)]
    target: Target,
    /// The new cap, such as 20GiB [default: none, so all that there is]
    #[arg(long, value_name = "N", value_parser = values::size)]
    size: Option<u64>,
    /// Print the size and the cap as one JSON object
    #[arg(long)]
    json: bool,
}

impl Grow {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (device, options) = (self.target.locator()?, self.target.options()?);
        let grown = output::waiting("growing", || barelog::grow(device, self.size, options));
        let info = grown.map_err(|error| self.target.blame(error))?;
        let mut output = Output::new();
        if self.json {
            output.json(&json!({"size": info.size, "max_size": info.max_size}))?;
        }
        output.flush()
    }
}
