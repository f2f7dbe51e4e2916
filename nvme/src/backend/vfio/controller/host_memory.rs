//! The host memory buffer, in which a drive without memory of its own caches its tables.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::spec::entry::Submission;
use crate::backend::spec::identify::ControllerInfo;
use crate::backend::vfio::dma::{Dma, Shared};

/// The most that a controller gets. It is Linux's default too.
const LARGEST: u64 = 128 << 20;

/// Memory that is the controller's until the buffer is disabled, or the controller is.
pub(super) struct HostMemory {
    _buffer: Shared,
    /// One descriptor: the IOMMU makes the buffer contiguous.
    list: Shared,
    pages: u32,
    /// Whether the controller has had it before, and so may rely on its contents.
    pub(super) was_lent: bool,
}

impl HostMemory {
    /// As much as the controller prefers, or else as little as it can use.
    pub(super) fn new(dma: &Dma, info: &ControllerInfo) -> io::Result<Self> {
        let least = info.least_host_memory;
        if least > LARGEST {
            let text = format!("it needs {} MiB, and gets at most {}", least >> 20, LARGEST >> 20);
            return Err(io::Error::other(text));
        }
        let preferred = info.preferred_host_memory.clamp(least, LARGEST);
        Self::with_size(dma, info, preferred).or_else(|error| match least {
            0 => Err(error),
            _ => Self::with_size(dma, info, least),
        })
    }

    fn with_size(dma: &Dma, info: &ControllerInfo, bytes: u64) -> io::Result<Self> {
        let pages = (bytes as usize).div_ceil(info.page_size);
        let (list, buffer) = (dma.shared(16)?, dma.shared(pages * info.page_size)?);
        list.words()[0].store(buffer.address.to_le(), Relaxed);
        list.words()[1].store((pages as u64).to_le(), Relaxed);
        Ok(Self { _buffer: buffer, list, pages: pages as u32, was_lent: false })
    }

    /// The command that lends it.
    pub(super) fn enable(&self) -> Submission {
        Submission::enable_host_memory(self.list.address, self.pages, self.was_lent)
    }
}
