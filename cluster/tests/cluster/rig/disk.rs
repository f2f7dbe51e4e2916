//! A block device that fails or stalls on request, from `tools/rigs/faulty-disk`. It needs root.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/rigs/faulty-disk");

pub(crate) struct Disk {
    pub(crate) device: PathBuf,
    pub(super) image: PathBuf,
    rig: Mutex<(Child, BufReader<ChildStdout>)>,
}

impl Disk {
    pub(super) fn new(image: &Path, size: u64) -> Self {
        File::create_new(image).unwrap().set_len(size).unwrap();
        let mut command = Command::new(RIG);
        let mut rig =
            command.arg(image).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut answers, mut device) = (BufReader::new(rig.stdout.take().unwrap()), String::new());
        answers.read_line(&mut device).unwrap();
        let disk = Self {
            device: device.trim().into(),
            image: image.into(),
            rig: Mutex::new((rig, answers)),
        };
        assert!(!device.is_empty(), "faulty-disk has made no device; it needs root");
        disk
    }

    /// Starts a fault, such as `write lasting` or `flush once`.
    pub(crate) fn fail(&self, how: &str) {
        self.try_tell(&format!("fail {how}")).unwrap();
    }

    /// No request is answered until the disk is healed.
    pub(crate) fn stall(&self) {
        self.try_tell("stall").unwrap();
    }

    /// A power cut can follow.
    pub(crate) fn record(&self) {
        self.try_tell("record").unwrap();
    }

    pub(crate) fn heal(&self) {
        self.try_tell("heal").unwrap();
    }

    pub(super) fn try_tell(&self, command: &str) -> io::Result<()> {
        let (rig, answers) = &mut *self.rig.lock().unwrap_or_else(PoisonError::into_inner);
        writeln!(rig.stdin.as_ref().unwrap(), "{command}")?;
        match answers.read_line(&mut String::new())? {
            0 => Err(io::Error::other("faulty-disk has ended")),
            _ => Ok(()),
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // This closes its input, at which it removes the device.
        let _ = self.rig.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}
