//! `barelog create`

use barelog::Store;

use crate::target::{Access, Target};
use crate::values;

/// Make a store
///
/// Without --force it accepts only a missing file, or a file or device whose first and last MiB
/// are zeros.
#[derive(clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    target: Target,
    /// The size that the store never passes, such as 10GiB [default: all that there is]
    #[arg(long, value_name = "N", value_parser = values::size)]
    size: Option<u64>,
    /// The size of the WAL, from 1MiB [default: 64MiB, or a quarter of a small store]
    #[arg(long, value_name = "N", value_parser = values::size)]
    wal_size: Option<u64>,
    /// Destroy whatever the file or device holds
    #[arg(long)]
    force: bool,
}

impl Create {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { target, size, wal_size, force } = self;
        let options = target.options_for_new(size, wal_size).overwrite(force);
        let store = target.opened(Store::create(target.locator()?, options), Access::Writable)?;
        store.close().map_err(|error| target.blame(error))
    }
}
