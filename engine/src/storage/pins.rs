//! Keeps the space of an old checkpoint from being reused while a backup reads it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::{fmt, mem};

use barelog_nvme::Extent;
use barelog_segments::Usage;

struct Pinned {
    bytes: Usage,
    revoked: AtomicBool,
}

/// Its bytes stay as they are until it is dropped, on any thread, or the store revokes it.
pub(crate) struct Pin(Arc<Pinned>);

impl Pin {
    pub(super) fn bytes(&self) -> &Usage {
        &self.0.bytes
    }

    /// Whether the store has taken the bytes back, so that they may hold anything.
    pub(crate) fn is_revoked(&self) -> bool {
        self.0.revoked.load(SeqCst)
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pin").field("revoked", &self.is_revoked()).finish()
    }
}

#[derive(Default)]
pub(crate) struct Pins {
    pins: Vec<Weak<Pinned>>,
    /// Retired bytes that a pin reaches. What was written after the pins is never among them.
    held: Usage,
}

fn holds(pin: &Weak<Pinned>) -> bool {
    pin.upgrade().is_some_and(|pin| !pin.revoked.load(SeqCst))
}

impl Pins {
    /// Pins bytes that are in use.
    pub(crate) fn pin(&mut self, bytes: Usage) -> Pin {
        let pinned = Arc::new(Pinned { bytes, revoked: AtomicBool::new(false) });
        self.pins.push(Arc::downgrade(&pinned));
        Pin(pinned)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pins.is_empty()
    }

    /// Revokes the pins that hold retired bytes, for a store that has no other space. Returns
    /// whether there was one.
    pub(super) fn revoke(&mut self) -> bool {
        for pin in self.pins.iter().filter_map(Weak::upgrade) {
            if self.held.extents().any(|extent| pin.bytes.overlaps(extent)) {
                pin.revoked.store(true, SeqCst);
            }
        }
        !self.held.is_empty()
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
            free = free.beyond(&pinned.bytes).collect();
        }
        all.beyond(&free).for_each(|extent| self.held.add(extent));
        free.extents().collect()
    }

    /// Whether a pin was dropped or revoked since [`take_lapsed`](Self::take_lapsed).
    pub(super) fn any_lapsed(&self) -> bool {
        !self.pins.iter().all(holds)
    }

    /// If a pin was dropped or revoked, all that is held, to be retired again.
    pub(super) fn take_lapsed(&mut self) -> Option<Vec<Extent>> {
        self.any_lapsed().then(|| {
            self.pins.retain(holds);
            mem::take(&mut self.held).extents().collect()
        })
    }
}
