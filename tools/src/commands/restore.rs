//! `barelog restore`

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use barelog::{BackupError, Error, Store};

use super::backup::{blame, describe, locate};
use super::cluster_backup::{self, Scratch};
use crate::output::{note, passes};
use crate::remote::ServerOptions;
use crate::sizes::Sizes;
use crate::target::Target;

/// Make a store from a backup, or fill a cluster from one
///
/// Every backup is verified, and so is their chain, before DEVICE is touched. Without --force it accepts only a
/// missing file, or a file or device whose first and last MiB are zeros and which has no trace of a
/// store. A cluster must have none of the backup's partitions.
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A full backup, and any incremental ones that follow it
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sizes: Sizes,
    /// Replace whatever the file or device holds, or a cluster's partitions of the same names
    #[arg(long)]
    force: bool,
    /// Print what the backup holds as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scratch: Scratch,
    #[command(flatten)]
    server: ServerOptions,
}

impl Restore {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { files, target, sizes, force, json, scratch, server } = self;
        scratch.check_applies_to(&target)?;
        ensure!(
            !sizes.are_given() || target.roster().is_none(),
            "--size and --wal-size are for a local store, and a cluster's nodes have their own; leave them out"
        );
        let options = sizes.of(target.options()?).overwrite(force);
        let explain = |text: &str| anyhow!("{}: {text}", target.name());
        let backups = files.iter().map(|file| locate(file)).collect::<Result<Vec<_>, _>>()?;
        if let Some(remote) = server.connect_for_backup(&target)? {
            let folder = scratch.beside(&files[0])?;
            let path = folder.path().join("store");
            let restored =
                barelog::restore_chain(backups, &path, options.clone(), passes("verified"));
            let backup = restored.map_err(|error| blame(error, &files, &target))?;
            cluster_backup::upload(&Store::open(path, options.read_only(true))?, &remote, force)?;
            return if json { describe(&backup) } else { Ok(()) };
        }
        match barelog::restore_chain(backups, target.locator()?, options, passes("verified")) {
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
            Err(Error::Backup(error)) if is_broken(error.without_name()) => {
                let error = blame(error.into(), &files, &target);
                Err(error.context(format!("{} is not restored", target.name())))
            }
            Err(error) => Err(blame(error, &files, &target)),
        }
    }
}

fn is_broken(error: &BackupError) -> bool {
    use BackupError::{CutShort, Damaged, MissingBase, NotAChain};
    matches!(error, CutShort { .. } | Damaged { .. } | MissingBase { .. } | NotAChain)
}
