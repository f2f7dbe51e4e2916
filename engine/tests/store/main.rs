//! The thread-safe `Store` on real files.

mod allocations;
mod backpressure;
mod backups;
mod basics;
mod calls;
mod event_loops;
mod followers;
mod hosts;
mod memory;
mod reports;
mod retention;
mod runs;
mod space;
mod waiting;

use std::path::PathBuf;

use barelog::{Options, Partition};
use tempfile::TempDir;

/// A path in a fresh folder on a real file system: the temporary folder may be tmpfs.
fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("store.barelog");
    (folder, path)
}

fn small() -> Options {
    Options::default().wal_size(1 << 20)
}

/// A record that no other number gives.
fn record(number: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

fn contents(partition: &Partition) -> Vec<Vec<u8>> {
    partition.read(..).map(|record| record.unwrap().to_vec()).collect()
}
