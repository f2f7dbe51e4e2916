//! Keeps a run from destroying anything but an earlier run's data.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use barelog::{Error, Locator, OpenError, Options, Store};
use barelog_nvme::{Address, Command, DeviceOptions, Queue};

use crate::job::Job;

/// What an engine that writes no store puts at the start of its target.
pub(crate) const MARK: &[u8] = b"barelog-bench scratch data; the next run overwrites it\n";
/// How the name of every partition in a run's store begins.
pub(crate) const PARTITION_PREFIX: &str = "barelog-bench-";

/// What a job runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filename {
    Device(Locator),
    /// The device that costs nothing.
    Null,
}

impl Filename {
    pub(crate) fn parse(text: std::ffi::OsString) -> Result<Self, OpenError> {
        if text == "null://" { Ok(Self::Null) } else { Locator::parse(text).map(Self::Device) }
    }
}

impl std::fmt::Display for Filename {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Device(locator) => locator.fmt(formatter),
            Self::Null => formatter.write_str("null://"),
        }
    }
}

/// Refuses a target that holds somebody's data, unless the job forces it, and one that is in use.
/// Otherwise empties it, if it is a regular file, so that every run starts alike.
pub(crate) fn claim(job: &Job) -> Result<()> {
    if !job.force
        && let Some(contents) = foreign_contents(job)?
    {
        bail!(
            "it holds {contents}, not an earlier run's data, and is untouched; \
             name another target, or destroy it with --force"
        );
    }
    if let Some(path) = path(job).filter(|path| path.is_file()) {
        let _lock = open(job, false)?;
        File::create(path).context("cannot empty it")?;
    }
    Ok(())
}

/// The target's path, unless it belongs to the userspace driver.
pub(crate) fn path(job: &Job) -> Option<&Path> {
    if let Filename::Device(Locator::Path(path)) = &job.filename { Some(path) } else { None }
}

/// Opens the target on the block layer, which locks it.
pub(crate) fn open(job: &Job, read_only: bool) -> Result<Queue, OpenError> {
    let mut options = DeviceOptions::default();
    (options.io, options.read_only) = (job.io, read_only);
    open_with(job, &options)
}

pub(crate) fn open_with(job: &Job, options: &DeviceOptions) -> Result<Queue, OpenError> {
    match &job.filename {
        Filename::Device(locator) => barelog_nvme::open(locator, options),
        Filename::Null => barelog_nvme::null::open(job.size(), options),
    }
}

fn foreign_contents(job: &Job) -> Result<Option<&'static str>> {
    let mut queue = match open(job, true) {
        Err(OpenError::NotFound(_)) => return Ok(None),
        opened => opened?,
    };
    if is_marked(&mut queue)? {
        return Ok(None);
    }
    match Store::open(queue, Options::default().read_only(true)) {
        Ok(store) => {
            let partitions = store.info()?.partitions;
            let ours = partitions.iter().all(|found| found.name.starts_with(PARTITION_PREFIX));
            Ok((partitions.is_empty() || !ours).then_some("a barelog store"))
        }
        Err(Error::Blank) => Ok(None),
        Err(Error::NotAStore) => Ok(Some("something else")),
        Err(Error::Damaged(_) | Error::CutShort { .. } | Error::NewerFormat { .. }) => {
            Ok(Some("a barelog store that cannot be read"))
        }
        Err(error) => Err(error.into()),
    }
}

fn is_marked(queue: &mut Queue) -> Result<bool> {
    let sector = queue.geometry().sector_size as usize;
    if queue.geometry().size < sector as u64 {
        return Ok(false);
    }
    let buffer = queue.pool(sector).take_past_limit(sector)?;
    let first = queue.run(Command::read(Address(0), buffer))?;
    Ok(first.is_some_and(|first| first.starts_with(MARK)))
}
