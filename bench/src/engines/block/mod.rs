//! The `block` engine: the bare block layer, with a queue for each thread.
//!
//! Writes are plain ones, as fio's are with `direct=1` alone: complete, but not yet durable.

mod buffers;
mod contents;
mod load;
mod stamp;
mod walk;
mod working_set;
mod written;

use std::collections::HashMap;

use anyhow::{Context, Result};
use barelog_nvme::{DeviceOptions, Extent, Queue};
use crossbeam::queue::SegQueue;

use self::load::Load;
use self::stamp::SECTOR;
use super::session::Session;
use crate::job::Job;
use crate::measure::Worker;
use crate::output;
use crate::pattern::Pattern;
use crate::target;
use crate::units::Amount;

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.rw == Pattern::Append {
        return Err("--rw append needs a log; choose another --engine".into());
    }
    if job.batch != 1 || job.partitions != 1 {
        return Err("--engine block has no records; leave --batch and --partitions out".into());
    }
    if !working_set::fits_sectors(job, SECTOR as u64) || job.largest_block() > job.size() {
        return Err(
            "--bs, or each size that takes its place, must be a multiple of 512 and within \
                    --size for --engine block; as in fio, 4k is 4096 and 4kib is 4000"
                .into(),
        );
    }
    if job.verify_pattern.as_ref().is_some_and(|it| it.depends_on_the_block())
        && !job.has_one_size()
    {
        return Err("blocks of several sizes need a --verify_pattern without %o, whose length \
                    divides 512"
            .into());
    }
    match job.size {
        Some(Amount::Bytes(size)) => {
            job.distributions.iter().try_for_each(|distribution| distribution.check_within(size))
        }
        _ => Ok(()),
    }
}

pub(super) struct Blocks {
    /// The queues that no thread has.
    idle: SegQueue<Queue>,
    /// The working set of each thread, by its job's number.
    regions: HashMap<usize, Vec<Extent>>,
    /// Whether some job verifies, so that every write must be stamped.
    stamps: bool,
}

impl Blocks {
    pub(super) fn open(jobs: &[&Job]) -> Result<Self> {
        let depth = jobs.iter().map(|job| job.iodepth).max().unwrap_or(1);
        let mut options = DeviceOptions::default();
        (options.io, options.depth) = (jobs[0].io, options.depth.max(depth));
        let null_size = jobs.iter().map(|job| working_set::reach(job)).max().unwrap_or(0);
        let (mut first, file) = target::open_or_create(&jobs[0].filename, null_size, &options)?;
        first.notes().iter().for_each(output::note);
        let most = first.geometry().depth;
        if most < depth {
            output::note(format_args!("the device takes {most} at a time; the rest wait"));
        }
        let stages = jobs.chunk_by(|one, next| one.stage == next.stage);
        let threads =
            stages.map(|jobs| jobs.iter().map(|job| job.numjobs).sum()).max().unwrap_or(1);
        let others =
            |first: &Queue| (1..threads).map(|_| first.add_queue()).collect::<Result<Vec<_>, _>>();
        // Asked for once now, so that a lack of queues shows before anything is written.
        drop(others(&first)?);
        let regions = working_set::lay_out(jobs, &mut first)?;
        file.map(|file| file.link()).transpose()?;

        let stamps = jobs.iter().any(|job| job.verify);
        if !jobs[0].filename.is_lossy() {
            let regions = regions.values().flatten().copied().collect();
            working_set::write_through(&mut first, regions, stamps)
                .context("cannot write the working set")?;
        }
        let idle = SegQueue::new();
        others(&first)?.into_iter().chain([first]).for_each(|queue| idle.push(queue));
        Ok(Self { idle, regions, stamps })
    }
}

impl Session for Blocks {
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        let worker = |(thread, &region)| {
            let queue = self.idle.pop().expect("there are queues for the largest stage");
            let mut load = Load::new(job, thread, region, queue, self.stamps)?;
            Ok(Box::new(move |meter: &mut crate::meter::Meter| {
                load.run(meter)?;
                // Closing the device is not part of the measured time.
                self.idle.push(load.into_queue());
                Ok(())
            }) as Worker)
        };
        self.regions[&job.number].iter().enumerate().map(worker).collect()
    }
}
