//! Reads records that were stored before the clock started.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use barelog::{Partition, Records};

use super::append::submit;
use crate::data::Noise;
use crate::direction::Direction;
use crate::filename::Filename;
use crate::job::Job;
use crate::measure::Worker;
use crate::meter::{Meter, Next, sleep_until};
use crate::order::Order;

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.filename == Filename::Null {
        return Err("the null device keeps no records to read; name another --filename".into());
    }
    if job.filename.is_transient() {
        return Err("a store on the modelled drive cannot be reopened for its readers; name \
                    another --filename"
            .into());
    }
    if job.iodepth > 1 {
        return Err(
            "a store's reader takes one record at a time; raise --numjobs, not --iodepth".into()
        );
    }
    if records_each(job) == 0 {
        return Err("--size must hold a record of --bs bytes for each partition".into());
    }
    // The last thread has the fewest partitions.
    let fewest = job.partitions_of(job.numjobs - 1).count() as u64;
    job.distributions[Direction::Read as usize].check_within(fewest * records_each(job) * job.bs)
}

fn records_each(job: &Job) -> u64 {
    job.size() / job.bs / job.partitions as u64
}

/// Appends the working set, `--batch` records at a time, to the partitions in turn.
pub(super) fn fill(job: &Job, partitions: &[Partition]) -> Result<()> {
    let mut writers: Vec<_> = partitions.iter().map(Partition::writer).collect();
    let noise = Noise::new(job.append_bytes());
    let (mut payloads, each) = (noise.payloads(), records_each(job));
    for first in (0..each).step_by(job.batch) {
        let records = (each - first).min(job.batch as u64);
        for writer in &mut writers {
            let token =
                submit(writer, &payloads.take()[..(records * job.bs) as usize], job.bs as usize)?;
            if first + records == each {
                token.wait()?;
            }
        }
    }
    Ok(())
}

pub(super) fn workers<'a>(job: &'a Job, partitions: &'a [Partition]) -> Vec<Worker<'a>> {
    let worker = |thread| -> Worker {
        let own: Vec<_> = job.partitions_of(thread).map(|own| &partitions[own]).collect();
        Box::new(move |meter| read(job, thread, &own, meter))
    };
    (0..job.numjobs).map(worker).collect()
}

fn read(job: &Job, thread: usize, partitions: &[&Partition], meter: &mut Meter) -> Result<()> {
    let each = records_each(job);
    let count = each * partitions.len() as u64;
    let mut order = Order::new(job, thread, Direction::Read, count);
    let mut cursor: Option<Records> = None;
    meter.set_pass(count * job.bs);
    let mut now = Instant::now();
    loop {
        let began = match meter.next(now, 1) {
            Next::Go { due, .. } => due.unwrap_or(now),
            Next::NotBefore(due) => {
                sleep_until(due);
                now = Instant::now();
                continue;
            }
            Next::Stop => return Ok(()),
        };
        let number = order.take();
        let (partition, offset) = (partitions[(number / each) as usize], number % each);
        let record = if job.rw.is_random() {
            partition.get(offset)?
        } else {
            cursor.take_if(|_| offset == 0);
            cursor.get_or_insert_with(|| partition.read(offset..)).next().transpose()?
        };
        let record = record.with_context(|| format!("the record at offset {offset} is missing"))?;
        ensure!(
            (record.offset(), record.len() as u64) == (offset, job.bs),
            "offset {offset} gave {record:?}"
        );
        now = Instant::now();
        meter.record(Direction::Read, began, now, 1);
    }
}
