//! Registers a pool's memory with the ring, as far as the memlock limit allows.
//!
//! A transfer from registered memory saves pinning its pages each time. Other memory works too.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{io, ptr};

use io_uring::IoUring;
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::geteuid;
use slab::Slab;

use crate::descriptor::Private;
use crate::memory::{Mapping, Memory, REGION, Registration};

const SLOTS: usize = 1024;

pub(super) struct RegisteredMemory {
    table: Arc<Table>,
    owner: u64,
}

struct Table {
    /// Weak, so that a buffer that outlives its queue does not keep the ring.
    ring: Weak<Private<IoUring>>,
    /// The length of the mapping in each slot.
    slots: Mutex<Slab<usize>>,
    allowance: usize,
}

/// Empties a slot when its mapping goes.
struct Guard(Arc<Table>, usize);

impl RegisteredMemory {
    pub(super) fn new(ring: &Arc<Private<IoUring>>, owner: u64, notes: &mut Vec<String>) -> Self {
        let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft);
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let table = |allowance| {
            Arc::new(Table { ring: Arc::downgrade(ring), slots: Mutex::default(), allowance })
        };
        // The limit is shared by all the user's processes, whose own rings count against it.
        let mut memory =
            Self { table: table(if geteuid().is_root() { usize::MAX } else { limit / 2 }), owner };
        let registers = |memory: &Self| memory.map(REGION).is_ok_and(|m| m.registration.is_some());
        let cause = match ring.submitter().register_buffers_sparse(SLOTS as u32) {
            Err(error) => format!("the kernel refused to register buffers ({error})"),
            Ok(()) if limit / 2 < REGION && !registers(&memory) => {
                format!("only {} KiB of memory can be locked (ulimit -l)", limit / 1024)
            }
            Ok(()) => return memory,
        };
        notes.push(format!(
            "{cause}, so io_uring runs without registered buffers: it is as durable, and costs a \
             little more CPU"
        ));
        memory.table = table(0);
        memory
    }
}

impl Table {
    /// # Safety
    /// `memory` must be empty, or stay mapped until the slot is set again.
    unsafe fn set(&self, slot: usize, memory: libc::iovec) -> io::Result<()> {
        let ring = self.ring.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        // SAFETY: the caller's promise is the same.
        unsafe { ring.submitter().register_buffers_update(slot as u32, &[memory], None) }
    }
}

impl Memory for RegisteredMemory {
    fn map(&self, length: usize) -> io::Result<Mapping> {
        let mut mapping = Mapping::anonymous(length)?;
        let mut slots = self.table.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let locked: usize = slots.iter().map(|(_, length)| length).sum();
        if slots.len() < SLOTS && locked + length <= self.table.allowance {
            let memory = libc::iovec { iov_base: mapping.start().cast(), iov_len: length };
            // SAFETY: the guard empties the slot, and a mapping drops it before its memory.
            if unsafe { self.table.set(slots.vacant_key(), memory) }.is_ok() {
                let slot = slots.insert(length);
                let _guard = Box::new(Guard(Arc::clone(&self.table), slot));
                mapping.registration =
                    Some(Registration { owner: self.owner, handle: slot as u64, _guard });
            }
        }
        Ok(mapping)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let Self(table, slot) = self;
        let mut slots = table.slots.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the vector is empty. If the call fails, the ring is gone or only keeps pages
        // pinned: no transfer names the slot again before it is set anew.
        let _ = unsafe { table.set(*slot, libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 }) };
        slots.remove(*slot);
    }
}
