//! `barelog checkpoint`

use crate::output::waiting;
use crate::target::{Access, Target};

/// Make a checkpoint now
///
/// After a crash, this also recovers the store.
#[derive(clap::Args)]
pub(crate) struct Checkpoint {
    #[command(flatten)]
    target: Target,
}

impl Checkpoint {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let store = self.target.open(Access::Writable)?;
        let made = waiting("making a checkpoint", || store.checkpoint()?.wait());
        made.and_then(|()| store.close()).map_err(|error| self.target.blame(error))
    }
}
