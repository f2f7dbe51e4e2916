//! The `file` engine: buffered writes and `fdatasync`, with group commit.
//!
//! The log goes round a file that was written beforehand, as a database recycles its WAL, so no
//! sync has to record a new length or extent. Records get no framing and no checksum.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use barelog_nvme::Queue;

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

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.filename.path().is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir()) {
        return Err("--engine file needs a regular file as its --filename".into());
    }
    if job.append_bytes() as u64 * (job.numjobs * job.iodepth) as u64 > job.size() - LOG_START {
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
    state: Mutex<State>,
    synced: Condvar,
}

#[derive(Default)]
struct State {
    /// The group that appends join, and its number.
    open: Vec<u8>,
    open_group: u64,
    /// The groups before this one are durable. If it is not the open one, it is being written.
    durable_before: u64,
    /// The last group's buffer, for reuse.
    spare: Vec<u8>,
    position: u64,
    failure: Option<io::Error>,
}

impl Session for Log {
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        Ok(append::workers(job, |_| self))
    }
}

impl Log {
    pub(super) fn open(jobs: &[&Job]) -> Result<Self> {
        let (filename, size) = (&jobs[0].filename, largest_size(jobs));
        let (lock, new) = target::open_or_create(filename, size, &Default::default())?;
        new.map(|file| file.link()).transpose()?;
        let path = filename.path().expect("the job was checked");
        let file = write_through(path, size).context("cannot write the working set")?;
        let state = Mutex::new(State { position: LOG_START, ..State::default() });
        Ok(Self { _lock: lock.into(), file, size, state, synced: Condvar::new() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics under the lock")
    }

    /// Writes and syncs the open group, while the next one forms.
    fn commit(&self, mut state: MutexGuard<State>) {
        let spare = mem::take(&mut state.spare);
        let (mut group, position) = (mem::replace(&mut state.open, spare), state.position);
        state.open_group += 1;
        drop(state);

        let written = self.write_durably(&group, position);
        group.clear();
        let mut state = self.lock();
        state.spare = group;
        match written {
            Ok(end) => (state.position, state.durable_before) = (end, state.open_group),
            Err(error) => state.failure = Some(error),
        }
        drop(state);
        self.synced.notify_all();
    }

    /// Returns where the next group goes.
    fn write_durably(&self, group: &[u8], position: u64) -> io::Result<u64> {
        let start = if position + group.len() as u64 > self.size { LOG_START } else { position };
        self.file.write_all_at(group, start)?;
        self.file.sync_data()?;
        Ok(start + group.len() as u64)
    }
}

impl Appender for &Log {
    /// The number of the append's group.
    type Token = u64;

    fn append(&mut self, payload: &[u8]) -> Result<u64> {
        let mut state = self.lock();
        state.open.extend_from_slice(payload);
        Ok(state.open_group)
    }

    fn is_durable(&mut self, &group: &u64) -> Result<bool> {
        Ok(self.lock().durable_before > group)
    }

    /// Whoever finds no write under way makes the next one, for everybody.
    fn wait(&mut self, &group: &u64) -> Result<()> {
        let mut state = self.lock();
        while state.durable_before <= group {
            if let Some(error) = &state.failure {
                bail!("a write or its sync failed: {error}");
            }
            state = if state.durable_before == state.open_group {
                self.commit(state);
                self.lock()
            } else {
                self.synced.wait(state).expect("no thread panics under the lock")
            };
        }
        Ok(())
    }
}
