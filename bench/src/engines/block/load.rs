//! One thread's share of a block job.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use barelog_nvme::{Address, Buffer, Command, Extent, Priority, Queue};

use super::buffers::{label, random_buffers};
use super::stamp::{self, Author};
use crate::job::Job;
use crate::meter::{Direction, Meter, Next, sleep_until};
use crate::order::Order;

/// A place for one I/O in flight.
struct Slot {
    /// The device has it during a transfer.
    buffer: Option<Buffer>,
    direction: Direction,
    address: Address,
    began: Instant,
}

pub(super) struct Load<'a> {
    job: &'a Job,
    queue: Queue,
    region: Extent,
    order: Order,
    mix: fastrand::Rng,
    author: Option<Author>,
    slots: Vec<Slot>,
    /// The writes that have completed since the last flush went out.
    unflushed: usize,
    /// For each block whether it was written, if they are to be read back.
    written: Vec<bool>,
}

impl<'a> Load<'a> {
    pub(super) fn new(
        job: &'a Job,
        thread: usize,
        region: Extent,
        queue: Queue,
        stamps: bool,
    ) -> Result<Self> {
        let (blocks, began) = (region.length / job.bs, Instant::now());
        let slot = |buffer| Slot {
            buffer: Some(buffer),
            direction: Direction::Read,
            address: region.start,
            began,
        };
        Ok(Self {
            job,
            slots: random_buffers(&queue, job.bs, job.iodepth as u64)?
                .into_iter()
                .map(slot)
                .collect(),
            queue,
            region,
            order: Order::new(job, thread, blocks),
            mix: fastrand::Rng::with_seed(job.seed ^ thread as u64),
            author: stamps.then_some(Author::Job),
            unflushed: 0,
            written: vec![false; if job.reads_back { blocks as usize } else { 0 }],
        })
    }

    pub(super) fn into_queue(self) -> Queue {
        self.queue
    }

    pub(super) fn run(&mut self, meter: &mut Meter) -> Result<()> {
        meter.set_pass(self.region.length / self.job.bs);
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
                    match meter.next(now, 1) {
                        Next::Go { due, .. } => started.push((slot, due)),
                        Next::NotBefore(due) => {
                            next_due = Some(due);
                            break;
                        }
                        Next::Stop => break,
                    }
                    self.transfer(slot);
                }
                idle.pop();
            }
            if self.queue.has_staged() {
                self.queue.poll();
            }
            now = Instant::now();
            ended.drain(..).for_each(|(direction, began)| meter.record(direction, began, now, 1));
            started.drain(..).for_each(|(slot, due)| self.slots[slot].began = due.unwrap_or(now));

            match next_due {
                None if idle.len() == depth => return Ok(()),
                None => self.queue.wait(Duration::MAX),
                Some(due) if idle.len() == depth => sleep_until(due),
                Some(due) => self.queue.wait(due.saturating_duration_since(now)),
            }
            if self.job.rate_iops.is_some() {
                now = Instant::now();
            }
            while let Some(done) = self.queue.next_completion() {
                done.result?;
                let slot = &mut self.slots[done.tag as usize];
                slot.buffer = slot.buffer.take().or(done.buffer);
                let buffer = slot.buffer.as_ref().context("the device kept a buffer")?;
                if self.job.verify && slot.direction == Direction::Read {
                    stamp::check(buffer, slot.address, &[Author::Job, Author::Fill])?;
                }
                self.unflushed += usize::from(slot.direction == Direction::Write);
                ended.push((slot.direction, slot.began));
                idle.push(done.tag as usize);
            }
        }
    }

    #[inline]
    fn transfer(&mut self, number: usize) {
        let (slot, block) = (&mut self.slots[number], self.order.take());
        let mut buffer = slot.buffer.take().expect("an idle slot has its buffer");
        slot.address = Address(self.region.start.0 + block * self.job.bs);
        let reads = match self.job.read_percent {
            0 => false,
            100 => true,
            percent => self.mix.usize(..100) < percent,
        };
        let command = if reads {
            slot.direction = Direction::Read;
            Command::read(slot.address, buffer)
        } else {
            slot.direction = Direction::Write;
            label(&mut buffer, slot.address, self.author);
            if let Some(written) = self.written.get_mut(block as usize) {
                *written = true;
            }
            let write = Command::write(slot.address, buffer);
            if self.job.sync { write.durable() } else { write }
        };
        // Only this priority may fill the whole queue.
        self.queue.submit(command.priority(Priority::Urgent).tag(number as u64));
    }

    fn flush(&mut self, number: usize) {
        (self.slots[number].direction, self.unflushed) = (Direction::Sync, 0);
        self.queue.submit(Command::flush().priority(Priority::Urgent).tag(number as u64));
    }

    /// As in fio, these count as the job's reads.
    fn read_back(&mut self, meter: &mut Meter) -> Result<()> {
        let addresses = (self.region.start.0..).step_by(self.job.bs as usize).map(Address);
        let mut buffer = self.slots[0].buffer.take().expect("an idle slot has its buffer");
        for (address, _) in addresses.zip(&self.written).filter(|&(_, &written)| written) {
            let began = Instant::now();
            let read = self.queue.run(Command::read(address, buffer))?;
            buffer = read.context("the device kept a buffer")?;
            meter.record(Direction::Read, began, Instant::now(), 1);
            stamp::check(&buffer, address, &[Author::Job])?;
        }
        Ok(())
    }
}
