//! Where a pool's memory comes from.

use std::any::Any;
use std::io;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

/// The usual size of a transparent huge page. Where it differs, only speed is lost.
const HUGE_PAGE: usize = 2 << 20;

/// A back end's source of memory.
pub(crate) trait Memory: Send + Sync {
    /// At least `length` bytes that this back end's device can reach.
    fn map(&self, length: usize) -> io::Result<Mapping>;
}

/// How a device knows a mapping.
pub(crate) struct Registration {
    /// Tells this device's registrations from another's. See [`crate::queue::Parts::owner`].
    pub(crate) owner: u64,
    /// The back end's own name for the mapping's first byte: an IOVA, a registered buffer's index.
    pub(crate) handle: u64,
    /// Undoes the registration when dropped.
    pub(crate) _guard: Box<dyn Any + Send + Sync>,
}

/// Initialised, page-aligned memory to which nobody else holds a reference.
pub(crate) struct Mapping {
    /// Declared first: the device lets go before the memory is unmapped.
    pub(crate) registration: Option<Registration>,
    pub(crate) bytes: Arc<MmapRaw>,
    /// Where in `bytes` the usable part begins.
    pub(crate) skip: usize,
    pub(crate) length: usize,
}

impl Mapping {
    /// The byte at `offset`, as a transfer names it: its address, and if the memory is registered
    /// by `owner`, the registration's handle with that offset.
    #[inline]
    pub(crate) fn for_transfer(
        &self,
        offset: usize,
        owner: u64,
    ) -> (*mut u8, Option<(u64, usize)>) {
        let ours = self.registration.as_ref().filter(|known| known.owner == owner);
        (self.start().wrapping_add(offset), ours.map(|known| (known.handle, offset)))
    }

    /// Private memory, on transparent huge pages if the kernel grants them. A transfer is then a
    /// few physical runs instead of hundreds, which is cheaper to pin and splits less.
    pub(crate) fn anonymous(length: usize) -> io::Result<Self> {
        let slack = if length >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let bytes = MmapRaw::from(MmapOptions::new().len(length + slack).map_anon()?);
        let mut skip = 0;
        if slack > 0 {
            skip = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
            // A kernel without huge pages refuses, and ordinary pages do as well.
            let _ = bytes.advise_range(Advice::HugePage, skip, length);
        }
        // After a fork, copy-on-write could leave the device with the child's pages.
        bytes.advise(Advice::DontFork)?;
        Ok(Self { registration: None, bytes: Arc::new(bytes), skip, length })
    }

    /// Takes the page faults now. Before Linux 5.14 they are left to the first use.
    pub(crate) fn populate(&self) {
        let _ = self.bytes.advise_range(Advice::PopulateWrite, self.skip, self.length);
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(self.skip)
    }
}

/// Memory for back ends that need no registration.
pub(crate) struct PlainMemory;

impl Memory for PlainMemory {
    fn map(&self, length: usize) -> io::Result<Mapping> {
        Mapping::anonymous(length)
    }
}
