//! The thread-safe handle over a core.

mod driver;
#[cfg(test)]
mod model;
mod partition;
mod shared;
mod signal;
#[cfg_attr(test, path = "model/sync.rs")]
mod sync;
mod token;
mod wait;
mod writer;

use std::sync::{Arc, PoisonError};
use std::{fmt, process};

pub use self::partition::{Partition, Records};
use self::shared::Shared;
use self::sync::Mutex;
use self::sync::thread::{self, JoinHandle};
pub use self::token::Token;
use self::wait::Backpressure;
pub use self::writer::Writer;
use crate::error::system;
use crate::polled::{self, Core};
use crate::write::Bells;
use crate::{Batch, Device, Info, Metrics, Options, Recovery, Result};

/// An open store. Clones are cheap, and all of them can be used from any thread.
///
/// It is closed by [`close`](Self::close), or when the last clone, [`Partition`], [`Writer`] and
/// [`Records`] is dropped. A child of `fork` must not use its parent's store.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    /// `None` once the store is closed.
    driver: Mutex<Option<JoinHandle<()>>>,
    process: u32,
    body_threshold: usize,
    recovery: Recovery,
    notes: Vec<String>,
}

impl Store {
    /// Opens a store, and recovers it if it was not closed.
    pub fn open(device: impl Into<Device>, options: Options) -> Result<Self> {
        Self::start(Core::open(device, options)?)
    }

    /// Makes a store on a missing file, or on a file or device whose first and last MiB are zeros.
    pub fn create(device: impl Into<Device>, options: Options) -> Result<Self> {
        Self::start(Core::create(device, options)?)
    }

    /// Opens a store, or makes one where [`create`](Self::create) would.
    pub fn open_or_create(device: impl Into<Device>, options: Options) -> Result<Self> {
        Self::start(Core::open_or_create(device, options)?)
    }

    fn start(core: Core) -> Result<Self> {
        let (recovery, notes) = (core.recovery().clone(), core.notes().to_vec());
        notes.iter().for_each(|note| tracing::info!("{note}"));
        let body_threshold = core.writes.body_threshold;
        let shared = Arc::new(Shared::new(core));
        let for_driver = Arc::clone(&shared);
        let driver =
            thread::Builder::new().name("barelog".into()).spawn(move || driver::drive(&for_driver));
        let driver = Mutex::new(Some(driver.map_err(system)?));
        Ok(Self(Arc::new(Handle {
            shared,
            driver,
            process: process::id(),
            body_threshold,
            recovery,
            notes,
        })))
    }

    /// The partition of this name, which is made if there is none. A new one is durable with its
    /// first change at the latest. A read-only store makes none.
    pub fn partition(&self, name: &str) -> Result<Partition> {
        match self.existing_partition(name) {
            Ok(partition) => Ok(partition),
            Err(_) => {
                let create = |core: &mut Core| {
                    core.partition(name).and_then(|partition| core.writer(partition))
                };
                let (writer, _) = self.shared().admit(Backpressure::Wait, create)?;
                Ok(Partition { store: self.clone(), writer })
            }
        }
    }

    /// The partition of this name, which must exist.
    pub fn existing_partition(&self, name: &str) -> Result<Partition> {
        let writer = self.with_core(|core| core.writer(core.existing_partition(name)?))?;
        Ok(Partition { store: self.clone(), writer })
    }

    /// Submits a batch, and notes in it the offsets that its records get. While the store is busy,
    /// this waits for admission.
    pub fn submit(&self, batch: &mut Batch) -> Result<Token> {
        self.submit_with(batch, Backpressure::Wait)
    }

    /// Submits a batch, unless the store is busy.
    pub fn try_submit(&self, batch: &mut Batch) -> Result<Token> {
        self.submit_with(batch, Backpressure::Refuse)
    }

    fn submit_with(&self, batch: &mut Batch, backpressure: Backpressure) -> Result<Token> {
        let shared = self.shared();
        let token = batch.submit_with(|steps| {
            let (token, _locked) = shared.admit(backpressure, |core| core.submit_steps(steps))?;
            shared.unattended.store(true, std::sync::atomic::Ordering::Relaxed);
            Ok::<_, crate::Error>(token)
        })?;
        Ok(Token::new(token, shared))
    }

    /// Asks for a checkpoint that covers all that was submitted so far. They also run by themselves.
    pub fn checkpoint(&self) -> Result<Token> {
        let mut state = self.shared().lock();
        let token = state.core()?.checkpoint()?;
        state.wake_driver();
        Ok(Token::new(token, self.shared()))
    }

    /// The store's shape and partitions.
    pub fn info(&self) -> Result<Info> {
        self.with_core(|core| Ok(core.info()))
    }

    /// Counts since the open.
    pub fn metrics(&self) -> Result<Metrics> {
        self.with_core(|core| Ok(core.metrics()))
    }

    /// What the open found.
    pub fn recovery(&self) -> &Recovery {
        &self.0.recovery
    }

    /// What the user should know of how the device was opened, such as a fallback and its cause.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// Finishes what is in flight, makes a checkpoint, and releases the device. Other handles get
    /// [`Error::Closed`](crate::Error::Closed) from then on.
    ///
    /// After an error, what was acknowledged is safe all the same.
    pub fn close(self) -> Result<()> {
        self.0.close()
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    fn with_core<T>(&self, look: impl FnOnce(&Core) -> Result<T>) -> Result<T> {
        look(self.shared().lock().core()?)
    }
}

impl Handle {
    fn close(&self) -> Result<()> {
        let mut driver = self.driver.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(driver) = driver.take() else { return Ok(()) };
        let mut state = self.shared.lock();
        let token =
            state.core().and_then(Core::begin_close).transpose().unwrap_or(Ok(resolved(Ok(()))));
        let token = token.unwrap_or_else(|error| resolved(Err(&error)));
        state.closing = Some(token.clone());
        state.wake_driver();
        drop(state);
        // A task that the driver wakes may hold the last handle.
        if !sync::is_current(&driver) {
            driver.join().map_err(|_| crate::Error::Abandoned)?;
        }
        token.outcome().unwrap_or(Ok(()))
    }
}

fn resolved(outcome: Result<(), &crate::Error>) -> polled::Token {
    let token = polled::Token::alone(Bells::NONE);
    token.resolve(outcome);
    token
}

impl Drop for Handle {
    fn drop(&mut self) {
        if process::id() != self.process {
            // A forked child has neither the driver nor the buffers.
            std::mem::forget((
                Arc::clone(&self.shared),
                self.driver.get_mut().ok().and_then(Option::take),
            ));
        } else if let Err(error) = self.close() {
            tracing::warn!(%error, "the store was not closed cleanly");
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").finish_non_exhaustive()
    }
}
