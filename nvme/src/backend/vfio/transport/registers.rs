//! Registers that are mapped into this process.

use std::fs::File;
use std::io;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::descriptor::without_fork;

/// BAR 0, from the offset `start`.
pub(super) struct Registers {
    memory: MmapRaw,
    start: usize,
}

impl Registers {
    /// Maps `length` bytes of registers from `start`, which `file` has at `position`.
    pub(super) fn map(file: &File, position: u64, start: usize, length: usize) -> io::Result<Self> {
        // A child's copy of the mapping would keep the device open.
        without_fork(|| {
            let memory = MmapOptions::new().offset(position).len(length).map_raw(file)?;
            memory.advise(Advice::DontFork)?;
            Ok(Self { memory, start })
        })
    }

    /// Puts plain memory in the place of the registers, because the mapping keeps the device open.
    /// A write that comes late then does no harm.
    pub(super) fn disconnect(&self) {
        let (start, length) = (self.memory.as_mut_ptr().cast(), self.memory.len());
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the range is this value's own mapping, to which no reference exists. The kernel
        // replaces it in one step, and refuses a start that is not that of a page.
        unsafe { libc::mmap(start, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    }

    #[inline]
    fn find(&self, offset: usize) -> Option<*mut u32> {
        let offset = offset.checked_sub(self.start)?;
        let register = self.memory.as_mut_ptr().wrapping_add(offset).cast::<u32>();
        (offset.checked_add(4)? <= self.memory.len() && register.is_aligned()).then_some(register)
    }

    /// `None` if the register is not mapped.
    pub(super) fn read(&self, offset: usize) -> Option<u32> {
        // SAFETY: `find` gives only aligned pointers into the mapping, to which no reference
        // exists.
        self.find(offset).map(|register| u32::from_le(unsafe { register.read_volatile() }))
    }

    /// `None` if the register is not mapped.
    #[inline]
    pub(super) fn write(&self, offset: usize, value: u32) -> Option<()> {
        // SAFETY: as in `read`. Each register has one thread at a time that writes to it.
        self.find(offset).map(|register| unsafe { register.write_volatile(value.to_le()) })
    }
}
