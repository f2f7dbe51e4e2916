//! What all the queues on one open device share: its name, and the claim of its one writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::OpenError;
use crate::device_name::DeviceName;

pub(crate) struct Device {
    pub(super) name: DeviceName,
    claimed: AtomicBool,
    /// The size that the device had when a claim was last released.
    size: AtomicU64,
}

impl Device {
    pub(crate) fn new(name: &str) -> Arc<Self> {
        Arc::new(Self { name: DeviceName::new(name), claimed: false.into(), size: 0.into() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name.text
    }

    /// Takes the claim, and returns the size that the last writer left.
    pub(super) fn claim(&self) -> Result<Option<u64>, OpenError> {
        if self.claimed.swap(true, SeqCst) {
            return Err(OpenError::Locked(self.name().into()));
        }
        Ok(Some(self.size.load(SeqCst)).filter(|&size| size > 0))
    }

    pub(super) fn release(&self, size: u64) {
        self.size.store(size, SeqCst);
        self.claimed.store(false, SeqCst);
    }
}
