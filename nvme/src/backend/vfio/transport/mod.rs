//! The ways to reach a controller: its registers, and memory that it can see.

mod addresses;
mod capabilities;
mod group;
mod interrupts;
mod iommu;
mod kernel;
mod registers;
mod socket;
mod user;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

pub(super) use interrupts::Interrupt;
pub(super) use kernel::Kernel;
pub(super) use user::{User, find_socket};

use super::quirks::PciId;
use crate::memory::Mapping;

/// Mappings are whole multiples of this, which every page size of a CPU or controller that we
/// accept divides.
pub(super) const GRANULE: usize = 64 << 10;

/// Offsets in PCI configuration space, and the bits of its command register.
const CONFIG_ID: u64 = 0x00;
const CONFIG_COMMAND: u64 = 0x04;
const CONFIG_CLASS: u64 = 0x08;
const MEMORY_DECODE: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;
const NO_INTX: u16 = 1 << 10;

/// An owner that was just killed needs a moment to let go.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// What a transport knows of its controller.
#[derive(Clone, Copy, Debug)]
pub(super) struct Description {
    pub(super) id: PciId,
    /// The size of BAR 0.
    pub(super) register_bytes: usize,
    /// Whether the doorbells are ordinary shared memory, which a shadow would only slow down.
    pub(super) doorbells_are_memory: bool,
    /// Whether the kernel has refused to map BAR 0.
    pub(super) bar_is_unmappable: bool,
}

/// A controller that this process alone has, until the transport is released or dropped.
pub(super) trait Transport: Send + Sync {
    fn describe(&self) -> Description;

    /// Reads a register. Like the bus, it answers all ones if the device does not answer.
    fn read(&self, offset: usize) -> u32;

    /// Writes a register. Like the bus, it does not say whether anybody listened.
    fn write(&self, offset: usize, value: u32);

    /// Lets the controller reach memory. Until it is disabled it may have its last owner's queues,
    /// at addresses that another controller of its IOMMU group now uses.
    fn allow_dma(&self) -> io::Result<()>;

    /// `length` bytes of zeros, and the address at which the controller sees them. Both numbers
    /// are multiples of [`GRANULE`].
    fn map(&self, length: usize) -> io::Result<(Mapping, u64)>;

    /// Undoes one `map`.
    fn unmap(&self, address: u64, length: usize);

    /// Cuts the controller off from all memory, without its help. Says whether that is certain.
    fn revoke_dma(&self) -> bool;

    /// An interrupt that was raised since the last call.
    fn take_interrupt(&self) -> Option<Interrupt>;

    /// Closes the device, although queues still hold the transport. From then on it reads as all
    /// ones.
    fn release(&self);
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Repeats `attempt` for a short while, as long as it fails with `busy`.
fn with_grace<T>(busy: i32, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.raw_os_error() == Some(busy) && started.elapsed() < EXIT_GRACE => {
                thread::sleep(Duration::from_millis(2));
            }
            result => return result,
        }
    }
}
