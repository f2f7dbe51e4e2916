//! `barelog trim`

use crate::remote::ServerOptions;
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
    /// The first offset to keep. Past the end, it is also the next to be given out; a server refuses that
    #[arg(long, value_name = "OFFSET")]
    before: u64,
    #[command(flatten)]
    server: ServerOptions,
}

impl Trim {
    pub(super) fn run(self) -> anyhow::Result<()> {
        if let Some(remote) = self.server.connect(&self.target)? {
            return remote.run(remote.partition(&self.partition)?.trim(self.before)).map(drop);
        }
        self.target.change(&self.partition, |writer| writer.trim(self.before))
    }
}
