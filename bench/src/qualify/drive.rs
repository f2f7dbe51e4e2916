//! The device under test: whether it may be used, and making it blank again.

use std::fs::File;
use std::path::{self, Path};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use barelog::{Error, IoMode, Locator, OpenError, Options, Store};
use barelog_conformance::{BLOCK, LEAST_SIZE};
use barelog_nvme::{
    Address, BackendKind, Command, DeviceOptions, Extent, Extents, Geometry, Priority, Queue,
};

use crate::filename::Filename;
use crate::target;
use crate::units::{self, MIB};

const DEFAULT_SIZE: u64 = 1024 * MIB;
/// A store that has the whole device puts its records behind a WAL of 64 MiB, and the engine looks
/// for the remains of a store this far into a device.
const BEYOND_WORKING_SET: u64 = 96 * MIB;
/// It also looks this far behind each power of two, and before the end.
const SAMPLE: u64 = 2 * MIB;
const WIPE_DEPTH: usize = 8;

pub(super) struct Drive {
    /// A path in it is absolute, so that a report can tell it from any other word.
    pub(super) locator: Locator,
    pub(super) io: IoMode,
    pub(super) backend: BackendKind,
    /// As it was before anything was written.
    pub(super) geometry: Geometry,
    pub(super) notes: Vec<String>,
}

impl Drive {
    /// Opens the device once, and writes nothing.
    pub(super) fn find(locator: &Locator, io: IoMode) -> Result<Self> {
        ensure!(
            locator.whole_device() == locator,
            "{locator} is a slice, and is untouched; qualify a whole device, before it is divided"
        );
        target::refuse_sliced(&Filename::Device(locator.clone()), io)?;
        let mut locator = locator.clone();
        if let Locator::Path(path) | Locator::VfioUser { socket: path, .. } = &mut locator {
            *path = path::absolute(&path).context("cannot find the working directory")?;
        }
        let queue = match open(&locator, io) {
            Err(error @ OpenError::NotFound(_)) => {
                bail!("{error}. To qualify a file system, first run: truncate --size 1G FILE")
            }
            opened => opened?,
        };
        let (backend, geometry, notes) = (queue.backend(), *queue.geometry(), queue.notes().into());
        ensure!(
            BLOCK.is_multiple_of(geometry.sector_size as usize),
            "{locator} has sectors of {} bytes, and the checks need {BLOCK} or fewer; \
             it is untouched; format it with smaller sectors",
            geometry.sector_size
        );
        Ok(Self { locator, io, backend, geometry, notes })
    }

    /// The size of the working set.
    pub(super) fn working_set(&self, wanted: Option<u64>) -> Result<u64> {
        let (size, least) = (self.geometry.size, wanted.unwrap_or(LEAST_SIZE as u64));
        ensure!(
            size >= least,
            "{} has only {}, and the run needs {}; it is untouched; {}",
            self.locator,
            units::bytes(size as f64),
            units::bytes(least as f64),
            if wanted.is_some() { "lower --size" } else { "name a larger device or file" },
        );
        Ok(wanted.unwrap_or(DEFAULT_SIZE.min(size / MIB * MIB)))
    }

    pub(super) fn store_options(&self) -> Options {
        Options::default().io(self.io)
    }

    /// Fails unless `barelog create` would take the device without `--force`.
    pub(super) fn check_blank(&self) -> Result<()> {
        let holds = match Store::open(self.locator.clone(), self.store_options().read_only(true)) {
            Err(Error::Blank) => return Ok(()),
            Ok(_) => "it holds a barelog store".into(),
            Err(Error::NotAStore) => "it holds data".into(),
            Err(error @ (Error::Open(_) | Error::Io(_))) => return Err(error.into()),
            Err(error) => format!("as a store it gives \"{error}\""),
        };
        bail!("{} is not blank: {holds}", self.locator)
    }

    /// Zeroes all that a run with this working set may have written, and all else that the engine
    /// reads to tell whether a device is blank.
    pub(super) fn wipe(&self, working_set: u64) -> Result<()> {
        let (mut queue, size) = (open(&self.locator, self.io)?, self.geometry.size);
        if let Some(path) = self.file() {
            let file = File::create(path).context("cannot empty the file")?;
            file.set_len(size).and_then(|()| file.sync_all()).context("cannot empty the file")?;
        } else {
            let head = (working_set + BEYOND_WORKING_SET).min(size);
            let powers = (SAMPLE.ilog2()..u64::BITS).map(|power| 1 << power);
            let samples = powers.take_while(|&start| start < size).chain([size - SAMPLE]);
            let rest = samples.map(|start| (start.max(head), (start + SAMPLE).min(size)));
            write_zeros(&mut queue, [(0, head)].into_iter().chain(rest))?;
        }
        drop(queue);
        self.check_blank()
    }

    /// The path, if the device is a regular file.
    pub(super) fn file(&self) -> Option<&Path> {
        match &self.locator {
            Locator::Path(path) if self.geometry.growable => Some(path),
            _ => None,
        }
    }
}

fn open(locator: &Locator, io: IoMode) -> Result<Queue, OpenError> {
    let mut options = DeviceOptions::default();
    options.io = io;
    barelog_nvme::open(locator, &options)
}

/// Durably, and with plain writes, which every device has.
fn write_zeros(queue: &mut Queue, ranges: impl Iterator<Item = (u64, u64)>) -> Result<()> {
    let mut zeros = queue.pool(MIB as usize).take_past_limit(MIB as usize)?;
    zeros.fill(0);
    let (zeros, barrier) = (zeros.freeze(), queue.barrier(Priority::Normal));
    let parts = ranges.flat_map(|(start, end)| {
        let part = move |at: u64| Extent::new(Address(at), MIB.min(end - at));
        (start..end).step_by(MIB as usize).map(part)
    });
    for (count, part) in (1..).zip(parts) {
        let bytes = zeros.slice(0..part.length as usize);
        queue.submit(Command::write_extents(Extents::from_buf([part]), bytes).under(&barrier));
        while count % WIPE_DEPTH == 0 && queue.is_busy() {
            queue.wait(Duration::MAX);
            std::iter::from_fn(|| queue.next_completion()).try_for_each(|done| done.result)?;
        }
    }
    queue.wait_for_proof(barrier)?;
    Ok(())
}
