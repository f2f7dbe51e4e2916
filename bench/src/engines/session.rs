//! What every engine gives to a run.

use anyhow::Result;

use crate::job::Job;
use crate::measure::Worker;
use crate::usage::DeviceWork;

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

/// The jobs on one target share its working set.
pub(super) fn largest_size(jobs: &[&Job]) -> u64 {
    jobs.iter().map(|job| job.size()).max().unwrap_or(0)
}
