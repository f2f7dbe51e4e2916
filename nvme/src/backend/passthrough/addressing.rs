//! How a command names its memory to the kernel.
//!
//! A command that must wait for a free request is sent by a worker thread of the kernel. On x86-64,
//! a kernel that has the x32 ABI takes some of those workers for 32-bit programs, and drops the
//! upper half of their commands' addresses. The drive would then read or overwrite other memory.
//!
//! So there a command names two I/O vectors, which lie below 4 GiB. The first is empty and the
//! second is the data. Read as 32-bit vectors, the first is a page at address 0. The kernel then
//! fails the command with `EFAULT` before it sends it, and the command can be submitted again.

use std::ffi::c_void;
use std::io;
use std::ptr::{self, NonNull};

use crate::memory::PAGE;

/// A command's address and length, as the kernel takes them.
#[derive(Clone, Copy)]
pub(super) enum Memory {
    None,
    Bytes(*mut u8, usize),
    Vectors(*mut libc::iovec, usize),
}

type Pair = [libc::iovec; 2];

#[cfg(target_arch = "x86_64")]
const LOW_MAPPING: Option<libc::c_int> = Some(libc::MAP_32BIT);
#[cfg(not(target_arch = "x86_64"))]
const LOW_MAPPING: Option<libc::c_int> = None;

/// By transfer id, a pair of I/O vectors, on the machines that need them.
pub(super) struct Addressing {
    pairs: Option<NonNull<Pair>>,
    depth: usize,
}

// SAFETY: the mapping belongs to this value alone, on whichever thread.
unsafe impl Send for Addressing {}

impl Addressing {
    pub(super) fn new(depth: usize) -> io::Result<Self> {
        let Some(low) = LOW_MAPPING else { return Ok(Self { pairs: None, depth }) };
        let (length, access) = (depth * size_of::<Pair>(), libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | low;
        // SAFETY: the kernel chooses the place, so the mapping replaces no other.
        match unsafe { libc::mmap(ptr::null_mut(), length, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { pairs: NonNull::new(start.cast()), depth }),
        }
    }

    /// The result is valid until this `id`, which must be below the depth, is used again.
    pub(super) fn name(&mut self, id: u16, data: *mut u8, length: usize) -> Memory {
        let Some(pairs) = self.pairs else { return Memory::Bytes(data, length) };
        let guard = ptr::without_provenance_mut::<c_void>(((PAGE as u64) << 32) as usize);
        // SAFETY: the mapping holds `depth` pairs, for which zeros are a value. The kernel reads
        // only those of the commands in flight, and no such command has this id.
        let pair = unsafe { &mut *pairs.as_ptr().add(usize::from(id) % self.depth) };
        *pair = [
            libc::iovec { iov_base: guard, iov_len: 0 },
            libc::iovec { iov_base: data.cast(), iov_len: length },
        ];
        Memory::Vectors(pair.as_mut_ptr(), pair.len())
    }

    /// Keeps the vectors for ever, for commands that the kernel may yet send.
    pub(super) fn leak(&mut self) {
        self.pairs = None;
    }
}

impl Drop for Addressing {
    fn drop(&mut self) {
        if let Some(pairs) = self.pairs {
            // SAFETY: this is the mapping that `new` made, and no command refers to it any more.
            unsafe { libc::munmap(pairs.as_ptr().cast(), self.depth * size_of::<Pair>()) };
        }
    }
}
