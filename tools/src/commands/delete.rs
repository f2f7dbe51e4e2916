//! `barelog delete`

use barelog::Writer;

use crate::target::Target;
use crate::values;

/// Drop a partition
///
/// A new one of that name starts at offset 0.
#[derive(clap::Args)]
pub(crate) struct Delete {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
}

impl Delete {
    pub(super) fn run(self) -> anyhow::Result<()> {
        self.target.change(&self.partition, Writer::delete)
    }
}
