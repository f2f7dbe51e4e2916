//! A folder that is measured, and how much may be written there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use tempfile::TempDir;

use crate::usage::proc_field;

pub(super) struct Place {
    /// As it was given.
    pub(super) folder: PathBuf,
    /// What the tables and plots call it.
    pub(super) label: String,
    pub(super) in_memory: bool,
    /// Its free bytes. In tmpfs, they are no more than the memory that is available.
    pub(super) room: u64,
    scratch: TempDir,
}

impl Place {
    /// Each is called `disk` or `tmpfs`, or by its path if it is not the only one of its kind.
    pub(super) fn all(folders: &[PathBuf]) -> Result<Vec<Self>> {
        let new = |folder: &PathBuf| {
            Self::new(folder).with_context(|| format!("cannot write in {folder:?}"))
        };
        let mut places = folders.iter().map(new).collect::<Result<Vec<_>>>()?;
        let in_memory = places.iter().filter(|place| place.in_memory).count();
        for place in &mut places {
            let alike = if place.in_memory { in_memory } else { folders.len() - in_memory };
            if alike > 1 {
                place.label = place.folder.display().to_string();
            }
        }
        Ok(places)
    }

    fn new(folder: &Path) -> Result<Self> {
        let (scratch, system) = (tempfile::tempdir_in(folder)?, statfs(folder)?);
        let in_memory = system.filesystem_type() == TMPFS_MAGIC;
        let free = system.blocks_available().saturating_mul(system.block_size() as u64);
        let memory = proc_field("/proc/meminfo", "MemAvailable:").filter(|_| in_memory);
        Ok(Self {
            folder: folder.into(),
            label: if in_memory { "tmpfs" } else { "disk" }.into(),
            in_memory,
            room: memory.map_or(free, |kib| free.min(kib * 1024)),
            scratch,
        })
    }

    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The bytes of records at which a measurement ends early. Most peers keep all that they are
    /// given, some of them twice, and an index of it in memory.
    pub(super) fn write_limit(&self) -> u64 {
        self.room / 3
    }
}
