//! Memory that the controller can reach: for pools, and for the driver's own structures.

use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use std::{io, slice};

use super::transport::{GRANULE, Transport};
use crate::Process;
use crate::id::unique_id;
use crate::memory::{Mapping, Memory, Registration};

/// One controller's source of memory. A registration's handle is its I/O virtual address.
#[derive(Clone)]
pub(super) struct Dma {
    /// Weak, so that neither a pool nor a buffer keeps the device open.
    transport: Weak<dyn Transport>,
    pub(super) owner: u64,
    /// A forked child has none of the device's descriptors.
    process: Process,
}

/// Takes a mapping away from the device.
struct Guard {
    dma: Dma,
    address: u64,
    length: usize,
}

impl Dma {
    pub(super) fn new(transport: &Arc<dyn Transport>) -> Self {
        Self {
            transport: Arc::downgrade(transport),
            owner: unique_id(),
            process: Process::current(),
        }
    }

    fn transport(&self) -> Option<Arc<dyn Transport>> {
        self.transport.upgrade().filter(|_| self.process.is_current())
    }

    /// At least `length` bytes of zeros, aligned to [`GRANULE`] as the controller sees them.
    pub(super) fn shared(&self, length: usize) -> io::Result<Shared> {
        let mapping = self.map(length)?;
        let address = mapping.registration.as_ref().ok_or(io::ErrorKind::NotConnected)?.handle;
        Ok(Shared::new(mapping, address))
    }
}

impl Memory for Dma {
    /// Once the device is closed this gives plain memory, as the other back ends do.
    fn map(&self, length: usize) -> io::Result<Mapping> {
        let Some(transport) = self.transport() else { return Mapping::anonymous(length) };
        let length = length.next_multiple_of(GRANULE);
        let (mut mapping, address) = transport.map(length)?;
        let _guard = Box::new(Guard { dma: self.clone(), address, length });
        mapping.registration = Some(Registration { owner: self.owner, handle: address, _guard });
        Ok(mapping)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(transport) = self.dma.transport() {
            transport.unmap(self.address, self.length);
        }
    }
}

/// Memory that the controller may read or write at any time, and so is seen only as atomics.
///
/// Relaxed accesses do: [`fence`](super::fence) orders them. A part that two threads use at once
/// is always accessed at one width.
pub(super) struct Shared {
    mapping: Mapping,
    /// Where the controller sees it.
    pub(super) address: u64,
}

impl Shared {
    pub(super) fn new(mapping: Mapping, address: u64) -> Self {
        Self { mapping, address }
    }

    pub(super) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is initialised, page-aligned and this long, lives as long as `self`,
        // and is never referred to but as atomics.
        unsafe { slice::from_raw_parts(self.mapping.start().cast(), self.mapping.length / 8) }
    }

    pub(super) fn dwords(&self) -> &[AtomicU32] {
        // SAFETY: as in `words`.
        unsafe { slice::from_raw_parts(self.mapping.start().cast(), self.mapping.length / 4) }
    }
}
