//! `barelog delete`

use barelog::Writer;

use crate::remote::ServerOptions;
use crate::target::Target;
use crate::values;

/// Drop a partition
///
/// A new one of that name starts at offset 0.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  barelog delete orders.barelog orders
  barelog delete http://127.0.0.1:7401 orders")]
pub(crate) struct Delete {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    #[command(flatten)]
    server: ServerOptions,
}

impl Delete {
    pub(super) fn run(self) -> anyhow::Result<()> {
        if let Some(remote) = self.server.connect(&self.target)? {
            return remote.run(remote.partition(&self.partition)?.delete());
        }
        self.target.change(&self.partition, Writer::delete)
    }
}
