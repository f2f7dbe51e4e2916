//! The engines that a job can run on.

mod block;
mod file;
mod polled;
mod store;

use anyhow::Result;
use barelog::{BackendKind, Metrics};

use crate::job::{Job, Pattern};
use crate::measure::Measurement;
use crate::target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Engine {
    /// A store, through the thread-safe API with its default options
    Barelog,
    /// The bare block layer: read, write, randread and randwrite
    Block,
    /// A plain file: write and fdatasync, with group commit
    File,
}

impl Engine {
    /// Says what this engine cannot do of a job.
    pub(crate) fn check(self, job: &Job) -> Result<(), String> {
        match self {
            Self::Block if job.rw == Pattern::Append => {
                Err("--rw append needs a log; choose another --engine".into())
            }
            Self::Block => block::check(job),
            _ if job.rw != Pattern::Append => Err("this --rw needs --engine block".into()),
            Self::Barelog => Ok(()),
            Self::File => file::check(job),
        }
    }
}

/// What a run found.
pub(crate) struct Outcome {
    pub(crate) measurement: Measurement,
    /// From the engines that keep count.
    pub(crate) device: Option<DeviceWork>,
}

/// What an engine asked of its device while the clock ran.
pub(crate) struct DeviceWork {
    pub(crate) backend: BackendKind,
    pub(crate) bytes_written: u64,
    pub(crate) barriers: u64,
    pub(crate) groups: u64,
    pub(crate) checkpoints: u64,
}

impl DeviceWork {
    fn between(backend: BackendKind, before: &Metrics, after: &Metrics) -> Self {
        Self {
            backend,
            bytes_written: after.device_bytes_written - before.device_bytes_written,
            barriers: after.barriers - before.barriers,
            groups: after.groups - before.groups,
            checkpoints: after.checkpoints - before.checkpoints,
        }
    }
}

/// Claims the target, writes its working set through, and runs the job.
pub(crate) fn run(job: &Job) -> Result<Outcome> {
    target::claim(job)?;
    match job.engine {
        Engine::Barelog if job.polled => polled::append(job),
        Engine::Barelog => store::append(job),
        Engine::Block => block::run(job),
        Engine::File => file::append(job),
    }
}
