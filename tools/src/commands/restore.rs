//! `barelog restore`

use std::path::PathBuf;

use anyhow::anyhow;
use barelog::{BackupError, Error};

use super::backup::{blame, describe, locate};
use crate::output::{note, passes};
use crate::sizes::Sizes;
use crate::target::Target;

/// Make a store from a backup
///
/// The whole backup is verified before DEVICE is touched. Without --force it accepts only a
/// missing file, or a file or device whose first and last MiB are zeros and which has no trace of a
/// store.
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sizes: Sizes,
    /// Replace whatever the file or device holds
    #[arg(long)]
    force: bool,
    /// Print what the backup holds as one JSON object
    #[arg(long)]
    json: bool,
}

impl Restore {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { file, target, sizes, force, json } = self;
        let options = sizes.of(target.options()).overwrite(force);
        let explain = |text: &str| anyhow!("{}: {text}", target.name());
        match barelog::restore(locate(&file)?, target.locator()?, options, passes("verified")) {
            Ok(backup) => {
                if let (Some(cap), None) = (backup.max_size, sizes.size) {
                    note(format_args!(
                        "{}: the original was capped at {cap} bytes, and this store is not; \
                         to cap it, restore with --size",
                        target.name()
                    ));
                }
                if json { describe(&backup) } else { Ok(()) }
            }
            Err(Error::AlreadyAStore) => Err(explain(
                "it already holds a barelog store, which is untouched; to replace it, add --force",
            )),
            Err(Error::NotAStore | Error::IsABackup { .. }) => Err(explain(
                "it holds other data, which is untouched; check the path, or add --force",
            )),
            Err(error @ Error::Damaged(_)) => Err(target.blame_new(error)),
            Err(Error::Full) => {
                Err(explain("the backup does not fit; choose a larger --size, or free some space"))
            }
            Err(
                error @ Error::Backup(BackupError::CutShort { .. } | BackupError::Damaged { .. }),
            ) => {
                Err(blame(error, &file, &target)
                    .context(format!("{} is not restored", target.name())))
            }
            Err(error) => Err(blame(error, &file, &target)),
        }
    }
}
