//! `barelog create`

use barelog::Store;

use crate::output::waiting;
use crate::sizes::Sizes;
use crate::target::{Access, Target};

/// Make a store
///
/// Without --force it accepts only a missing file, or a file or device whose first and last MiB
/// are zeros and which has no trace of a store.
#[derive(clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sizes: Sizes,
    /// Destroy whatever the file or device holds
    #[arg(long)]
    force: bool,
}

impl Create {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { target, sizes, force } = self;
        let options = sizes.of(target.options()?).overwrite(force);
        let device = target.locator()?;
        let made = waiting("writing the WAL through", || Store::create(device, options));
        let made = made.map_err(|error| target.blame_new(error))?;
        let store = target.opened(Ok(made), Access::Writable)?;
        store.close().map_err(|error| target.blame(error))
    }
}
