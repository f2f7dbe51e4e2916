//! The `block` engine: the bare block layer, with a queue for each thread.
//!
//! Writes are plain ones, as fio's are with `direct=1` alone: complete, but not yet durable.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use barelog_nvme::{Address, Buffer, Command, DeviceOptions, Extent, OpenError, Priority, Queue};

use super::Outcome;
use crate::job::{Job, Pattern};
use crate::measure::{self, Latencies, Timer};
use crate::target::{self, MARK};

const FILL_BYTES: u64 = 1 << 20;
const FILL_DEPTH: u64 = 4;

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.batch != 1 || job.partitions != 1 {
        return Err("--engine block has no records; leave --batch and --partitions out".into());
    }
    if !job.bs.is_multiple_of(512) || job.bs > job.size() {
        return Err("--bs must be a multiple of 512 and within --size for --engine block".into());
    }
    Ok(())
}

pub(super) fn run(job: &Job) -> Result<Outcome> {
    let mut first = open(job)?;
    first.notes().iter().for_each(crate::tell);
    let geometry = *first.geometry();
    let sector = geometry.sector_size;
    ensure!(
        job.bs.is_multiple_of(sector.into()),
        "--bs must be a multiple of its sectors of {sector} bytes"
    );
    let mut size = job.size() / job.bs * job.bs;
    if !geometry.growable && size > geometry.size {
        let room = geometry.size;
        ensure!(!job.has_size() && job.bs <= room, "it has only {room} bytes; lower --size");
        size = room / job.bs * job.bs;
        crate::tell(format_args!("the working set is the whole device, {size} bytes"));
    }
    if geometry.depth < job.iodepth {
        crate::tell(format_args!("the device takes {} at a time; the rest wait", geometry.depth));
    }
    let others = (1..job.numjobs).map(|_| first.add_queue());
    // Asked for once now, so that a lack of queues shows before anything is written.
    drop(others.collect::<Result<Vec<_>, _>>()?);
    write_through(&mut first, size).context("cannot write the working set")?;

    let mut queues = (1..job.numjobs).map(|_| first.add_queue()).collect::<Result<Vec<_>, _>>()?;
    queues.push(first);
    let blocks = size / job.bs;
    let mut loads = Vec::new();
    for (number, queue) in (0..).zip(queues) {
        // Sequential threads start evenly spread, so that they do not follow each other.
        let next = blocks / job.numjobs as u64 * number;
        let buffers = buffers(&queue, job.bs, job.iodepth as u64)?;
        let random = fastrand::Rng::with_seed(number);
        loads.push(Load { queue, buffers, pattern: job.rw, bs: job.bs, blocks, next, random });
    }
    // The loads are borrowed, so that closing the device is not part of the measured time.
    let workers =
        loads.iter_mut().map(|load| |timer: &Timer, into: &mut Latencies| load.run(timer, into));
    Ok(Outcome { measurement: measure::run(job.runtime, workers.collect())?, device: None })
}

fn open(job: &Job) -> Result<Queue> {
    let mut options = DeviceOptions::default();
    (options.io, options.depth) = (job.io, options.depth.max(job.iodepth));
    match (target::open_with(job, &options), target::path(job)) {
        (Err(OpenError::NotFound(_)), Some(path)) => {
            let (queue, file) = barelog_nvme::create_file(path, &options)?;
            file.link()?;
            Ok(queue)
        }
        (opened, _) => Ok(opened?),
    }
}

/// Random bytes that begin with the mark, so the target keeps that wherever they are written.
fn buffers(queue: &Queue, length: u64, count: u64) -> Result<Vec<Buffer>> {
    let mut pool = queue.pool((length.next_multiple_of(4096) * count) as usize);
    let make = |_| {
        let mut buffer = pool.take_past_limit(length as usize).context("cannot get buffers")?;
        fastrand::fill(&mut buffer);
        buffer[..MARK.len()].copy_from_slice(MARK);
        Ok(buffer)
    };
    (0..count).map(make).collect()
}

/// A drive or a file system answers for blocks that were never written without going anywhere.
fn write_through(queue: &mut Queue, size: u64) -> Result<()> {
    if queue.geometry().size < size {
        queue.run(Command::grow(Extent::new(Address(0), size)))?;
    }
    let noise = buffers(queue, FILL_BYTES, 1)?.remove(0).freeze();
    let barrier = queue.barrier(Priority::Normal);
    for wave in (0..size).step_by((FILL_BYTES * FILL_DEPTH) as usize) {
        for start in (wave..size).step_by(FILL_BYTES as usize).take(FILL_DEPTH as usize) {
            let extent = Extent::new(Address(start), FILL_BYTES.min(size - start));
            let bytes = noise.slice(0..extent.length as usize);
            queue.submit(Command::write_extents([extent].into(), bytes).under(&barrier));
        }
        while queue.is_busy() {
            queue.wait(Duration::MAX);
            std::iter::from_fn(|| queue.next_completion()).try_for_each(|done| done.result)?;
        }
    }
    queue.wait_for_proof(barrier)?;
    Ok(())
}

/// One thread's share of a job.
struct Load {
    queue: Queue,
    buffers: Vec<Buffer>,
    pattern: Pattern,
    bs: u64,
    blocks: u64,
    next: u64,
    random: fastrand::Rng,
}

impl Load {
    #[inline]
    fn submit(&mut self, buffer: Buffer, slot: u64) {
        let block =
            if self.pattern.is_random() { self.random.u64(..self.blocks) } else { self.next };
        self.next = if block + 1 == self.blocks { 0 } else { block + 1 };
        let address = Address(block * self.bs);
        let command = match self.pattern.reads() {
            true => Command::read(address, buffer),
            false => Command::write(address, buffer),
        };
        // Only this priority may fill the whole queue.
        self.queue.submit(command.priority(Priority::Urgent).tag(slot));
    }

    /// The clock is read once for each I/O, just after its successor has gone out: the end of one
    /// is the start of the next, so a latency includes all of the software's time.
    fn run(&mut self, timer: &Timer, latencies: &mut Latencies) -> Result<()> {
        let mut now = Instant::now();
        let mut starts = vec![now; self.buffers.len()];
        let mut ended = Vec::with_capacity(starts.len());
        for (slot, buffer) in (0..).zip(std::mem::take(&mut self.buffers)) {
            self.submit(buffer, slot);
        }
        let mut in_flight = starts.len();
        while in_flight > 0 {
            let submitting = timer.is_running(now);
            self.queue.wait(Duration::MAX);
            while let Some(done) = self.queue.next_completion() {
                done.result?;
                let buffer = done.buffer.context("the device kept a buffer")?;
                if submitting {
                    self.submit(buffer, done.tag);
                } else {
                    self.buffers.push(buffer);
                    in_flight -= 1;
                }
                ended.push(done.tag as usize);
            }
            if self.queue.has_staged() {
                self.queue.poll();
            }
            for slot in ended.drain(..) {
                now = Instant::now();
                latencies.record(now - std::mem::replace(&mut starts[slot], now), 1);
            }
        }
        Ok(())
    }
}
