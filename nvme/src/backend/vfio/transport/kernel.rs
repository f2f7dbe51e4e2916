//! A PCI function, through the kernel's VFIO.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use vfio_bindings::bindings::vfio::*;

use super::group::Group;
use super::interrupts::{Interrupt, Interrupts};
use super::iommu::request;
use super::registers::Registers;
use super::{BUS_MASTER, CONFIG_COMMAND, Description, MEMORY_DECODE, NO_INTX, Transport, lock};
use crate::OpenError;
use crate::backend::spec::register::ALL_ONES;
use crate::backend::vfio::pci::PciFunction;
use crate::descriptor::Private;
use crate::memory::Mapping;

nix::ioctl_readwrite_bad!(get_region, request(8), vfio_region_info);
nix::ioctl_write_ptr_bad!(set_interrupts, request(10), [u32; 6]);

pub(crate) struct Kernel {
    /// `None` if BAR 0 cannot be mapped, so that each access is a system call. The kernel refuses
    /// a BAR that is smaller than a page and does not begin one, as with pages of 64 KiB.
    registers: Option<Registers>,
    /// `None` once it is released.
    function: RwLock<Option<Function>>,
    description: Description,
}

/// The fields are in the order in which they must close. The kernel resets the function when the
/// device is opened and when it is closed, also by a kill.
struct Function {
    device: Private<File>,
    group: Arc<Group>,
    interrupts: Interrupts,
    /// Where `device` has the configuration space, and BAR 0.
    config: u64,
    bar: u64,
    /// Its own part of the group's mappings, as lengths by address. `None` once they are revoked.
    mappings: Mutex<Option<BTreeMap<u64, usize>>>,
}

impl Kernel {
    pub(crate) fn open(address: &str) -> Result<Self, OpenError> {
        let found = PciFunction::find(address)?;
        let failed = |action: &str, error| OpenError::system(format!("{action} {address}"), error);
        let group = Group::of(&found)?;
        let device = group.open_device(address).map_err(|error| failed("take", error))?;
        let region = |index| region(&device, index).map_err(|error| failed("examine", error));
        let config = region(VFIO_PCI_CONFIG_REGION_INDEX)?.offset;
        let bar = region(VFIO_PCI_BAR0_REGION_INDEX)?;
        let registers = Registers::map(&device, bar.offset, 0, bar.size as usize).ok();
        let interrupts = Interrupts::new(|[size, flags, index, start, count], event| {
            let set = [size + 4, flags, index, start, count, event.as_raw_fd() as u32];
            // SAFETY: the kernel reads no more than the size at the start of `set`, which is its own.
            unsafe { set_interrupts(device.as_raw_fd(), &set) }.is_ok()
        })
        .map_err(|error| failed("watch the interrupts of", error))?;
        let description = Description {
            id: (found.vendor, found.device),
            register_bytes: bar.size as usize,
            doorbells_are_memory: false,
            bar_is_unmappable: registers.is_none(),
        };
        let mappings = Mutex::new(Some(BTreeMap::new()));
        let function = Function { device, group, interrupts, config, bar: bar.offset, mappings };
        function.set_bus_master(false).map_err(|error| failed("enable", error))?;
        Ok(Self { registers, function: RwLock::new(Some(function)), description })
    }

    /// `None` once the function is released.
    fn with<T>(&self, work: impl FnOnce(&Function) -> T) -> Option<T> {
        self.function.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(work)
    }
}

impl Function {
    fn command(&self) -> io::Result<u16> {
        let mut bytes = [0; 2];
        self.device.read_exact_at(&mut bytes, self.config + CONFIG_COMMAND)?;
        Ok(u16::from_le_bytes(bytes))
    }

    /// Memory decoding stays on: without it, touching a register raises `SIGBUS`.
    fn set_bus_master(&self, on: bool) -> io::Result<()> {
        let others = self.command()? & !BUS_MASTER | MEMORY_DECODE | NO_INTX;
        let command = others | if on { BUS_MASTER } else { 0 };
        self.device.write_all_at(&command.to_le_bytes(), self.config + CONFIG_COMMAND)
    }

    fn read(&self, offset: usize) -> Option<u32> {
        let mut bytes = [0; 4];
        self.device.read_exact_at(&mut bytes, self.bar + offset as u64).ok()?;
        Some(u32::from_le_bytes(bytes))
    }

    /// `None` once its memory is revoked.
    fn map(&self, length: usize) -> Option<io::Result<(Mapping, u64)>> {
        let mut mappings = lock(&self.mappings);
        let mappings = mappings.as_mut()?;
        Some(
            self.group
                .iommu
                .map(length)
                .inspect(|(_, address)| _ = mappings.insert(*address, length)),
        )
    }

    fn unmap(&self, address: u64, length: usize) {
        if let Some(mappings) = lock(&self.mappings).as_mut()
            && self.group.iommu.unmap(address, length)
        {
            mappings.remove(&address);
            self.group.iommu.reuse(address, length);
        }
    }

    fn revoke_dma(&self) -> bool {
        // A device that is gone or deaf ignores this; the IOMMU is what makes it certain.
        let _ = self.set_bus_master(false);
        // Such a device would reach another controller of its group at the addresses that it had.
        let obeyed = self.command().is_ok_and(|command| command & BUS_MASTER == 0);
        let mut certain = true;
        for (address, length) in lock(&self.mappings).take().unwrap_or_default() {
            let unmapped = self.group.iommu.unmap(address, length);
            if unmapped && obeyed {
                self.group.iommu.reuse(address, length);
            }
            certain &= unmapped;
        }
        certain
    }
}

impl Drop for Function {
    /// The group's address space may outlive this function.
    fn drop(&mut self) {
        if self.device.is_open() {
            self.revoke_dma();
        }
    }
}

impl Transport for Kernel {
    fn describe(&self) -> Description {
        self.description
    }

    fn read(&self, offset: usize) -> u32 {
        let value = self.with(|function| match &self.registers {
            Some(registers) => registers.read(offset),
            None => function.read(offset),
        });
        value.flatten().unwrap_or(ALL_ONES)
    }

    fn write(&self, offset: usize, value: u32) {
        match &self.registers {
            Some(registers) => _ = registers.write(offset, value),
            // A lost write shows as a controller that does not react.
            None => drop(self.with(|Function { device, bar, .. }| {
                device.write_all_at(&value.to_le_bytes(), bar + offset as u64)
            })),
        }
    }

    fn allow_dma(&self) -> io::Result<()> {
        self.with(|function| function.set_bus_master(true)).unwrap_or(Ok(()))
    }

    fn map(&self, length: usize) -> io::Result<(Mapping, u64)> {
        // A dead controller's queues fail each command, and need memory to make one.
        let plain = || Ok((Mapping::anonymous(length)?, 0));
        self.with(|function| function.map(length)).flatten().unwrap_or_else(plain)
    }

    fn unmap(&self, address: u64, length: usize) {
        self.with(|function| function.unmap(address, length));
    }

    fn revoke_dma(&self) -> bool {
        self.with(Function::revoke_dma).unwrap_or(true)
    }

    fn take_interrupt(&self) -> Option<Interrupt> {
        self.with(|function| function.interrupts.take()).flatten()
    }

    fn release(&self) {
        let function = self.function.write().unwrap_or_else(PoisonError::into_inner).take();
        if let (Some(_), Some(registers)) = (&function, &self.registers) {
            registers.disconnect();
        }
    }
}

fn region(device: &File, index: u32) -> io::Result<vfio_region_info> {
    let argsz = size_of::<vfio_region_info>() as u32;
    let mut info = vfio_region_info { argsz, index, ..Default::default() };
    // SAFETY: the kernel writes no more than `argsz` bytes.
    unsafe { get_region(device.as_raw_fd(), &mut info) }?;
    Ok(info)
}
