//! The ways to name a device.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use barelog_nvme::{Locator, NewFile, OpenError, Queue, Scope, SliceError};

use crate::{Options, Result};

/// How often an open that waits for the lock tries again.
const LOCK_INTERVAL: Duration = Duration::from_millis(5);

/// Where a store is: anything that converts into this.
///
/// A string is a path, `vfio://0000:01:00.0[/NSID]`, or `slice://NAME@DEVICE` for a
/// [slice](crate::slices) of either. A [`Path`] is always a path. An open [`Queue`] brings its own
/// back end and clock, such as a simulated disk's.
#[derive(Debug)]
pub struct Device(Kind);

#[derive(Debug)]
enum Kind {
    Named(Result<Locator>),
    Open(Box<Queue>),
}

impl Device {
    /// Opens the device. A writer also claims it among the siblings of its queue.
    pub(crate) fn open(self, options: &Options) -> Result<Queue> {
        options.check()?;
        let mut queue = match self.0 {
            Kind::Named(locator) => {
                let locator = locator?;
                when_unlocked(options, || barelog_nvme::open(&locator, &options.device))?
            }
            Kind::Open(queue) => *queue,
        };
        if !options.device.read_only {
            queue.claim()?;
        }
        Ok(queue)
    }

    /// The same, but a read-only open of a path takes no lock.
    pub(crate) fn open_beside_owner(self, options: &Options) -> Result<Queue> {
        let mut options = options.clone();
        options.device.beside_writer = true;
        self.open(&options)
    }

    /// Opens the whole device, for work on its slices, with a lock on `scope` of it.
    pub(crate) fn open_for_slices(&self, scope: Scope, options: &Options) -> Result<Queue> {
        options.check()?;
        let mut scoped = options.device.clone();
        scoped.scope = scope;
        Ok(match &self.0 {
            Kind::Named(Ok(Locator::Slice { .. })) => {
                Err(OpenError::slice(&self.name(), SliceError::Nested))
            }
            Kind::Named(locator) => {
                let locator = locator.clone()?;
                when_unlocked(options, || barelog_nvme::open(&locator, &scoped))
            }
            Kind::Open(queue) => queue.add_queue_for(scope),
        }?)
    }

    /// The name that its queue has or will have.
    pub(crate) fn name(&self) -> String {
        match &self.0 {
            Kind::Named(Ok(Locator::Path(path))) => path.to_string_lossy().into(),
            Kind::Named(locator) => locator.as_ref().map(Locator::to_string).unwrap_or_default(),
            Kind::Open(queue) => queue.name().into(),
        }
    }

    /// Runs `work` on the device, and names the device in its error.
    pub(crate) fn with<T>(self, work: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let name = self.name();
        work(self).map_err(|error| error.on(&name))
    }

    /// The path, if it names a plain file or nothing, so that a new file can take its place.
    pub(crate) fn file(&self) -> Option<PathBuf> {
        self.path().filter(|path| !path.exists() || path.is_file()).map(Into::into)
    }

    /// Opens the device, or makes a file for a path that names nothing.
    pub(crate) fn open_or_make(self, options: &Options) -> Result<(Queue, Option<NewFile>)> {
        options.check()?;
        match self.path().map(|path| barelog_nvme::create_file(path, &options.device)) {
            None | Some(Err(OpenError::Exists(_))) => Ok((self.open(options)?, None)),
            Some(made) => Ok(made.map(|(queue, file)| (queue, Some(file)))?),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.0 {
            Kind::Named(Ok(Locator::Path(path))) => Some(path),
            _ => None,
        }
    }
}

/// Repeats `open` while another has the lock, for as long as the options say.
fn when_unlocked(
    options: &Options,
    open: impl Fn() -> Result<Queue, OpenError>,
) -> Result<Queue, OpenError> {
    let began = Instant::now();
    loop {
        match open() {
            Err(OpenError::Locked(_)) if began.elapsed() < options.lock_timeout => {
                thread::sleep(LOCK_INTERVAL);
            }
            opened => return opened,
        }
    }
}

impl From<Locator> for Device {
    fn from(locator: Locator) -> Self {
        Self(Kind::Named(Ok(locator)))
    }
}

impl From<Queue> for Device {
    fn from(queue: Queue) -> Self {
        Self(Kind::Open(Box::new(queue)))
    }
}

impl From<&str> for Device {
    fn from(text: &str) -> Self {
        Self(Kind::Named(Locator::parse(text).map_err(Into::into)))
    }
}

impl From<&String> for Device {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Device {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<PathBuf> for Device {
    fn from(path: PathBuf) -> Self {
        Locator::Path(path).into()
    }
}

impl From<&Path> for Device {
    fn from(path: &Path) -> Self {
        path.to_path_buf().into()
    }
}

impl From<&PathBuf> for Device {
    fn from(path: &PathBuf) -> Self {
        path.clone().into()
    }
}
