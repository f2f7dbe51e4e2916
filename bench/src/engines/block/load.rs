//! One thread's share of a block job.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use barelog_nvme::{Buffer, Command, Extent, Pool, Priority, Queue};

use super::buffers::random_buffers;
use super::contents::Contents;
use super::stamp::Author;
use super::walk::Walk;
use super::written::Written;
use crate::direction::Direction;
use crate::job::Job;
use crate::meter::{Meter, Next, sleep_until};

/// A place for one I/O in flight.
struct Slot {
    /// The device has it during a transfer.
    buffer: Option<Buffer>,
    direction: Direction,
    block: Extent,
    began: Instant,
}

pub(super) struct Load<'a> {
    job: &'a Job,
    queue: Queue,
    region: Extent,
    walk: Walk<'a>,
    mix: fastrand::Rng,
    contents: Contents<'a>,
    slots: Vec<Slot>,
    /// For a block of another size than its slot's last, and the bytes that it then gets.
    spare: (Pool, Vec<u8>),
    /// The writes that have completed since the last flush went out.
    unflushed: usize,
    /// `None` unless they are to be read back.
    written: Option<Written>,
}

impl<'a> Load<'a> {
    pub(super) fn new(
        job: &'a Job,
        thread: usize,
        region: Extent,
        queue: Queue,
        stamps: bool,
    ) -> Result<Self> {
        let began = Instant::now();
        let slot = |buffer| Slot {
            buffer: Some(buffer),
            direction: Direction::Read,
            block: region,
            began,
        };
        let largest = job.largest_block() as usize;
        let mut noise = vec![0; if job.has_one_size() { 0 } else { largest }];
        fastrand::fill(&mut noise);
        Ok(Self {
            job,
            slots: random_buffers(&queue, job.bs, job.iodepth as u64)?
                .into_iter()
                .map(slot)
                .collect(),
            spare: (queue.pool(largest * job.iodepth), noise),
            queue,
            region,
            walk: Walk::new(job, thread, region)?,
            mix: fastrand::Rng::with_seed(job.seed_for("mix", thread)),
            contents: Contents::new(job, stamps),
            unflushed: 0,
            written: job.reads_back.then(|| Written::new(job, region)).transpose()?,
        })
    }

    pub(super) fn into_queue(self) -> Queue {
        self.queue
    }

    pub(super) fn run(&mut self, meter: &mut Meter) -> Result<()> {
        meter.set_pass(self.region.length);
        self.keep_in_flight(meter)?;
        if self.job.end_fsync && self.unflushed > 0 {
            let began = Instant::now();
            self.queue.run(Command::flush())?;
            meter.record(Direction::Sync, began, Instant::now(), 1);
            // The bandwidth of the writes counts the wait for it.
            meter.record(Direction::Write, began, Instant::now(), 0);
        }
        self.read_back(meter)
    }

    /// The clock is read just after the successors of the completed I/Os have gone out: the end of
    /// one is the start of the next, so a latency includes all of the software's time.
    fn keep_in_flight(&mut self, meter: &mut Meter) -> Result<()> {
        let depth = self.slots.len();
        let mut idle = Vec::from_iter(0..depth);
        let (mut started, mut ended) = (Vec::with_capacity(depth), Vec::with_capacity(depth));
        let mut now = Instant::now();
        loop {
            let mut next_due = None;
            while let Some(&slot) = idle.last() {
                let needs_flush =
                    self.job.writes_per_flush.is_some_and(|most| self.unflushed >= most);
                if needs_flush && !meter.is_over(now) {
                    self.flush(slot);
                    started.push((slot, None));
                } else {
                    let direction = match self.job.read_percent {
                        0 => Direction::Write,
                        100 => Direction::Read,
                        reads if self.mix.usize(..100) < reads => {
                            meter.choose(Direction::Read, now)
                        }
                        _ => meter.choose(Direction::Write, now),
                    };
                    match meter.next_block(now, || self.transfer(slot, direction))? {
                        Next::Go { due, .. } => started.push((slot, due)),
                        Next::NotBefore(due) => {
                            next_due = Some(due);
                            break;
                        }
                        Next::Stop => break,
                    }
                }
                idle.pop();
            }
            if self.queue.has_staged() {
                self.queue.poll();
            }
            now = Instant::now();
            for (direction, began, block) in ended.drain(..) {
                meter.record_block(direction, began, now, block);
            }
            started.drain(..).for_each(|(slot, due)| self.slots[slot].began = due.unwrap_or(now));

            match next_due {
                None if idle.len() == depth => return Ok(()),
                None => self.queue.wait(Duration::MAX),
                Some(due) if idle.len() == depth => sleep_until(due),
                Some(due) => self.queue.wait(due.saturating_duration_since(now)),
            }
            if self.job.is_paced() {
                now = Instant::now();
            }
            while let Some(done) = self.queue.next_completion() {
                done.result?;
                let slot = &mut self.slots[done.tag as usize];
                slot.buffer = slot.buffer.take().or(done.buffer);
                let buffer = slot.buffer.as_ref().context("the device kept a buffer")?;
                if self.job.verify && slot.direction == Direction::Read {
                    self.contents.check(buffer, slot.block.start, &[Author::Job, Author::Fill])?;
                }
                self.unflushed += usize::from(slot.direction == Direction::Write);
                ended.push((slot.direction, slot.began, slot.block));
                idle.push(done.tag as usize);
            }
        }
    }

    /// The slot's buffer, or another if that has the wrong length.
    #[inline]
    fn buffer(&mut self, number: usize, length: u64) -> Result<Buffer> {
        let (length, (pool, noise)) = (length as usize, &mut self.spare);
        if let Some(own) = self.slots[number].buffer.take().filter(|own| own.len() == length) {
            return Ok(own);
        }
        let mut buffer = pool.take_past_limit(length).context("cannot get buffers")?;
        if self.job.read_percent < 100 {
            buffer.copy_from_slice(&noise[..length]);
        }
        Ok(buffer)
    }

    /// Returns the block's size.
    #[inline]
    fn transfer(&mut self, number: usize, direction: Direction) -> Result<u64> {
        let block = self.walk.take(direction);
        let mut buffer = self.buffer(number, block.length)?;
        (self.slots[number].direction, self.slots[number].block) = (direction, block);
        let command = if direction == Direction::Read {
            Command::read(block.start, buffer)
        } else {
            self.contents.put(&mut buffer, block.start);
            self.written.iter_mut().for_each(|written| written.add(block));
            let write = Command::write(block.start, buffer);
            if self.job.sync { write.durable() } else { write }
        };
        // Only this priority may fill the whole queue.
        self.queue.submit(command.priority(Priority::Urgent).tag(number as u64));
        Ok(block.length)
    }

    fn flush(&mut self, number: usize) {
        let slot = &mut self.slots[number];
        (slot.direction, slot.block.length, self.unflushed) = (Direction::Sync, 0, 0);
        self.queue.submit(Command::flush().priority(Priority::Urgent).tag(number as u64));
    }

    /// As in fio, these count as the job's reads.
    fn read_back(&mut self, meter: &mut Meter) -> Result<()> {
        for block in self.written.take().iter().flat_map(Written::blocks) {
            let (buffer, began) = (self.buffer(0, block.length)?, Instant::now());
            let read = self.queue.run(Command::read(block.start, buffer))?;
            let buffer = read.context("the device kept a buffer")?;
            meter.record_block(Direction::Read, began, Instant::now(), block);
            self.contents.check(&buffer, block.start, &[Author::Job])?;
            self.slots[0].buffer = Some(buffer);
        }
        Ok(())
    }
}
