//! What an open can learn of, and tell, the other processes that have its device open.

use std::io;
use std::sync::Arc;

use crate::Process;
use crate::id::unique_id;

/// The side of an open that others can see. A drive behind VFIO has none.
pub(crate) trait Neighbours: Send + Sync {
    /// The device's size in bytes, which another process or an operator may have changed.
    fn size(&self) -> io::Result<u64>;

    /// Whether another open writes to what this one reads, or has a write that can still land.
    fn has_writer(&self) -> bool;

    /// Sets, moves or removes the pin `id` of this open.
    fn set_pin(&self, id: u64, through: Option<u64>);

    /// Whether another open has a pin through `number`, or beyond.
    fn is_pinned(&self, number: u64) -> bool;
}

/// A reader's notice to the device's writer, who sees it through
/// [`Queue::is_pinned`](crate::Queue::is_pinned). It covers the numbers from 0 up to a limit, to
/// which the two give a meaning. It makes nobody wait, and ends with this value or its process.
#[must_use = "the notice ends when it is dropped"]
pub struct ReadPin {
    neighbours: Arc<dyn Neighbours>,
    id: u64,
    process: Process,
}

impl ReadPin {
    /// A pin that covers every number.
    pub(crate) fn new(neighbours: Arc<dyn Neighbours>) -> Self {
        let pin = Self { neighbours, id: unique_id(), process: Process::current() };
        pin.set(Some(u64::MAX));
        pin
    }

    /// Has it cover no number beyond `through`.
    pub fn narrow(&self, through: u64) {
        self.set(Some(through));
    }

    fn set(&self, through: Option<u64>) {
        if self.process.is_current() {
            self.neighbours.set_pin(self.id, through);
        }
    }
}

impl Drop for ReadPin {
    fn drop(&mut self) {
        self.set(None);
    }
}
