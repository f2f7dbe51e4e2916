//! Keeps a run from destroying anything but an earlier run's data.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail};
use barelog::{Error, IoMode, OpenError, Options, Store};
use barelog_nvme::{Address, Command, DeviceOptions, NewFile, Queue};
use nix::unistd::{Whence, lseek};

use crate::engine_kind::Engine;
use crate::filename::Filename;
use crate::job::Job;

/// What an engine that writes no store puts at the start of its data.
pub(crate) const MARK: &[u8] = b"barelog-bench scratch data; the next run overwrites it\n";
/// How the name of every partition in a run's store begins.
pub(crate) const PARTITION_PREFIX: &str = "barelog-bench-";
/// A peer's files are in this folder of the target. No other folder is ever emptied.
pub(crate) const PEER_FOLDER: &str = "barelog-bench-scratch";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Nothing,
    /// An earlier run's blocks, or its peer's folder.
    Scratch,
    /// An earlier run's store.
    Store,
    Foreign(&'static str),
}

/// Refuses a target that holds somebody's data, unless it is forced, and one with slices in any case.
pub(crate) fn check(jobs: &[&Job], force: bool) -> Result<()> {
    refuse_sliced(&jobs[0].filename, jobs[0].io)?;
    if force {
        return Ok(());
    }
    match contents(jobs)? {
        Contents::Foreign(contents) => bail!(
            "it holds {contents}, not an earlier run's data, and is untouched; \
             name another target, or destroy it with --force"
        ),
        _ => Ok(()),
    }
}

/// Fails if the target is a whole device that has slices.
pub(crate) fn refuse_sliced(filename: &Filename, io: IoMode) -> Result<()> {
    let Filename::Device(locator) = filename else { return Ok(()) };
    let mut options = DeviceOptions::default();
    (options.io, options.read_only) = (io, true);
    let opened = barelog_nvme::open(locator, &options);
    match opened.and_then(|mut queue| barelog_nvme::slice::refuse_sliced(&mut queue)) {
        Err(OpenError::Slice { error, .. }) => Err(error.into()),
        // The run itself reports a target that it cannot use.
        _ => Ok(()),
    }
}

/// Empties a file or a peer's folder, so that every run starts alike. As in fio, a block job
/// leaves the file's length and the bytes outside its working set as they are.
pub(crate) fn clear(jobs: &[&Job]) -> Result<()> {
    let job = jobs[0];
    let Some(path) = job.filename.path() else { return Ok(()) };
    let scratch = path.join(PEER_FOLDER);
    if scratch.is_dir() {
        let _lock = lock_folder(&scratch)?;
        fs::remove_dir_all(&scratch).context("cannot empty it")?;
        if !job.engine.is_peer() {
            fs::remove_dir(path).context("it is a folder; name a file")?;
        }
    } else if path.is_file() && (job.engine != Engine::Block || contents(jobs)? == Contents::Store)
    {
        let _lock = open(&job.filename, 0, &device_options(job, false))?;
        let emptied =
            if job.engine.is_peer() { fs::remove_file(path) } else { File::create(path).map(drop) };
        emptied.context("cannot empty it")?;
    }
    Ok(())
}

pub(crate) fn lock_folder(folder: &Path) -> Result<File> {
    let folder = File::open(folder)?;
    folder.try_lock().context("it is locked by another run; wait for that to end")?;
    Ok(folder)
}

/// Opens the target on the block layer, which locks it. Only a transient device takes `null_size`.
pub(crate) fn open(
    filename: &Filename,
    null_size: u64,
    options: &DeviceOptions,
) -> Result<Queue, OpenError> {
    match filename {
        Filename::Device(locator) => barelog_nvme::open(locator, options),
        Filename::Null => barelog_nvme::null::open(null_size, options),
        Filename::Modelled(model) => barelog_nvme::null::open_modelled(null_size, model, options),
    }
}

/// The block layer makes a missing file, because it refuses a mistyped device's path.
pub(crate) fn open_or_create(
    filename: &Filename,
    null_size: u64,
    options: &DeviceOptions,
) -> Result<(Queue, Option<NewFile>), OpenError> {
    match (open(filename, null_size, options), filename.path()) {
        (Err(OpenError::NotFound(_)), Some(path)) => {
            barelog_nvme::create_file(path, options).map(|(queue, file)| (queue, Some(file)))
        }
        (opened, _) => Ok((opened?, None)),
    }
}

fn device_options(job: &Job, read_only: bool) -> DeviceOptions {
    let mut options = DeviceOptions::default();
    (options.io, options.read_only) = (job.io, read_only);
    options
}

/// Of the target that these jobs share.
fn contents(jobs: &[&Job]) -> Result<Contents> {
    let job = jobs[0];
    if job.filename.is_transient() {
        return Ok(Contents::Nothing);
    }
    if let Some(folder) = job.filename.path().filter(|path| path.is_dir()) {
        let is_ours = fs::read_dir(folder)?
            .all(|entry| entry.is_ok_and(|one| one.file_name() == PEER_FOLDER));
        return match (is_ours, job.engine.is_peer()) {
            (true, _) => Ok(Contents::Scratch),
            (false, true) => Ok(Contents::Foreign("other files")),
            (false, false) => bail!("it is a folder; name a file"),
        };
    }
    let mut queue = match open(&job.filename, 0, &device_options(job, true)) {
        Err(OpenError::NotFound(_)) => return Ok(Contents::Nothing),
        opened => opened?,
    };
    if is_marked(&mut queue, jobs)? {
        return Ok(Contents::Scratch);
    }
    match Store::open(queue, Options::default().read_only(true)) {
        Ok(store) => {
            let partitions = store.info()?.partitions;
            let ours = partitions.iter().all(|found| found.name.starts_with(PARTITION_PREFIX));
            let is_foreign = partitions.is_empty() || !ours;
            Ok(if is_foreign { Contents::Foreign("a barelog store") } else { Contents::Store })
        }
        Err(Error::Blank) => Ok(Contents::Nothing),
        Err(Error::NotAStore | Error::IsABackup { .. }) => Ok(Contents::Foreign("something else")),
        Err(Error::Damaged(_) | Error::CutShort { .. } | Error::NewerFormat { .. }) => {
            Ok(Contents::Foreign("a barelog store that cannot be read"))
        }
        Err(error) => Err(error.into()),
    }
}

/// Whether the first data is ours. A block job with an offset leaves a hole before it.
fn is_marked(queue: &mut Queue, jobs: &[&Job]) -> Result<bool> {
    let file = jobs[0].filename.path().filter(|path| path.is_file()).map(File::open).transpose()?;
    let start = file.and_then(|file| lseek(&file, 0, Whence::SeekData).ok()).unwrap_or(0) as u64;
    let sector = queue.geometry().sector_size as usize;
    if queue.geometry().size < start + sector as u64 {
        return Ok(false);
    }
    let buffer = queue.pool(sector).take_past_limit(sector)?;
    let first = queue.run(Command::read(Address(start), buffer))?;
    let is_ours = |first: &[u8]| {
        first.starts_with(MARK) || jobs.iter().any(|job| has_pattern(first, start, job))
    };
    Ok(first.is_some_and(|first| is_ours(&first)))
}

/// Blocks of a bare `verify_pattern` have no mark, so the pattern stands for it. One repeated byte
/// does not, because much other data begins so.
fn has_pattern(sector: &[u8], address: u64, job: &Job) -> bool {
    job.bare_pattern().is_some_and(|pattern| {
        let mut expected = vec![0; sector.len().min(job.bs as usize)];
        pattern.fill(&mut expected, address);
        sector.starts_with(&expected) && expected.iter().any(|&byte| byte != expected[0])
    })
}
