//! The `file` engine: buffered writes and `fdatasync`, with group commit.
//!
//! The log goes round a file that was written beforehand, as a database recycles its WAL, so no
//! sync has to record a new length or extent. Each record follows its length and its CRC-32C.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use barelog_nvme::Queue;

use super::group_commit::GroupCommit;
use super::session::{Session, largest_size};
use crate::append::{self, Appender};
use crate::data::Noise;
use crate::job::Job;
use crate::measure::Worker;
use crate::target::{self, MARK};

/// The log begins after the mark's block.
const LOG_START: u64 = 4096;
/// The page cache may keep a larger write in one folio, which makes small writes to it dearer.
const FILL_BYTES: usize = 4096;

/// A record's length and checksum, each little-endian.
type Header = [[u8; 4]; 2];

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.filename.path().is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir()) {
        return Err("--engine file needs a regular file as its --filename".into());
    }
    let framed = job.append_bytes() + job.batch * size_of::<Header>();
    if framed as u64 * (job.numjobs * job.iodepth) as u64 > job.size() - LOG_START {
        return Err("the appends in flight exceed --size; raise it, or lower --iodepth".into());
    }
    Ok(())
}

fn write_through(path: &Path, size: u64) -> io::Result<File> {
    let mut file = File::options().write(true).open(path)?;
    let mut header = MARK.to_vec();
    header.resize(LOG_START as usize, 0);
    file.write_all(&header)?;
    let noise = Noise::new(FILL_BYTES);
    let mut payloads = noise.payloads();
    for start in (LOG_START..size).step_by(FILL_BYTES) {
        file.write_all(&payloads.take()[..(size - start).min(FILL_BYTES as u64) as usize])?;
    }
    file.sync_all()?;
    Ok(file)
}

pub(super) struct Log {
    _lock: Mutex<Queue>,
    file: File,
    size: u64,
    groups: GroupCommit<Vec<u8>>,
    /// Only a group's leader takes it.
    writing: Mutex<Writing>,
}

/// The group that is being written, whose buffer is then reused, and where it goes.
struct Writing {
    group: Vec<u8>,
    position: u64,
}

impl Session for Log {
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        let record_bytes = job.bs as usize;
        Ok(append::workers(job, |_| Framer { log: self, record_bytes, headers: Vec::new() }))
    }
}

impl Log {
    pub(super) fn open(jobs: &[&Job]) -> Result<Self> {
        let (filename, size) = (&jobs[0].filename, largest_size(jobs));
        let (lock, new) = target::open_or_create(filename, size, &Default::default())?;
        new.map(|file| file.link()).transpose()?;
        let path = filename.path().expect("the job was checked");
        let file = write_through(path, size).context("cannot write the working set")?;
        let writing = Writing { group: Vec::new(), position: LOG_START }.into();
        Ok(Self { _lock: lock.into(), file, size, groups: GroupCommit::new(Vec::new()), writing })
    }

    fn write_durably(&self, Writing { group, position }: &mut Writing) -> Result<()> {
        let start = if *position + group.len() as u64 > self.size { LOG_START } else { *position };
        self.file.write_all_at(group, start)?;
        self.file.sync_data()?;
        *position = start + group.len() as u64;
        group.clear();
        Ok(())
    }
}

/// One thread's way into the log. It computes the checksums before it takes the lock.
struct Framer<'a> {
    log: &'a Log,
    record_bytes: usize,
    headers: Vec<Header>,
}

impl Appender for Framer<'_> {
    /// The number of the append's group.
    type Token = u64;

    fn append(&mut self, payload: &[u8]) -> Result<u64> {
        let records = payload.chunks_exact(self.record_bytes);
        let header =
            |record: &[u8]| [record.len() as u32, crc32c::crc32c(record)].map(u32::to_le_bytes);
        self.headers.clear();
        self.headers.extend(records.clone().map(header));
        let (group, ()) = self.log.groups.join(|open| {
            for (header, record) in self.headers.iter().zip(records) {
                open.extend_from_slice(header.as_flattened());
                open.extend_from_slice(record);
            }
        });
        Ok(group)
    }

    fn is_durable(&mut self, &group: &u64) -> Result<bool> {
        Ok(self.log.groups.is_durable(group))
    }

    fn wait(&mut self, &group: &u64) -> Result<()> {
        let log = self.log;
        log.groups.wait(group, |open| {
            let mut writing = log.writing.lock().expect("no thread panics under the lock");
            mem::swap(open, &mut writing.group);
            move || log.write_durably(&mut writing)
        })
    }
}
