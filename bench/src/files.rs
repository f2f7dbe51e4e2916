//! The files of an engine that uses the page cache.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use walkdir::{DirEntry, WalkDir};

/// The regular files at or under a path. An engine may delete some meanwhile.
pub(crate) fn under(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(path).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

/// Writes them back, and drops them from the page cache.
pub(crate) fn evict(path: &Path) -> Result<()> {
    for file in under(path).flat_map(File::open) {
        file.sync_all()?;
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    }
    Ok(())
}
