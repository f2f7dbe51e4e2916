//! Other logs and stores, each acknowledging an append only after its `fdatasync`.
//!
//! Each has the fastest settings that we found at that durability: no compression, segments or
//! memtables of 64 MiB, and recycled files where it can recycle them.

#[cfg(feature = "peers")]
mod fjall;
#[cfg(feature = "peers")]
mod okaywal;
#[cfg(feature = "peers")]
mod raft_engine;
#[cfg(feature = "peers")]
mod rocksdb;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Engine, Session, largest_size};
use crate::append::{self, Appender};
use crate::data::Noise;
use crate::job::Job;
use crate::measure::Worker;
use crate::target::{self, PEER_FOLDER};
use crate::units::MIB;

pub(crate) const NOT_BUILT: &str = "this build has no peers; install Debian's librocksdb-dev, and \
     run: cargo build --release -p barelog-bench --features peers";
/// The size of a segment or a memtable, wherever a peer takes one.
const SEGMENT: u64 = 64 * MIB;

pub(crate) struct Settings<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) record_bytes: u64,
    /// The bytes of files to prepare for recycling. With 0, no peer recycles, and all keep
    /// every record.
    pub(crate) recycled: u64,
}

/// Consecutive records of one partition, whose indexes start at 1.
pub(crate) struct Batch<'a> {
    pub(crate) partition: u64,
    pub(crate) first_index: u64,
    pub(crate) record_bytes: usize,
    pub(crate) payload: &'a [u8],
}

impl Batch<'_> {
    pub(crate) fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.first_index..).zip(self.payload.chunks_exact(self.record_bytes))
    }

    /// For a key-value store: in the order of partitions, and then of indexes.
    fn key(&self, index: u64) -> [u8; 16] {
        (u128::from(self.partition) << 64 | u128::from(index)).to_be_bytes()
    }
}

fn index_of(key: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(*key.last_chunk().context("a key is too short")?))
}

pub(crate) trait Log: Sync {
    /// Returns once the batch is durable.
    fn append(&self, batch: &Batch) -> Result<()>;

    /// How many records an open found, if all were appended to partition 0.
    fn recovered(&self) -> Result<u64>;

    /// The bytes to append before it writes to recycled files.
    fn priming(&self) -> u64 {
        0
    }
}

#[cfg_attr(not(feature = "peers"), allow(unused_variables))]
pub(crate) fn open(engine: Engine, settings: &Settings) -> Result<Box<dyn Log>> {
    match engine {
        #[cfg(feature = "peers")]
        Engine::Okaywal => Ok(Box::new(okaywal::Okaywal::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::RaftEngine => Ok(Box::new(raft_engine::RaftEngine::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::Fjall => Ok(Box::new(fjall::Fjall::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::Rocksdb => Ok(Box::new(rocksdb::Rocksdb::open(settings)?)),
        _ if engine.is_peer() => bail!(NOT_BUILT),
        _ => bail!("that engine is not a peer"),
    }
}

pub(super) fn check(job: &Job) -> Result<(), String> {
    let is_device = |path: &Path| path.exists() && !path.is_file() && !path.is_dir();
    let problem = if !cfg!(feature = "peers") {
        NOT_BUILT
    } else if job.filename.path().is_none_or(is_device) {
        "a peer needs a folder as its --filename"
    } else if job.iodepth > 1 {
        "a peer's append blocks until it is durable; raise --numjobs, not --iodepth"
    } else if job.engine == Engine::RaftEngine && job.bs < 8 {
        "raft-engine keeps a record's index in it; give a --bs of at least 8"
    } else {
        return Ok(());
    };
    Err(problem.into())
}

pub(super) struct Peer {
    log: Box<dyn Log>,
    _lock: File,
}

impl Peer {
    pub(super) fn open(jobs: &[&Job]) -> Result<Self> {
        let folder = &jobs[0].filename.path().expect("the job was checked").join(PEER_FOLDER);
        fs::create_dir_all(folder).context("cannot make the folder")?;
        let lock = target::lock_folder(folder)?;
        let record_bytes = jobs.iter().map(|job| job.bs).max().unwrap_or(0);
        let log =
            open(jobs[0].engine, &Settings { folder, record_bytes, recycled: largest_size(jobs) })?;

        let noise = Noise::new(MIB as usize);
        let mut payloads = noise.payloads();
        for first_index in 1..=log.priming() / MIB {
            let (record_bytes, payload) = (MIB as usize, payloads.take());
            log.append(&Batch { partition: u64::MAX, first_index, record_bytes, payload })?;
        }
        // The large folios that this leaves would make small writes to them dearer.
        crate::files::evict(folder)?;
        Ok(Self { log, _lock: lock })
    }
}

impl Session for Peer {
    /// A Raft group has one writer, so no two threads share a partition.
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        Ok(append::workers(job, |thread| {
            let own = (thread..job.partitions.max(job.numjobs)).step_by(job.numjobs);
            let partitions = own.map(|number| (job.number as u64) << 32 | number as u64).collect();
            Dealer { log: &*self.log, job, partitions, appends: 0 }
        }))
    }
}

/// Deals one thread's appends over its partitions.
struct Dealer<'a> {
    log: &'a dyn Log,
    job: &'a Job,
    partitions: Vec<u64>,
    appends: usize,
}

impl Appender for Dealer<'_> {
    type Token = ();

    fn append(&mut self, payload: &[u8]) -> Result<()> {
        let (round, turn) =
            (self.appends / self.partitions.len(), self.appends % self.partitions.len());
        self.appends += 1;
        self.log.append(&Batch {
            partition: self.partitions[turn],
            first_index: (1 + round * self.job.batch) as u64,
            record_bytes: self.job.bs as usize,
            payload,
        })
    }

    fn is_durable(&mut self, (): &()) -> Result<bool> {
        Ok(true)
    }

    fn wait(&mut self, (): &()) -> Result<()> {
        Ok(())
    }
}
