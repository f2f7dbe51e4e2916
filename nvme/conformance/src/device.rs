//! An open device, with calls that wait, and buffers with known contents.

use std::time::Duration;

use barelog_nvme::*;

/// A mebibyte.
pub const MIB: usize = 1 << 20;
/// The checks need a sector size that divides this.
pub const BLOCK: usize = 4096;

/// So many bytes from `start` on.
pub fn extent(start: usize, length: usize) -> Extent {
    Extent::new(Address(start as u64), length as u64)
}

/// Bytes that differ from those of any other seed or offset.
pub fn pattern(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A queue with a pool.
pub struct Device {
    /// The open device.
    pub queue: Queue,
    /// Its buffers.
    pub pool: Pool,
}

impl From<Queue> for Device {
    fn from(queue: Queue) -> Self {
        Self { pool: queue.pool(16 * MIB), queue }
    }
}

impl Device {
    /// A buffer that holds these bytes.
    pub fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.pool.take_past_limit(bytes.len()).unwrap();
        buffer.copy_from_slice(bytes);
        buffer
    }

    /// A write that is not yet submitted.
    pub fn writing(&mut self, at: usize, bytes: &[u8]) -> Command {
        Command::write(Address(at as u64), self.buffer(bytes))
    }

    /// The buffer starts out as something that no test writes.
    pub fn reading(&mut self, at: usize, length: usize) -> Command {
        Command::read(Address(at as u64), self.buffer(&vec![0xee; length]))
    }

    /// Writes, and waits for the completion.
    pub fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), IoError> {
        let command = self.writing(at, bytes);
        self.queue.run(command).map(drop)
    }

    /// Reads, and waits for the bytes.
    pub fn read(&mut self, at: usize, length: usize) -> Result<Vec<u8>, IoError> {
        let command = self.reading(at, length);
        Ok(self.queue.run(command)?.unwrap().to_vec())
    }

    /// Panics unless the device has these bytes there.
    #[track_caller]
    pub fn assert_holds(&mut self, at: usize, expected: &[u8]) {
        let found = self.read(at, expected.len()).unwrap();
        let differs = || found.iter().zip(expected).position(|(one, other)| one != other);
        assert!(
            found == expected,
            "the {} bytes at {at} are not what was written, from byte {} on",
            expected.len(),
            at + differs().unwrap_or(0)
        );
    }

    /// Submits a command under a barrier of its own.
    pub fn guarded(&mut self, command: Command) -> Barrier {
        let barrier = self.queue.barrier(Priority::Normal);
        self.queue.submit(command.under(&barrier));
        barrier
    }

    /// Runs a command, and waits for its proof.
    pub fn prove(&mut self, command: Command) -> Result<Proof, IoError> {
        let barrier = self.guarded(command);
        self.queue.wait_for_proof(barrier)
    }

    /// Writes, and waits until the bytes are durable.
    pub fn write_and_prove(&mut self, at: usize, bytes: &[u8]) -> Result<Proof, IoError> {
        let command = self.writing(at, bytes);
        self.prove(command)
    }

    /// Polls until every command has its completion, and returns those.
    pub fn drain(&mut self) -> Vec<Completion> {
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
