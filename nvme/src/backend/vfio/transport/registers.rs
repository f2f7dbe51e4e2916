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
