//! The engines that a job can run on.

mod block;
mod file;
// Without the feature, no peer reads the fields of a batch or of the settings.
#[cfg_attr(not(feature = "peers"), allow(dead_code))]
pub(crate) mod peers;
mod polled;
mod store;

use anyhow::Result;
use barelog::{BackendKind, Metrics};

use crate::job::{Job, Pattern};
use crate::measure::Worker;
use crate::units::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "raft-engine is a name")]
pub(crate) enum Engine {
    /// A store, through the thread-safe API with its default options
    Barelog,
    /// The bare block layer
    Block,
    /// A plain file: write and fdatasync, with group commit
    File,
    Okaywal,
    RaftEngine,
    Fjall,
    Rocksdb,
}

impl Engine {
    pub(crate) const PEERS: [Self; 4] =
        [Self::Okaywal, Self::RaftEngine, Self::Fjall, Self::Rocksdb];

    /// A peer keeps its files in a folder.
    pub(crate) fn is_peer(self) -> bool {
        Self::PEERS.contains(&self)
    }

    /// Says what this engine cannot do of a job.
    pub(crate) fn check(self, job: &Job) -> Result<(), String> {
        let is_placed = [job.offset, job.offset_increment] != [Amount::Bytes(0); 2];
        match self {
            Self::Block => block::check(job),
            _ if is_placed || matches!(job.size, Some(Amount::Percent(_))) => {
                Err("--offset, --offset_increment and a --size in percent need --engine block"
                    .into())
            }
            _ if job.rw != Pattern::Append && !job.rw.only_reads() => Err(
                "this --rw needs --engine block; on a store, readers and appenders are jobs of \
                     their own"
                    .into(),
            ),
            Self::Barelog => store::check(job),
            _ if job.rw != Pattern::Append || job.verify => {
                Err("reads and --verify need --engine barelog or --engine block".into())
            }
            _ if job.io != barelog::IoMode::Auto => {
                Err("this --engine has no back end to choose; leave --io out".into())
            }
            Self::File => file::check(job),
            _ => peers::check(job),
        }
    }
}

/// An engine on an open target, whose working set is written through.
pub(crate) trait Session {
    /// One for each of the job's threads.
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>>;

    /// The counts so far, if it keeps them.
    fn device(&self) -> Option<DeviceWork> {
        None
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Prepares the target that these jobs share.
pub(crate) fn open(jobs: &[&Job]) -> Result<Box<dyn Session>> {
    Ok(match jobs[0].engine {
        Engine::Barelog if jobs[0].polled => Box::new(polled::Polled::open(jobs[0])?),
        Engine::Barelog => Box::new(store::Threaded::open(jobs)?),
        Engine::Block => Box::new(block::Blocks::open(jobs)?),
        Engine::File => Box::new(file::Log::open(jobs)?),
        _ => Box::new(peers::Peer::open(jobs)?),
    })
}

/// The jobs on one target share its working set.
fn largest_size(jobs: &[&Job]) -> u64 {
    jobs.iter().map(|job| job.size()).max().unwrap_or(0)
}

/// What an engine asked of its device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceWork {
    pub(crate) backend: BackendKind,
    pub(crate) bytes_written: u64,
    pub(crate) barriers: u64,
    pub(crate) groups: u64,
    pub(crate) checkpoints: u64,
    pub(crate) reads: u64,
    pub(crate) bytes_read: u64,
}

impl DeviceWork {
    fn new(backend: BackendKind, metrics: &Metrics) -> Self {
        Self {
            backend,
            bytes_written: metrics.device_bytes_written,
            barriers: metrics.barriers,
            groups: metrics.groups,
            checkpoints: metrics.checkpoints,
            reads: metrics.device_reads,
            bytes_read: metrics.device_bytes_read,
        }
    }

    /// Count by count.
    pub(crate) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            backend: self.backend,
            bytes_written: with(self.bytes_written, other.bytes_written),
            barriers: with(self.barriers, other.barriers),
            groups: with(self.groups, other.groups),
            checkpoints: with(self.checkpoints, other.checkpoints),
            reads: with(self.reads, other.reads),
            bytes_read: with(self.bytes_read, other.bytes_read),
        }
    }
}
