//! `barelog backup`

use std::path::{Path, PathBuf};

use barelog::{Error, Locator, Progress};
use indicatif::BinaryBytes;

use crate::output;
use crate::target::{Access, Target};

/// Write a verified copy of a store to a file
///
/// It writes nothing to the store. An earlier backup at FILE is replaced once the new one is
/// durable and verified, and any other file is refused.
#[derive(clap::Args)]
pub(crate) struct Backup {
    #[command(flatten)]
    target: Target,
    /// A new or empty file, an earlier backup, or a blank device
    file: PathBuf,
}

impl Backup {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { target, file } = self;
        let (destination, store) = (locate(&file)?, target.open(Access::ReadOnly)?);
        store.backup(destination, show()).map(drop).map_err(|error| blame(error, &file, &target))
    }
}

pub(super) fn locate(file: &Path) -> anyhow::Result<Locator> {
    anyhow::ensure!(
        file != "-",
        "a backup is read twice, so it cannot go through a pipe; name a file (./- for one named -)"
    );
    Ok(Locator::parse(file)?)
}

/// Shows the progress of both passes.
pub(super) fn show() -> impl FnMut(Progress) {
    let bar = output::progress("");
    move |progress| {
        bar.set_prefix(if progress.verifying { "verified" } else { "copied" });
        bar.set_position(progress.done);
        bar.set_message(format!("of about {}", BinaryBytes(progress.total)));
    }
}

/// Puts the backup or the store before an error, whichever it is about.
pub(super) fn blame(error: Error, file: &Path, target: &Target) -> anyhow::Error {
    match error {
        Error::Backup(_) => anyhow::Error::new(error).context(file.display().to_string()),
        // It names its path.
        Error::Open(_) => error.into(),
        _ => target.blame(error),
    }
}
