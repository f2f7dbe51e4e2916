//! A queue's view of the other processes that have its device open.

use super::Queue;
use crate::neighbours::{Neighbours, ReadPin};

#[doc(hidden)]
impl Queue {
    fn neighbours(&self) -> Option<&dyn Neighbours> {
        self.neighbours.as_deref().filter(|_| self.process.is_current())
    }

    /// Whether the open took no lock, so that another process may write meanwhile.
    pub fn is_beside_writer(&self) -> bool {
        self.options.takes_no_lock() && self.neighbours.is_some()
    }

    /// Whether another open is writing to the device, or has a write that can still land.
    pub fn has_writer(&self) -> bool {
        self.neighbours().is_some_and(Neighbours::has_writer)
    }

    /// Asks the device for its size again. This queue must not be growing or shrinking it. A slice,
    /// and a drive behind VFIO, keep the size that they had at the open.
    pub fn measure(&mut self) {
        let size = self.neighbours().filter(|_| !self.is_slice()).map(Neighbours::size);
        if let Some(Ok(size)) = size {
            let geometry = &mut self.in_flight.geometry;
            geometry.size = size - size % u64::from(geometry.sector_size);
        }
    }

    /// A pin that covers every number, if the device can have a writer beside this queue.
    pub fn pin(&self) -> Option<ReadPin> {
        self.neighbours.clone().filter(|_| self.is_beside_writer()).map(ReadPin::new)
    }

    /// Whether a reader has a pin that covers `number`. On a path this takes one system call.
    pub fn is_pinned(&self, number: u64) -> bool {
        self.neighbours().is_some_and(|neighbours| neighbours.is_pinned(number))
    }
}
