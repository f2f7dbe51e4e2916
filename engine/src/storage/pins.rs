//! Keeps the space of an old checkpoint from being reused while a backup reads it.

use std::mem;
use std::sync::{Arc, Weak};

use barelog_nvme::Extent;
use barelog_segments::Usage;

/// Its bytes stay as they are until it is dropped, on any thread.
#[derive(Debug)]
pub(crate) struct Pin(#[expect(dead_code, reason = "it only keeps the set alive")] Arc<Usage>);

#[derive(Default)]
pub(crate) struct Pins {
    pins: Vec<Weak<Usage>>,
    /// Retired bytes that a pin reaches. What was written after the pins is never among them.
    held: Usage,
}

impl Pins {
    /// Pins bytes that are in use.
    pub(crate) fn pin(&mut self, bytes: Usage) -> Pin {
        let bytes = Arc::new(bytes);
        self.pins.push(Arc::downgrade(&bytes));
        Pin(bytes)
    }

    /// How many bytes are held.
    pub(super) fn held(&self) -> u64 {
        self.held.extents().map(|extent| extent.length).sum()
    }

    /// Holds the parts of `retired` that are pinned, and returns the others.
    pub(super) fn hold(&mut self, retired: Vec<Extent>) -> Vec<Extent> {
        if self.pins.is_empty() {
            return retired;
        }
        let all = Usage::from_iter(retired);
        let mut free = all.clone();
        for pinned in self.pins.iter().filter_map(Weak::upgrade) {
            free = free.beyond(&pinned).collect();
        }
        all.beyond(&free).for_each(|extent| self.held.add(extent));
        free.extents().collect()
    }

    /// Whether a pin was dropped since [`take_lapsed`](Self::take_lapsed).
    pub(super) fn any_lapsed(&self) -> bool {
        self.pins.iter().any(|pin| pin.strong_count() == 0)
    }

    /// If a pin was dropped, all that is held, to be retired again.
    pub(super) fn take_lapsed(&mut self) -> Option<Vec<Extent>> {
        self.any_lapsed().then(|| {
            self.pins.retain(|pin| pin.strong_count() > 0);
            mem::take(&mut self.held).extents().collect()
        })
    }
}
