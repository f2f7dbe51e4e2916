//! What the tests share: scratch space, child processes, and the conformance checks' helpers.

use std::fs::File;
use std::path::PathBuf;
use std::{env, process};

pub(crate) use barelog_conformance::{
    BLOCK, Device, LEAST_SIZE as DEVICE_SIZE, MIB, extent, pattern,
};
use barelog_nvme::*;
use tempfile::TempDir;

pub(crate) const KIB: usize = 1 << 10;

/// A folder on the build's file system, which unlike `/tmp` is seldom tmpfs.
pub(crate) fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub(crate) fn image(folder: &TempDir, name: &str) -> PathBuf {
    let path = folder.path().join(name);
    File::create_new(&path).unwrap().set_len(DEVICE_SIZE as u64).unwrap();
    path
}

pub(crate) fn options(change: impl FnOnce(&mut DeviceOptions)) -> DeviceOptions {
    let mut options = DeviceOptions::default();
    change(&mut options);
    options
}

/// The name of the running test, with which a child process can run it again.
pub(crate) fn test_name() -> String {
    std::thread::current().name().unwrap().into()
}

/// This test again, in a process of its own that finds `value` in the variable `role`.
pub(crate) fn child(role: &str, value: impl AsRef<std::ffi::OsStr>) -> process::Command {
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.args(["--exact", &test_name(), "--include-ignored", "--nocapture"]).env(role, value);
    command
}
