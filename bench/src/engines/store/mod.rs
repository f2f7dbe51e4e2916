//! The `barelog` engine: a store that is capped at the working set, and trimmed as it goes.

mod append;
mod read;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use barelog::{BackendKind, Device, Error, Options, Partition, Store};

pub(super) use self::append::Retention;
use super::session::{Session, largest_size};
use crate::data::Noise;
use crate::filename::Filename;
use crate::job::Job;
use crate::measure::Worker;
use crate::output;
use crate::target::{self, PARTITION_PREFIX};
use crate::units::{self, MIB};
use crate::usage::DeviceWork;

pub(super) fn check(job: &Job) -> Result<(), String> {
    if job.polled && job.verify {
        return Err("--verify reads through a store; leave --polled out".into());
    }
    if job.verify && job.filename.is_transient() {
        return Err("--verify reopens the store, which is then gone; leave it out".into());
    }
    if job.rw.only_reads() { read::check(job) } else { Ok(()) }
}

/// How the jobs on one store divide it. Each has partitions of its own.
pub(super) struct Layout<'a> {
    jobs: &'a [&'a Job],
    /// The working set of the appenders, the WAL included.
    appended: u64,
    /// Room for the readers' records, and for the reserve that a store keeps in proportion.
    read: u64,
}

impl<'a> Layout<'a> {
    pub(super) fn new(jobs: &'a [&'a Job]) -> Self {
        let (readers, appenders): (Vec<&Job>, Vec<_>) =
            jobs.iter().partition(|job| job.rw.only_reads());
        let least = appenders.iter().map(|job| job.least_size()).sum();
        let footprint = |job: &&Job| (job.size() / job.bs).saturating_mul(job.record_footprint());
        let read = readers.iter().map(footprint).sum::<u64>() / 2 * 3;
        Self { jobs, appended: largest_size(&appenders).max(least), read }
    }

    pub(super) fn device(&self) -> Result<Device> {
        Ok(match &self.jobs[0].filename {
            Filename::Device(locator) => locator.clone().into(),
            null => target::open(null, self.appended, &Default::default())?.into(),
        })
    }

    pub(super) fn options(&self) -> Options {
        let options = Options::default().io(self.jobs[0].io).overwrite(true);
        if self.appended == 0 { options } else { options.max_size(self.appended + self.read) }
    }

    /// A store that holds the readers' records, none of them in memory, and whose working set is
    /// written through.
    pub(super) fn create(&self) -> Result<Store> {
        let mut store = Store::create(self.device()?, self.options())?;
        store.notes().iter().for_each(output::note);
        if self.jobs[0].filename.is_lossy() {
            return Ok(store);
        }
        for job in self.jobs.iter().filter(|job| job.rw.only_reads()) {
            read::fill(job, &self.partitions(&store, job)?)?;
        }
        if self.read > 0 {
            store.close()?;
            store = Store::open(self.device()?, self.options())?;
        }
        if self.appended > 0 {
            write_through(&store, self.appended + self.read)?;
        }
        Ok(store)
    }

    pub(super) fn names(&self, job: &Job) -> impl Iterator<Item = String> + use<> {
        let earlier = self.jobs.iter().take_while(|other| other.number < job.number);
        let first = earlier.map(|other| other.partitions).sum();
        let numbers: Range<usize> = first..first + job.partitions;
        numbers.map(|number| format!("{PARTITION_PREFIX}{number}"))
    }

    fn partitions(&self, store: &Store, job: &Job) -> Result<Vec<Partition>> {
        self.names(job).map(|name| Ok(store.partition(&name)?)).collect()
    }

    /// The bytes beyond the WAL that each appending job has.
    pub(super) fn area(&self, wal_size: u64) -> u64 {
        let appenders = self.jobs.iter().filter(|job| !job.rw.only_reads()).count() as u64;
        (self.appended - wal_size.min(self.appended / 4)) / appenders.max(1)
    }
}

/// Fills the store and empties it again, so that the run grows neither the file nor its WAL, and pays
/// for no first write to an extent. The little that a full store keeps in reserve stays unwritten, and is
/// allocated last.
fn write_through(store: &Store, size: u64) -> Result<()> {
    let mut filler = store.partition(&format!("{PARTITION_PREFIX}filler"))?.writer();
    const UNPACKED: u64 = 30_000;
    // A file's WAL begins small, and grows under records that pass through it.
    let small = Noise::new(UNPACKED as usize);
    let mut payloads = small.payloads();
    let (limit, mut at_limit) = (store.info()?.wal_size, 0);
    for _ in 0..size / 2 / UNPACKED {
        match filler.append(payloads.take()) {
            Err(Error::Full) => break,
            admitted => admitted?.wait()?,
        }
        at_limit += if store.info()?.wal == limit { UNPACKED } else { 0 };
        if at_limit > 2 * limit {
            break;
        }
    }
    let noise = Noise::new(MIB.min((size - store.info()?.wal_size) / 32) as usize);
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
    store.checkpoint()?.wait()?;
    let info = store.info()?;
    ensure!(
        info.size + u64::from(info.block_size) > size,
        "its file system has room for only {}; free some space, or lower --size",
        units::bytes(info.size as f64)
    );
    Ok(())
}

pub(super) struct Threaded {
    store: Store,
    backend: BackendKind,
    area: u64,
    /// By the job's number.
    partitions: HashMap<usize, Vec<Partition>>,
    /// Where the store is, if it is to be verified once it is closed.
    verified: Option<(Device, Options)>,
}

impl Threaded {
    pub(super) fn open(jobs: &[&Job]) -> Result<Self> {
        let layout = Layout::new(jobs);
        let store = layout.create()?;
        let partitions = jobs.iter().map(|job| Ok((job.number, layout.partitions(&store, job)?)));
        let (partitions, info) = (partitions.collect::<Result<_>>()?, store.info()?);
        let verified = match jobs.iter().any(|job| job.reads_back) {
            true => Some((layout.device()?, layout.options())),
            false => None,
        };
        Ok(Self {
            store,
            backend: info.backend,
            area: layout.area(info.wal_size),
            partitions,
            verified,
        })
    }
}

impl Session for Threaded {
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        let partitions = &self.partitions[&job.number];
        Ok(match job.rw.only_reads() {
            true => read::workers(job, partitions),
            false => append::workers(job, partitions, Retention::new(job, self.area)),
        })
    }

    fn device(&self) -> Option<DeviceWork> {
        Some(DeviceWork::new(self.backend, &self.store.metrics().ok()?))
    }

    fn close(self: Box<Self>) -> Result<()> {
        let acknowledged = self.store.info()?.partitions;
        self.store.close()?;
        let Some((device, options)) = self.verified else { return Ok(()) };
        let store = Store::open(device, options.read_only(true))?;
        for expected in acknowledged {
            let mut records =
                store.existing_partition(&expected.name)?.read(expected.first_offset..);
            let end =
                records.try_fold(expected.first_offset, |end, record| record.map(|_| end + 1))?;
            ensure!(
                end == expected.next_offset,
                "verify failed: {} ends at offset {end}",
                expected.name
            );
        }
        Ok(())
    }
}
