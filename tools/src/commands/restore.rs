//! `barelog restore`

use std::path::PathBuf;

use anyhow::anyhow;
use barelog::Error;

use super::backup::{blame, locate, show};
use crate::output::note;
use crate::target::Target;
use crate::values;

/// Make a store from a backup
///
/// The whole backup is verified before DEVICE is touched. Without --force it accepts only a
/// missing file, or a file or device whose first and last MiB are zeros.
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    /// The size that the store never passes, such as 10GiB [default: all that there is]
    #[arg(long, value_name = "N", value_parser = values::size)]
    size: Option<u64>,
    /// The size of the WAL, from 1MiB [default: that of the original]
    #[arg(long, value_name = "N", value_parser = values::size)]
    wal_size: Option<u64>,
    /// Replace whatever the file or device holds
    #[arg(long)]
    force: bool,
}

impl Restore {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { file, target, size, wal_size, force } = self;
        let options = target.options_for_new(size, wal_size).overwrite(force);
        let explain = |text: &str| anyhow!("{}: {text}", target.name());
        match barelog::restore(locate(&file)?, target.locator()?, options, show()) {
            Ok(backup) => {
                if let (Some(cap), None) = (backup.max_size, size) {
                    note(format_args!(
                        "{}: the original was capped at {cap} bytes, and this store is not; \
                         to cap it, restore with --size",
                        target.name()
                    ));
                }
                Ok(())
            }
            Err(Error::AlreadyAStore) => Err(explain(
                "it already holds a barelog store, which is untouched; to replace it, add --force",
            )),
            Err(Error::NotAStore) => Err(explain(
                "it holds other data, which is untouched; check the path, or add --force",
            )),
            Err(Error::Full) => {
                Err(explain("the backup does not fit; choose a larger --size, or free some space"))
            }
            Err(error) => Err(blame(error, &file, &target)),
        }
    }
}
