//! Other logs and stores, each acknowledging an append only after its `fdatasync`.
//!
//! Each has the fastest settings that we found at that durability: no compression, segments or
//! memtables of 64 MiB, and recycled files where it can recycle them.

#[cfg(feature = "peers")]
mod fjall;
mod log;
#[cfg(feature = "peers")]
mod okaywal;
#[cfg(feature = "peers")]
mod raft_engine;
#[cfg(feature = "peers")]
mod raft_log;
#[cfg(feature = "peers")]
mod rocksdb;
#[cfg(feature = "peers")]
mod wal_db;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail};

use self::log::Pending;
pub(crate) use self::log::{Batch, Log, Settings};
use super::session::{Session, largest_size};
use crate::append::{self, Appender};
use crate::data::Noise;
use crate::engine_kind::Engine;
use crate::job::Job;
use crate::measure::Worker;
use crate::target::{self, PEER_FOLDER};
use crate::units::MIB;

pub(crate) const NOT_BUILT: &str = "this build has no peers; install Debian's librocksdb-dev, and \
     run: cargo build --release -p barelog-bench --features peers";

#[cfg_attr(not(feature = "peers"), allow(unused_variables))]
pub(crate) fn open(engine: Engine, settings: &Settings) -> Result<Box<dyn Log>> {
    match engine {
        #[cfg(feature = "peers")]
        Engine::Okaywal => Ok(Box::new(okaywal::Okaywal::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::RaftEngine => Ok(Box::new(raft_engine::RaftEngine::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::RaftLog => Ok(Box::new(raft_log::RaftLog::open(settings)?)),
        #[cfg(feature = "peers")]
        Engine::WalDb => Ok(Box::new(wal_db::WalDb::open(settings)?)),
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
    } else if job.iodepth > 1 && job.engine != Engine::RaftLog {
        "this peer's append blocks until it is durable; raise --numjobs or --batch, not --iodepth"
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
            RoundRobin { log: &*self.log, job, partitions, appends: 0 }
        }))
    }
}

/// Spreads one thread's appends over its partitions.
struct RoundRobin<'a> {
    log: &'a dyn Log,
    job: &'a Job,
    partitions: Vec<u64>,
    appends: usize,
}

impl Appender for RoundRobin<'_> {
    /// `None` if the append is durable already.
    type Token = Option<Pending>;

    fn append(&mut self, payload: &[u8]) -> Result<Self::Token> {
        let (round, index) =
            (self.appends / self.partitions.len(), self.appends % self.partitions.len());
        self.appends += 1;
        let batch = Batch {
            partition: self.partitions[index],
            first_index: (1 + round * self.job.batch) as u64,
            record_bytes: self.job.bs as usize,
            payload,
        };
        match self.job.iodepth {
            1 => self.log.append(&batch).map(|()| None),
            _ => self.log.submit(&batch),
        }
    }

    fn is_durable(&mut self, token: &Self::Token) -> Result<bool> {
        let is_ready = token.as_ref().is_none_or(Pending::is_ready);
        if is_ready { self.wait(token).map(|()| true) } else { Ok(false) }
    }

    fn wait(&mut self, token: &Self::Token) -> Result<()> {
        token.as_ref().map_or(Ok(()), Pending::wait)
    }
}
