//! Appends to a store, and trims it as they go.

use std::time::Instant;

use anyhow::Result;
use barelog::{Partition, Token, Writer};

use crate::append::{self, Appender};
use crate::job::Job;
use crate::measure::Worker;

pub(super) fn workers<'a>(
    job: &'a Job,
    partitions: &[Partition],
    retention: Retention,
) -> Vec<Worker<'a>> {
    append::workers(job, |thread| {
        let writers = job.partitions_of(thread).map(|own| partitions[own].writer()).collect();
        RoundRobin { writers, next: 0, record_bytes: job.bs as usize, retention }
    })
}

pub(super) fn submit(
    writer: &mut Writer,
    payload: &[u8],
    record_bytes: usize,
) -> barelog::Result<Token> {
    if payload.len() == record_bytes {
        writer.append(payload)
    } else {
        writer.append_many(&payload.chunks_exact(record_bytes).collect::<Vec<_>>())
    }
}

/// When a partition is trimmed, and to what.
#[derive(Clone, Copy)]
pub(in crate::engines) struct Retention {
    /// The records that a trim leaves.
    kept: u64,
    /// A trim follows each append that reaches a multiple of two to this power. So the threads
    /// that share a partition need no count in common.
    interval_bits: u32,
}

impl Retention {
    /// Records take at most a quarter of the area. The rest is for those that are trimmed, whose
    /// space only the next checkpoint frees.
    pub(in crate::engines) fn new(job: &Job, area: u64) -> Self {
        let most = area / 4 / job.partitions as u64 / job.record_footprint();
        let interval_bits = (most / 4).max(1).ilog2();
        Self { kept: most + 1 - (1 << interval_bits), interval_bits }
    }

    pub(in crate::engines) fn trim_after(self, offsets: std::ops::Range<u64>) -> Option<u64> {
        let due = offsets.start >> self.interval_bits != offsets.end >> self.interval_bits;
        (due && offsets.end > self.kept).then(|| offsets.end - self.kept)
    }
}

/// Spreads one thread's appends over its partitions.
struct RoundRobin {
    writers: Vec<Writer>,
    next: usize,
    record_bytes: usize,
    retention: Retention,
}

impl Appender for RoundRobin {
    type Token = Token;

    fn append(&mut self, payload: &[u8]) -> Result<Token> {
        let index = self.next;
        self.next = if index + 1 == self.writers.len() { 0 } else { index + 1 };
        let writer = &mut self.writers[index];
        let token = submit(writer, payload, self.record_bytes)?;
        if let Some(offset) = self.retention.trim_after(token.offsets()) {
            // A trim that fails halts the store, which the next append or the close reports.
            let _token = writer.trim(offset)?;
        }
        Ok(token)
    }

    fn is_durable(&mut self, token: &Token) -> Result<bool> {
        Ok(token.outcome().transpose()?.is_some())
    }

    fn wait(&mut self, token: &Token) -> Result<()> {
        Ok(token.wait()?)
    }

    fn wait_until(&mut self, token: &Token, deadline: Instant) -> Result<()> {
        token.wait_timeout(deadline.saturating_duration_since(Instant::now())).transpose()?;
        Ok(())
    }
}
