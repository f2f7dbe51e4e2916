//! Several queues on one device: for other threads, or for its slices.

use std::sync::Arc;

use super::device::Device;
use super::sharing::Sharing;
use super::{Queue, window};
use crate::{Extent, OpenError, Scope, SliceError};

impl Queue {
    /// Confines a queue that was opened for a slice to that slice's `extent`, and renames it.
    pub(crate) fn narrow(&mut self, name: &str, extent: Extent) {
        let (whole, cache) = (*self.geometry(), &self.in_flight.barriers.cache);
        let sharing = self.sharing.take().unwrap_or_else(|| Sharing::new(whole, cache));
        self.share(Sharing { slice: Some((extent, Device::new(name))), ..sharing });
    }

    /// Confines the queue to `extent` while `work` runs, which must leave it idle.
    pub(crate) fn within<T>(&mut self, extent: Extent, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.in_flight.geometry, self.in_flight.window);
        self.in_flight.geometry = window::geometry_of(extent, before.0);
        self.in_flight.window.start += extent.start.0;
        let result = work(self);
        (self.in_flight.geometry, self.in_flight.window) = before;
        result
    }

    /// Whether the queue's device is a slice of another.
    #[doc(hidden)]
    pub fn is_slice(&self) -> bool {
        self.sharing.as_ref().is_some_and(|sharing| sharing.slice.is_some())
    }

    /// Opens one more queue on this device, for another thread. The lock lasts until the last
    /// of them is dropped. Use each queue with its own pools; only it sees a growth that it made.
    pub fn add_queue(&self) -> Result<Self, OpenError> {
        self.check_process().map_err(|_| OpenError::forked(self.name()))?;
        let Some(sharing) = &self.sharing else {
            return (self.add_queue)(self.geometry(), &self.options);
        };
        let mut queue = (self.add_queue)(&sharing.whole, &self.options)?;
        queue.share(sharing.clone());
        Ok(queue)
    }

    /// Opens one more queue, which locks `scope` against the other queues of this device.
    #[doc(hidden)]
    pub fn add_queue_for(&self, scope: Scope) -> Result<Self, OpenError> {
        if self.sharing.is_some() {
            return Err(OpenError::slice(self.name(), SliceError::Nested));
        }
        let mut queue = self.add_queue()?;
        if scope.is_whole() {
            queue.claim()?;
        } else {
            let lock = Some(Arc::new(self.device.lock_part(scope)?));
            let sharing = Sharing::new(*queue.geometry(), &queue.in_flight.barriers.cache);
            queue.share(Sharing { lock, ..sharing });
        }
        Ok(queue)
    }

    /// Claims the device for one writer, among the queues that [`add_queue`](Self::add_queue)
    /// made. The lock keeps other opens out, and the claim does the same for these siblings. It
    /// restricts no command: it only makes their claims fail with [`OpenError::Locked`].
    ///
    /// The claim ends when this queue is dropped, unless a transfer is then still in the device.
    /// The next queue to claim the device learns the size at which this one left it.
    pub fn claim(&mut self) -> Result<(), OpenError> {
        self.check_process().map_err(|_| OpenError::forked(self.name()))?;
        if !self.has_claim {
            self.in_flight.geometry.size = self.device.claim()?.unwrap_or(self.geometry().size);
            self.has_claim = true;
        }
        Ok(())
    }
}
