//! What all the queues on one open device share: its name, the claim of its one writer, and the
//! locks on its parts.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::device_name::DeviceName;
use crate::{OpenError, Process, Scope};

pub(crate) struct Device {
    pub(super) name: DeviceName,
    claimed: AtomicBool,
    /// The size that the device had when a claim was last released.
    size: AtomicU64,
    /// The parts that are locked. There are none while the device is claimed.
    parts: Mutex<Vec<Scope>>,
}

/// The lock on a part of an open device, which ends when this is dropped.
pub(super) struct PartLock {
    device: Arc<Device>,
    scope: Scope,
    process: Process,
}

impl Device {
    pub(crate) fn new(name: &str) -> Arc<Self> {
        let name = DeviceName::new(name);
        Arc::new(Self { name, claimed: false.into(), size: 0.into(), parts: Mutex::default() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name.text
    }

    /// Takes the claim, and returns the size that the last writer left.
    pub(super) fn claim(&self) -> Result<Option<u64>, OpenError> {
        let parts = self.parts();
        if !parts.is_empty() || self.claimed.swap(true, SeqCst) {
            return Err(OpenError::Locked(self.name().into()));
        }
        Ok(Some(self.size.load(SeqCst)).filter(|&size| size > 0))
    }

    pub(super) fn release(&self, size: u64) {
        self.size.store(size, SeqCst);
        self.claimed.store(false, SeqCst);
    }

    pub(super) fn lock_part(self: &Arc<Self>, scope: Scope) -> Result<PartLock, OpenError> {
        let mut parts = self.parts();
        if self.claimed.load(SeqCst) || parts.iter().any(|part| part.overlaps(scope)) {
            return Err(OpenError::Locked(self.name().into()));
        }
        parts.push(scope);
        Ok(PartLock { device: Arc::clone(self), scope, process: Process::current() })
    }

    fn parts(&self) -> MutexGuard<'_, Vec<Scope>> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for PartLock {
    fn drop(&mut self) {
        // In a child of `fork`, the mutex may belong to a thread that is not there.
        if self.process.is_current() {
            let mut parts = self.device.parts();
            if let Some(index) = parts.iter().position(|part| *part == self.scope) {
                parts.swap_remove(index);
            }
        }
    }
}
