//! Tells the controller how far a queue has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::dma::Shared;
use super::fence;
use super::transport::Transport;
use crate::backend::spec::register::{Capabilities, DOORBELLS};

/// Two pages laid out like the doorbells: our copies of them, then the controller's event
/// indexes. With these an emulated controller need not trap each doorbell write.
pub(super) struct Shadow {
    pub(super) memory: Shared,
    pub(super) page_size: usize,
}

impl Shadow {
    fn slots(&self, offset: usize) -> (&AtomicU32, &AtomicU32) {
        let dwords = self.memory.dwords();
        (&dwords[offset / 4], &dwords[(self.page_size + offset) / 4])
    }
}

pub(super) struct Doorbell {
    transport: Arc<dyn Transport>,
    /// From the first doorbell.
    offset: usize,
    shadow: Option<Arc<Shadow>>,
    /// Controllers disagree on whether the admin queue has a shadow, so it gets both writes.
    always_writes_register: bool,
    value: u32,
}

impl Doorbell {
    /// The doorbells of a submission queue's tail and of its completion queue's head.
    pub(super) fn pair(
        transport: &Arc<dyn Transport>,
        capabilities: Capabilities,
        queue: u16,
    ) -> [Self; 2] {
        [0, 1].map(|side| Self {
            transport: Arc::clone(transport),
            offset: (2 * usize::from(queue) + side) * capabilities.doorbell_stride(),
            shadow: None,
            always_writes_register: queue == 0,
            value: 0,
        })
    }

    pub(super) fn set_shadow(&mut self, shadow: Option<Arc<Shadow>>) {
        self.shadow = shadow;
        self.restart_at(self.value);
    }

    /// Sets the value without telling the controller, for a queue that it is about to learn of.
    pub(super) fn restart_at(&mut self, value: u32) {
        self.value = value;
        if let Some(shadow) = &self.shadow {
            let (copy, event_index) = shadow.slots(self.offset);
            copy.store(value.to_le(), Relaxed);
            event_index.store(value.to_le(), Relaxed);
        }
    }

    pub(super) fn ring(&mut self, value: u32) {
        let old = std::mem::replace(&mut self.value, value);
        fence::before_doorbell();
        if let Some(shadow) = &self.shadow {
            let (copy, event_index) = shadow.slots(self.offset);
            copy.store(value.to_le(), Relaxed);
            // The controller stores its event index and then loads the copy. With a full fence on
            // both sides, at least one of us sees the other's store.
            fence::full();
            let event_index = u32::from_le(event_index.load(Relaxed));
            if !self.always_writes_register && !passes(old, value, event_index) {
                return;
            }
        }
        self.transport.write(DOORBELLS + self.offset, value);
        fence::after_doorbell();
    }
}

/// Whether a doorbell that moves from `old` to `new`, perhaps around the end, leaves `mark`.
fn passes(old: u32, new: u32, mark: u32) -> bool {
    (mark.wrapping_sub(old) as u16) < new.wrapping_sub(old) as u16
}

#[cfg(test)]
mod tests {
    use super::passes;

    #[test]
    fn the_register_is_written_just_when_the_event_index_is_passed() {
        const ENTRIES: u32 = 8;
        for (old, steps) in (0..ENTRIES).flat_map(|old| (0..ENTRIES).map(move |n| (old, n))) {
            for mark in 0..ENTRIES {
                let left = (0..steps).any(|step| (old + step) % ENTRIES == mark);
                assert_eq!(passes(old, (old + steps) % ENTRIES, mark), left);
            }
        }
    }
}
