//! What the tests share: scratch space, buffers with known contents, and waiting.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, process};

use barelog_nvme::*;
use tempfile::TempDir;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
/// A multiple of every sector size under test.
pub(crate) const BLOCK: usize = 4 * KIB;
pub(crate) const DEVICE_SIZE: usize = 32 * MIB;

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

pub(crate) fn extent(start: usize, length: usize) -> Extent {
    Extent::new(Address(start as u64), length as u64)
}

/// Bytes that differ from those of any other seed or offset.
pub(crate) fn pattern(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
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

/// A queue with a pool.
pub(crate) struct Device {
    pub(crate) queue: Queue,
    pub(crate) pool: Pool,
}

impl From<Queue> for Device {
    fn from(queue: Queue) -> Self {
        Self { pool: queue.pool(16 * MIB), queue }
    }
}

impl Device {
    pub(crate) fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.pool.take_past_limit(bytes.len()).unwrap();
        buffer.copy_from_slice(bytes);
        buffer
    }

    pub(crate) fn writing(&mut self, at: usize, bytes: &[u8]) -> Command {
        Command::write(Address(at as u64), self.buffer(bytes))
    }

    /// The buffer starts out as something that no test writes.
    pub(crate) fn reading(&mut self, at: usize, length: usize) -> Command {
        Command::read(Address(at as u64), self.buffer(&vec![0xee; length]))
    }

    pub(crate) fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), IoError> {
        let command = self.writing(at, bytes);
        self.queue.run(command).map(drop)
    }

    pub(crate) fn read(&mut self, at: usize, length: usize) -> Result<Vec<u8>, IoError> {
        let command = self.reading(at, length);
        Ok(self.queue.run(command)?.unwrap().to_vec())
    }

    #[track_caller]
    pub(crate) fn assert_holds(&mut self, at: usize, expected: &[u8]) {
        let found = self.read(at, expected.len()).unwrap();
        let differs = || found.iter().zip(expected).position(|(one, other)| one != other);
        assert!(found == expected, "the bytes at {at} differ from offset {:?}", differs());
    }

    /// Submits a command under a barrier of its own.
    pub(crate) fn guarded(&mut self, command: Command) -> Barrier {
        let barrier = self.queue.barrier(Priority::Normal);
        self.queue.submit(command.under(&barrier));
        barrier
    }

    pub(crate) fn prove(&mut self, command: Command) -> Result<Proof, IoError> {
        let barrier = self.guarded(command);
        self.queue.wait_for_proof(barrier)
    }

    pub(crate) fn write_and_prove(&mut self, at: usize, bytes: &[u8]) -> Result<Proof, IoError> {
        let command = self.writing(at, bytes);
        self.prove(command)
    }

    /// Polls until every command has its completion, and returns those.
    pub(crate) fn drain(&mut self) -> Vec<Completion> {
        let mut completions = Vec::new();
        loop {
            completions.extend(std::iter::from_fn(|| self.queue.next_completion()));
            if !self.queue.is_busy() {
                return completions;
            }
            self.queue.wait(Duration::from_secs(60));
        }
    }
}
