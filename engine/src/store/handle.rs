//! What the clones of a store share, from the start of its thread to the close.

use std::sync::{Arc, PoisonError};
use std::{fmt, mem};

use super::driver;
use super::shared::Shared;
use super::sync::Mutex;
use super::sync::thread::{self, JoinHandle};
use super::token::Token;
use crate::error::system;
use crate::polled::{self, Core};
use crate::{Error, Recovery, Result};

pub(super) struct Handle {
    pub(super) shared: Arc<Shared>,
    life: Mutex<Life>,

    pub(super) body_threshold: usize,
    pub(super) recovery: Recovery,
    pub(super) notes: Vec<String>,
}

enum Life {
    /// With the store's own thread.
    Open(JoinHandle<()>),
    /// With the outcome of the close.
    Closed(Result<()>),
}

impl Handle {
    /// Starts the store's own thread.
    pub(super) fn start(core: Core) -> Result<Arc<Self>> {
        let (recovery, notes) = (core.recovery().clone(), core.notes().to_vec());
        notes.iter().for_each(|note| tracing::info!("{note}"));
        let body_threshold = core.body_threshold();
        let shared = Arc::new(Shared::new(core));
        let for_driver = Arc::clone(&shared);
        let driver =
            thread::Builder::new().name("barelog".into()).spawn(move || driver::drive(&for_driver));
        let life = Mutex::new(Life::Open(driver.map_err(system)?));
        Ok(Arc::new(Self { shared, life, body_threshold, recovery, notes }))
    }

    pub(super) fn close(&self) -> Result<()> {
        self.shared.check_process()?;
        let mut life = self.life.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = match mem::replace(&mut *life, Life::Closed(Err(Error::Abandoned))) {
            Life::Open(driver) => self.stop(driver),
            Life::Closed(outcome) => outcome,
        };
        *life = Life::Closed(outcome.clone());
        outcome
    }

    /// Runs `look` under the lock.
    pub(super) fn with_core<T>(&self, look: impl FnOnce(&Core) -> Result<T>) -> Result<T> {
        look(self.shared.lock().core()?)
    }

    /// Asks the core for work in the background.
    pub(super) fn request(
        &self,
        ask: impl FnOnce(&mut Core) -> Result<polled::Token>,
    ) -> Result<Token> {
        let mut state = self.shared.lock();
        let token = ask(state.core()?)?;
        state.wake_driver();
        Ok(Token::new(token, &self.shared))
    }

    /// Has the driver make the last checkpoint, and end.
    fn stop(&self, driver: JoinHandle<()>) -> Result<()> {
        let mut state = self.shared.lock();
        let token = state.core().and_then(Core::begin_close);
        let token = token.unwrap_or_else(|error| polled::Token::resolved(Err(&error)));
        state.closing = Some(token.clone());
        state.wake_driver();
        drop(state);
        // A task that the driver wakes may hold the last handle.
        if driver.thread().id() != thread::current().id() {
            driver.join().map_err(|_| Error::Abandoned)?;
        }
        token.outcome().unwrap_or(Ok(()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").finish_non_exhaustive()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let life = self.life.get_mut().unwrap_or_else(PoisonError::into_inner);
        let Life::Open(driver) = mem::replace(life, Life::Closed(Ok(()))) else { return };
        if self.shared.check_process().is_err() {
            // A forked child has neither the driver nor the buffers.
            mem::forget((Arc::clone(&self.shared), driver));
        } else if let Err(error) = self.stop(driver) {
            tracing::warn!(%error, "the store was not closed cleanly");
        }
    }
}
