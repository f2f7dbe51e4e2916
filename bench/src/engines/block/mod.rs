//! The `block` engine: the bare block layer, with a queue for each thread.
//!
//! Writes are plain ones, as fio's are with `direct=1` alone: complete, but not yet durable.

mod buffers;
mod load;
mod stamp;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use barelog_nvme::{Address, Command, DeviceOptions, Extent, Geometry, Priority, Queue};
use crossbeam::queue::SegQueue;

use self::buffers::{label, random_buffers};
use self::load::Load;
use self::stamp::Author;
use super::session::Session;
use crate::job::Job;
use crate::measure::Worker;
use crate::output;
use crate::pattern::Pattern;
use crate::target;
use crate::units::Amount;

const FILL_BYTES: u64 = 1 << 20;
const FILL_DEPTH: u64 = 4;

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.rw == Pattern::Append {
        return Err("--rw append needs a log; choose another --engine".into());
    }
    if job.batch != 1 || job.partitions != 1 {
        return Err("--engine block has no records; leave --batch and --partitions out".into());
    }
    if !job.bs.is_multiple_of(512) || job.bs > job.size() {
        return Err("--bs must be a multiple of 512 and within --size for --engine block; \
                    as in fio, 4k is 4096 and 4kib is 4000"
            .into());
    }
    Ok(())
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
        let reach = |job: &&Job| {
            job.offset.of(0) + job.offset_increment.of(0) * (job.numjobs as u64 - 1) + job.size()
        };
        let null_size = jobs.iter().map(reach).max().unwrap_or(0);
        let (mut first, file) = target::open_or_create(&jobs[0].filename, null_size, &options)?;
        first.notes().iter().for_each(output::note);
        let most = first.geometry().depth;
        if most < depth {
            output::note(format_args!("the device takes {most} at a time; the rest wait"));
        }
        // As in fio, a percentage is of the file as the jobs that have a size in bytes leave it.
        let geometry = *first.geometry();
        let growing = jobs
            .iter()
            .filter(|job| geometry.growable && matches!(job.size, Some(Amount::Bytes(_))));
        let whole = growing.map(reach).fold(geometry.size, u64::max);
        let regions = jobs.iter().map(|job| Ok((job.number, regions(job, &geometry, whole)?)));
        let regions: HashMap<_, _> = regions.collect::<Result<_>>()?;
        let stages = jobs.chunk_by(|one, next| one.stage == next.stage);
        let threads =
            stages.map(|jobs| jobs.iter().map(|job| job.numjobs).sum()).max().unwrap_or(1);
        let others =
            |first: &Queue| (1..threads).map(|_| first.add_queue()).collect::<Result<Vec<_>, _>>();
        // Asked for once now, so that a lack of queues shows before anything is written.
        drop(others(&first)?);
        file.map(|file| file.link()).transpose()?;

        let stamps = jobs.iter().any(|job| job.verify);
        write_through(&mut first, regions.values().flatten().copied().collect(), stamps)
            .context("cannot write the working set")?;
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

/// Each thread's working set, in whole blocks.
fn regions(job: &Job, geometry: &Geometry, whole: u64) -> Result<Vec<Extent>> {
    let sector = u64::from(geometry.sector_size);
    ensure!(
        job.bs.is_multiple_of(sector),
        "--bs must be a multiple of its sectors of {sector} bytes"
    );
    let place = |amount: Amount| match amount {
        Amount::Bytes(bytes) => bytes,
        Amount::Percent(_) => amount.of(whole).next_multiple_of(job.bs),
    };
    let region = |thread: u64| {
        let start = place(job.offset) + place(job.offset_increment) * thread;
        ensure!(
            start.is_multiple_of(sector),
            "--offset must be a multiple of its sectors of {sector} bytes"
        );
        let room = whole.saturating_sub(start);
        let size = match job.size {
            Some(share @ Amount::Percent(_)) => share.of(whole).min(room),
            None if !geometry.growable => job.size().min(room),
            _ => job.size(),
        };
        ensure!(size >= job.bs, "it has no block for job {:?} yet; give a size in bytes", job.name);
        ensure!(geometry.growable || size <= room, "it has only {whole} bytes; lower --size");
        Ok(Extent::new(Address(start), size / job.bs * job.bs))
    };
    (0..job.numjobs as u64).map(region).collect()
}

/// A drive or a file system answers for blocks that were never written without going anywhere.
fn write_through(queue: &mut Queue, mut regions: Vec<Extent>, stamps: bool) -> Result<()> {
    regions.sort_by_key(|region| region.start);
    let end = regions.iter().map(|region| region.end().0).max().unwrap_or(0);
    if queue.geometry().size < end {
        queue.run(Command::grow(Extent::new(Address(0), end)))?;
    }
    let noise = random_buffers(queue, FILL_BYTES, 1)?.remove(0);
    let mut pool = queue.pool((FILL_BYTES * FILL_DEPTH) as usize);
    let barrier = queue.barrier(Priority::Normal);
    let mut written = 0;
    for region in regions {
        let (start, end) = (region.start.0.max(written), region.end().0);
        for batch in (start..end).step_by((FILL_BYTES * FILL_DEPTH) as usize) {
            for start in (batch..end).step_by(FILL_BYTES as usize).take(FILL_DEPTH as usize) {
                let length = FILL_BYTES.min(end - start) as usize;
                let mut buffer = pool.take_past_limit(length)?;
                buffer.copy_from_slice(&noise[..length]);
                label(&mut buffer, Address(start), stamps.then_some(Author::Fill));
                queue.submit(Command::write(Address(start), buffer).under(&barrier));
            }
            while queue.is_busy() {
                queue.wait(Duration::MAX);
                std::iter::from_fn(|| queue.next_completion()).try_for_each(|done| done.result)?;
            }
        }
        written = written.max(end);
    }
    queue.wait_for_proof(barrier)?;
    Ok(())
}
