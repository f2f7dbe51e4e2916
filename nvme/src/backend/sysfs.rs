//! Reads the kernel's small files. What is missing or cannot be read counts as not there.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::open_private;

pub(super) fn value(path: impl AsRef<Path>) -> Option<String> {
    open_private(|| fs::read_to_string(&path)).ok().map(|text| text.trim().into())
}

pub(super) fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let list = open_private(|| fs::read_dir(&folder));
    list.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A device's name in `/sys/dev`.
pub(super) fn device_number(device: &Metadata) -> String {
    format!("{}:{}", libc::major(device.rdev()), libc::minor(device.rdev()))
}
