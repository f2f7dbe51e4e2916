//! Puts a new store in the place of one that is a file, and keeps the old one beside it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use barelog::{Locator, Store};

use crate::settings::Settings;

pub(super) fn file_of(device: &Locator) -> Option<PathBuf> {
    match device {
        Locator::Path(path) if path.is_file() => path.canonicalize().ok(),
        _ => None,
    }
}

pub(super) async fn replace(
    settings: &Settings,
    file: &Path,
    new: &Path,
    why: &str,
) -> anyhow::Result<Store> {
    let aside = file.with_added_extension("damaged");
    swap(file, new, &aside).with_context(|| format!("{file:?} cannot be set aside"))?;
    tracing::warn!("{why}; the old one is now {aside:?}, and can be deleted");
    Ok(Store::open_async(settings.device.clone(), settings.options.clone()).await?)
}

pub(super) fn remove_if_there(file: &Path) -> std::io::Result<()> {
    if file.exists() { std::fs::remove_file(file) } else { Ok(()) }
}

/// After a crash the store's path has the old file or the new one, and is never missing.
fn swap(file: &Path, new: &Path, aside: &Path) -> std::io::Result<()> {
    remove_if_there(aside)?;
    std::fs::hard_link(file, aside)?;
    std::fs::rename(new, file)?;
    std::fs::File::open(file.parent().unwrap_or(file))?.sync_all()
}
