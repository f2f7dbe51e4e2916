//! The backup and the restore of a cluster. Both pass through a store in a scratch folder, so the file
//! is an ordinary backup, which a local store can be restored from too.

mod download;
mod policy;
mod upload;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::TempDir;

pub(super) use self::download::download;
pub(super) use self::upload::upload;

use crate::target::Target;

/// Where the copy of a cluster's records is kept meanwhile.
#[derive(clap::Args)]
pub(super) struct Scratch {
    /// For a cluster: a folder with room for all its records [default: that of FILE]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
}

impl Scratch {
    pub(super) fn check_applies_to(&self, target: &Target) -> anyhow::Result<()> {
        ensure!(
            self.scratch.is_none() || target.roster().is_some(),
            "{}: --scratch is for a cluster, and a local store needs none; leave it out",
            target.name()
        );
        Ok(())
    }

    /// A folder that goes when it is dropped.
    pub(super) fn beside(&self, file: &Path) -> anyhow::Result<TempDir> {
        ensure!(
            self.scratch.is_some() || file.is_file() || !file.exists(),
            "{file:?} is no file, so its folder has no room; give --scratch"
        );
        let own = file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let folder = self.scratch.as_deref().unwrap_or(own);
        TempDir::with_prefix_in("barelog-scratch-", folder).with_context(|| {
            format!("cannot make a folder in {folder:?}; choose another with --scratch")
        })
    }
}
