//! Block devices and file systems of a test's own. All of them need root.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Run, Running, rig};

/// A block device over an image, from `rigs/faulty-disk`.
pub(crate) struct Disk {
    rig: Running,
    pub(crate) device: PathBuf,
}

impl Disk {
    pub(crate) fn new(image: &Path, sector_size: usize) -> Self {
        Self::start(rig("faulty-disk").arg(image), sector_size)
    }

    /// One that notes each write and flush in `log`.
    pub(crate) fn logging(image: &Path, sector_size: usize, log: &Path) -> Self {
        Self::start(rig("faulty-disk").arg(image).arg("--log").arg(log), sector_size)
    }

    fn start(command: &mut Command, sector_size: usize) -> Self {
        let mut rig = Running::start(command.arg(format!("--sector-size={sector_size}")));
        Self { device: rig.line().into(), rig }
    }

    /// Lets the commands reach it by this path.
    pub(crate) fn linked_as(self, path: &Path) -> Self {
        std::os::unix::fs::symlink(&self.device, path).unwrap();
        self
    }

    /// Starts a fault, such as `write once` or `read lasting 4096`.
    pub(crate) fn fail(&mut self, how: &str) {
        self.tell(&format!("fail {how}"));
    }

    /// Answers no request until it is healed.
    pub(crate) fn stall(&mut self) {
        self.tell("stall");
    }

    pub(crate) fn heal(&mut self) {
        self.tell("heal");
    }

    fn tell(&mut self, command: &str) {
        self.rig.send(format!("{command}\n"));
        assert_eq!(self.rig.line(), "ok");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.rig.finish();
    }
}

/// A mounted file system.
pub(crate) struct Mount(PathBuf);

impl Mount {
    /// `source` is a device, an image, or any word for a file system in memory.
    pub(crate) fn new(kind: &str, options: &str, source: impl AsRef<OsStr>, at: PathBuf) -> Self {
        fs::create_dir_all(&at).unwrap();
        let mut mount = Command::new("mount");
        Run::of(mount.args(["-t", kind, "-o", options]).arg(source).arg(&at), "").succeeds();
        Self(at)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Another test's child may have our files open between its fork and its exec.
        let unmount = |flags: &[&str]| Run::of(Command::new("umount").args(flags).arg(&self.0), "");
        if !(0..100).any(|_| unmount(&[]).status == Some(0)) {
            unmount(&["--lazy"]);
        }
    }
}

/// Formats an image completely, so that the kernel writes nothing of its own accord later.
pub(crate) fn make_ext4(image: &Path) {
    let options = ["-q", "-b4096", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0"];
    Run::of(Command::new("mkfs.ext4").args(options).arg(image), "").succeeds();
}
