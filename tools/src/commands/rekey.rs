//! `barelog rekey`

use std::path::PathBuf;

use anyhow::anyhow;
use barelog::{Error, KeyError};

use crate::output::waiting;
use crate::target::{Target, read_key};

/// Change the key of an encrypted store
///
/// No record is rewritten, and earlier backups keep the old key. After a crash, run it again: it
/// then finishes the change.
#[derive(clap::Args)]
pub(crate) struct Rekey {
    #[command(flatten)]
    target: Target,
    /// A file with the new key; --key-file has the old one
    #[arg(long, value_name = "FILE")]
    new_key_file: PathBuf,
}

impl Rekey {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (device, options) = (self.target.locator()?, self.target.options()?);
        let new = read_key(&self.new_key_file)?;
        waiting("changing the key", || barelog::rekey(device, new, options))
            .map_err(|error| match error {
                Error::Key(KeyError::NotEncrypted) => anyhow!(
                    "{}: the store is not encrypted, and is untouched; to encrypt it, restore a backup of it with --key-file",
                    self.target.name()
                ),
                error => self.target.blame(error),
            })
    }
}
