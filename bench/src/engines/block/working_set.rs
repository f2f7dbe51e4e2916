//! Where the threads of block jobs work, and writing those places before the clock starts.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use barelog_nvme::{Address, Command, Extent, Geometry, Priority, Queue};

use super::buffers::{label, random_buffers};
use super::stamp::Author;
use crate::job::Job;
use crate::units::Amount;

const FILL_BYTES: u64 = 1 << 20;
const FILL_DEPTH: u64 = 4;
/// The first and the last step by which `fill_device` grows a file.
const GROWTH: (u64, u64) = (1 << 30, 4096);

/// Where the working set of the job's last thread ends, unless that depends on the target's size.
pub(super) fn reach(job: &Job) -> u64 {
    job.offset.of(0) + job.offset_increment.of(0) * (job.numjobs as u64 - 1) + job.size()
}

/// Whether all of the job's blocks are made of whole sectors.
pub(super) fn fits_sectors(job: &Job, sector: u64) -> bool {
    job.sizes.iter().all(|sizes| sizes.fits_sectors(sector))
        && job.skip.unsigned_abs().is_multiple_of(sector)
}

/// The working set of each thread, by its job's number. For `fill_device`, it grows the file.
pub(super) fn lay_out(jobs: &[&Job], queue: &mut Queue) -> Result<HashMap<usize, Vec<Extent>>> {
    let has_bytes = |job: &Job| matches!(job.size, Some(Amount::Bytes(_)));
    let wanted = |job: &&Job| if has_bytes(job) { reach(job) } else { u64::MAX };
    if let Some(most) = jobs.iter().filter(|job| job.fill_device).map(wanted).max() {
        grow_until_full(queue, most)?;
    }
    // As in fio, a percentage is of the file as the jobs that have a size in bytes leave it.
    let geometry = *queue.geometry();
    let growing = jobs.iter().filter(|job| geometry.growable && has_bytes(job) && !job.fill_device);
    let whole = growing.map(|job| reach(job)).fold(geometry.size, u64::max);
    jobs.iter().map(|job| Ok((job.number, regions(job, &geometry, whole)?))).collect()
}

fn grow_until_full(queue: &mut Queue, most: u64) -> Result<()> {
    let (mut step, least_step) = GROWTH;
    let sector = u64::from(queue.geometry().sector_size);
    let most = most / sector * sector;
    while queue.geometry().growable && queue.geometry().size < most && step >= least_step {
        let size = queue.geometry().size;
        match queue.run(Command::grow(Extent::new(Address(size), step.min(most - size)))) {
            Err(error) if error.status.is_out_of_space() => step /= 2,
            grown => drop(grown?),
        }
    }
    Ok(())
}

/// Each thread's working set, in whole blocks.
fn regions(job: &Job, geometry: &Geometry, whole: u64) -> Result<Vec<Extent>> {
    let sector = u64::from(geometry.sector_size);
    ensure!(fits_sectors(job, sector), "--bs must be a multiple of its sectors of {sector} bytes");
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
            None if job.fill_device => room,
            Some(_) if job.fill_device => job.size().min(room),
            None if !geometry.growable => job.size().min(room),
            _ => job.size(),
        };
        ensure!(
            size / job.bs * job.bs >= job.largest_block(),
            "it has no block for job {:?} yet; give a size in bytes",
            job.name
        );
        ensure!(geometry.growable || size <= room, "it has only {whole} bytes; lower --size");
        let zones = job.distributions.iter().try_for_each(|it| it.check_within(size));
        zones.map_err(|problem| anyhow!(problem))?;
        Ok(Extent::new(Address(start), size / job.bs * job.bs))
    };
    (0..job.numjobs as u64).map(region).collect()
}

/// A drive or a file system answers for blocks that were never written without going anywhere.
pub(super) fn write_through(
    queue: &mut Queue,
    mut regions: Vec<Extent>,
    stamps: bool,
) -> Result<()> {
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
