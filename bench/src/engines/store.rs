//! The `barelog` engine: a store that is capped at the working set, and trimmed as it goes.

use anyhow::{Result, ensure};
use barelog::{Device, Error, Options, Partition, Store, Token, Writer};

use super::{DeviceWork, Outcome};
use crate::append::{self, Appender};
use crate::data::Noise;
use crate::job::Job;
use crate::target::{self, Filename, PARTITION_PREFIX};
use crate::units::{self, MIB};

/// A new store whose working set is written through.
pub(super) fn create(job: &Job) -> Result<Store> {
    let store = Store::create(device(job)?, options(job))?;
    store.notes().iter().for_each(crate::tell);
    if job.filename == Filename::Null {
        return Ok(store);
    }
    let info = store.info()?;
    write_through(&store, job.size() - info.wal_size)?;
    let grown = store.info()?.size;
    ensure!(
        grown + u64::from(info.block_size) > job.size(),
        "its file system has room for only {}; free some space, or lower --size",
        units::bytes(grown as f64)
    );
    Ok(store)
}

pub(super) fn device(job: &Job) -> Result<Device> {
    Ok(match &job.filename {
        Filename::Device(locator) => locator.clone().into(),
        Filename::Null => target::open(job, false)?.into(),
    })
}

pub(super) fn options(job: &Job) -> Options {
    Options::default().io(job.io).max_size(job.size()).overwrite(true)
}

pub(super) fn append(job: &Job) -> Result<Outcome> {
    let store = create(job)?;
    let partitions = (0..job.partitions)
        .map(|number| store.partition(&format!("{PARTITION_PREFIX}{number}")))
        .collect::<Result<Vec<_>, _>>()?;
    let info = store.info()?;
    let retention = Retention::new(job, job.size() - info.wal_size);
    let dealers = (0..job.numjobs).map(|thread| Dealer::new(job, &partitions, thread, retention));
    let before = store.metrics()?;
    let measurement = append::run(job, dealers.collect())?;
    let device = DeviceWork::between(info.backend, &before, &store.metrics()?);
    store.close()?;
    Ok(Outcome { measurement, device: Some(device) })
}

/// Fills the store and empties it again, so that the run neither grows the file nor pays for a
/// first write to an extent. The little that a full store keeps in reserve stays unwritten, and is
/// allocated last.
fn write_through(store: &Store, area: u64) -> Result<()> {
    let mut filler = store.partition(&format!("{PARTITION_PREFIX}filler"))?.writer();
    let noise = Noise::new(MIB.min(area / 32) as usize);
    let mut payloads = noise.payloads();
    loop {
        match filler.append(payloads.take()) {
            // If this append fails, the writer refuses the next call.
            Ok(_token) => {}
            Err(Error::Full) => break,
            Err(error) => return Err(error.into()),
        }
    }
    filler.delete()?.wait()?;
    Ok(store.checkpoint()?.wait()?)
}

/// When a partition is trimmed, and to what.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    /// The records that a trim leaves.
    kept: u64,
    /// A trim follows each append that reaches a multiple of two to this power. So the threads
    /// that share a partition need no count in common.
    interval_bits: u32,
}

impl Retention {
    /// Records take at most a quarter of the area. The rest is for those that are trimmed, whose
    /// space only the next checkpoint frees.
    pub(super) fn new(job: &Job, area: u64) -> Self {
        let most = area / 4 / job.partitions as u64 / job.record_footprint();
        let interval_bits = (most / 4).max(1).ilog2();
        Self { kept: most + 1 - (1 << interval_bits), interval_bits }
    }

    pub(super) fn trim_after(self, offsets: std::ops::Range<u64>) -> Option<u64> {
        let due = offsets.start >> self.interval_bits != offsets.end >> self.interval_bits;
        (due && offsets.end > self.kept).then(|| offsets.end - self.kept)
    }
}

/// Deals one thread's appends over its partitions.
struct Dealer {
    writers: Vec<Writer>,
    next: usize,
    record_bytes: usize,
    retention: Retention,
}

impl Dealer {
    /// Threads share partitions only if there are too few to go round.
    fn new(job: &Job, partitions: &[Partition], thread: usize, retention: Retention) -> Self {
        let own = partitions[thread % partitions.len()..].iter().step_by(job.numjobs);
        let writers = own.map(Partition::writer).collect();
        Self { writers, next: 0, record_bytes: job.bs as usize, retention }
    }
}

impl Appender for Dealer {
    type Token = Token;

    fn append(&mut self, payload: &[u8]) -> Result<Token> {
        let turn = self.next;
        self.next = if turn + 1 == self.writers.len() { 0 } else { turn + 1 };
        let writer = &mut self.writers[turn];
        let token = if payload.len() == self.record_bytes {
            writer.append(payload)?
        } else {
            writer.append_many(&payload.chunks_exact(self.record_bytes).collect::<Vec<_>>())?
        };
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
}
