//! The two interrupts with which VFIO tells a driver that it must let go of a device.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::eventfd::{EfdFlags, EventFd};
use vfio_bindings::bindings::vfio::*;

use crate::descriptor::Private;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    /// The PCI Express link has had an error that could not be corrected.
    Error,
    /// The device is being unbound or removed, and that waits until it is closed.
    Request,
}

/// The eventfds of those interrupts that a device has.
pub(super) struct Interrupts(Vec<(Interrupt, Private<EventFd>)>);

impl Interrupts {
    /// `connect` gets a `vfio_irq_set` without its data, and the eventfd. It fails for an interrupt
    /// that the device lacks.
    pub(super) fn new(mut connect: impl FnMut([u32; 5], BorrowedFd) -> bool) -> io::Result<Self> {
        let mut connected = Vec::new();
        // An error comes first, because it rules an orderly shutdown out.
        for (interrupt, index) in [
            (Interrupt::Error, VFIO_PCI_ERR_IRQ_INDEX),
            (Interrupt::Request, VFIO_PCI_REQ_IRQ_INDEX),
        ] {
            let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
            let event = Private::open(|| EventFd::from_flags(flags))?;
            let action = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
            if connect([size_of::<vfio_irq_set>() as u32, action, index, 0, 1], event.as_fd()) {
                connected.push((interrupt, event));
            }
        }
        Ok(Self(connected))
    }

    /// One that was raised since the last call.
    pub(super) fn take(&self) -> Option<Interrupt> {
        self.0.iter().find(|(_, event)| event.read().is_ok()).map(|(interrupt, _)| *interrupt)
    }
}
