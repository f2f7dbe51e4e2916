//! `barelog truncate`

use crate::target::Target;
use crate::values;

/// Drop a partition's newer records
#[derive(clap::Args)]
pub(crate) struct Truncate {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    /// The first offset to drop. It is given out again
    #[arg(long, value_name = "OFFSET")]
    from: u64,
}

impl Truncate {
    pub(super) fn run(self) -> anyhow::Result<()> {
        self.target.change(&self.partition, |writer| writer.truncate(self.from))
    }
}
