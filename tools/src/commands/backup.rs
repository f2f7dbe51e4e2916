//! `barelog backup`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use barelog::{BackupError, BackupInfo, Error, Locator, Options, Store};
use serde_json::json;

use super::cluster_backup::{self, Scratch};
use crate::output::{Output, passes};
use crate::remote::ServerOptions;
use crate::stop::Stop;
use crate::target::{Access, Target};

/// Write a verified copy of a store or a cluster to a file
///
/// It writes nothing to the store, which may be in use. An earlier backup at FILE is replaced once the new one is
/// durable and verified, and any other file is refused. Of a cluster it has each partition as it was at one
/// moment, and --key-file encrypts it.
#[derive(clap::Args)]
pub(crate) struct Backup {
    #[command(flatten)]
    target: Target,
    /// A new or empty file, an earlier backup, or a blank device
    file: PathBuf,
    /// Copy only what this earlier backup, full or incremental, lacks. FILE must then be new
    #[arg(long, value_name = "BASE")]
    since: Option<PathBuf>,
    /// Print what the backup holds as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scratch: Scratch,
    #[command(flatten)]
    server: ServerOptions,
}

impl Backup {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { target, file, since, json, scratch, server } = self;
        let (destination, mut is_whole) = (locate(&file)?, true);
        let folder;
        scratch.check_applies_to(&target)?;
        ensure!(
            since.is_none() || target.roster().is_none(),
            "a cluster's backup is always a full one; leave out --since"
        );
        let store = match server.connect_for_backup(&target)? {
            None => target.open(Access::ReadOnly)?,
            Some(remote) => {
                check_replaceable(&file)?;
                folder = scratch.beside(&file)?;
                let store = Store::create(folder.path().join("store"), target.options()?)?;
                is_whole = cluster_backup::download(&remote, &store)?;
                store
            }
        };
        let made = match since {
            Some(base) => store.backup_since(locate(&base)?, destination, passes("verified")),
            None => store.backup(destination, passes("verified")),
        };
        let backup = made.map_err(|error| blame(error, &[file], &target))?;
        if json {
            describe(&backup)?;
        }
        if is_whole { Ok(()) } else { Err(Stop::Damage.into()) }
    }
}

/// The backup itself checks this too, but only once all of a cluster has been copied.
fn check_replaceable(file: &Path) -> anyhow::Result<()> {
    let has_data = file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    let is_other = || {
        matches!(
            Store::open(file, Options::default().read_only(true)),
            Ok(_) | Err(Error::NotAStore)
        )
    };
    ensure!(
        !has_data || !is_other(),
        "{file:?} holds something other than a backup, and is untouched; choose another name"
    );
    Ok(())
}

pub(super) fn locate(file: &Path) -> anyhow::Result<Locator> {
    ensure!(
        file != "-",
        "a backup is read twice, so it cannot go through a pipe; name a file (./- for one named -)"
    );
    Ok(Locator::parse(file)?)
}

/// Prints what a backup holds as JSON.
pub(super) fn describe(backup: &BackupInfo) -> anyhow::Result<()> {
    let mut output = Output::new();
    output.json(&json!({
        "store_id": format!("{:032x}", backup.store_id),
        "time": humantime::format_rfc3339_micros(backup.time).to_string(),
        "base_time": backup.base_time.map(|time| humantime::format_rfc3339_micros(time).to_string()),
        "partitions": backup.partitions,
        "records": backup.records,
        "bytes": backup.bytes,
    }))?;
    output.flush()
}

/// Puts the backup or the store before an error, whichever it is about.
pub(super) fn blame(error: Error, files: &[PathBuf], target: &Target) -> anyhow::Error {
    match (&error, files) {
        // These name their paths.
        (Error::Open(_) | Error::Backup(BackupError::In { .. }), _) => error.into(),
        (Error::Backup(_), [file]) => anyhow::Error::new(error).context(file.display().to_string()),
        (Error::Backup(_), _) => error.into(),
        _ => target.blame(error),
    }
}
