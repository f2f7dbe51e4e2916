//! `barelog trim`

use crate::target::Target;
use crate::values;

/// Drop a partition's older records
#[derive(clap::Args)]
pub(crate) struct Trim {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    /// The first offset to keep. If it lies past the end, it is also the next to be given out
    #[arg(long, value_name = "OFFSET")]
    before: u64,
}

impl Trim {
    pub(super) fn run(self) -> anyhow::Result<()> {
        self.target.change(&self.partition, |writer| writer.trim(self.before))
    }
}
