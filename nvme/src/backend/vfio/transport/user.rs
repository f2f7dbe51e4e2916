//! A controller that another process serves over vfio-user.
//!
//! Registers go by message, except for doorbells that the server lets us map. Memory is shared
//! as a few large, sparse files, because servers take only some dozens of regions.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memmap2::{Advice, MmapOptions};
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use vfio_bindings::bindings::vfio::*;

use super::addresses::{Addresses, HUGE_PAGE, PREFERRED_START};
use super::capabilities::Fields;
use super::interrupts::{Interrupt, Interrupts};
use super::registers::Registers;
use super::socket::{MAX_FILES, MAX_REPLY, Reply, Request, Socket};
use super::{
    BUS_MASTER, CONFIG_CLASS, CONFIG_COMMAND, CONFIG_ID, Description, MEMORY_DECODE, NO_INTX,
    Transport, lock, with_grace,
};
use crate::OpenError;
use crate::backend::spec::register::{ALL_ONES, DOORBELLS};
use crate::backend::vfio::pci::NVME_CLASS;
use crate::descriptor::Private;
use crate::memory::Mapping;

const BAR: u32 = VFIO_PCI_BAR0_REGION_INDEX;
const CONFIG: u32 = VFIO_PCI_CONFIG_REGION_INDEX;
/// The size of the first shared file. Each later one is as large as all before it.
const FIRST_WINDOW: u64 = 64 << 20;

pub(crate) struct User {
    socket: Mutex<Socket>,
    doorbells: Option<Registers>,
    memory: Mutex<Windows>,
    interrupts: Interrupts,
    description: Description,
    _lock: Private<UnixDatagram>,
}

/// The shared files, with the addresses at which the server sees each.
#[derive(Default)]
struct Windows {
    files: Vec<(Range<u64>, Private<File>)>,
    free: Addresses,
    revoked: bool,
}

/// The socket that `path` means. SPDK names a listener by the folder that holds its socket.
pub(crate) fn find_socket(path: &Path) -> Result<PathBuf, OpenError> {
    let path = if path.is_dir() { path.join("cntrl") } else { path.into() };
    match path.metadata().and_then(|found| Ok((found.file_type(), path.canonicalize()?))) {
        Ok((kind, socket)) if kind.is_socket() => Ok(socket),
        Ok(_) => Err(OpenError::unsupported(
            format!("{path:?} is not a socket"),
            "name the socket of a vfio-user server, or drop vfio-user:// for a file",
        )),
        // `NotFound` would invite a caller to create it.
        Err(error) if error.kind() == ErrorKind::NotFound => Err(OpenError::unsupported(
            format!("the socket {path:?} does not exist"),
            "start its server, or check the path",
        )),
        Err(error) => Err(OpenError::system(format!("examine {path:?}"), error)),
    }
}

/// A server leaves a second client waiting without a word. So that ours are told at once, each
/// holds an abstract socket name, which the kernel frees when its holder dies.
fn claim(socket: &Path) -> io::Result<Private<UnixDatagram>> {
    let found = socket.metadata()?;
    let name = format!("barelog-nvme/{}/{}", found.dev(), found.ino());
    let name = SocketAddr::from_abstract_name(name)?;
    with_grace(libc::EADDRINUSE, || Private::open(|| UnixDatagram::bind_addr(&name)))
}

impl User {
    pub(crate) fn open(path: &Path, timeout: Duration) -> Result<Self, OpenError> {
        Self::connect(path, timeout).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                OpenError::Locked(format!("vfio-user://{}", path.display()).into())
            }
            ErrorKind::WouldBlock => OpenError::unsupported(
                format!("the server at {path:?} does not answer"),
                "see that it runs, and that no other client has the controller",
            ),
            ErrorKind::ConnectionRefused => {
                OpenError::unsupported(format!("nobody listens at {path:?}"), "start its server")
            }
            _ => OpenError::system(format!("use the vfio-user server at {path:?}"), error),
        })
    }

    fn connect(path: &Path, timeout: Duration) -> io::Result<Self> {
        let _lock = claim(path)?;
        let mut socket = Socket::connect(path, timeout)?;
        let limits = format!("{{\"capabilities\":{{\"max_msg_fds\":{MAX_FILES}}}}}\0");
        let version = [&0_u16.to_ne_bytes()[..], &1_u16.to_ne_bytes(), limits.as_bytes()];
        if Fields(&socket.call(Request::Version, &version, None)?.body).u16(0) != Some(0) {
            return Err(io::Error::other("it speaks a later version of the protocol"));
        }
        if read(&mut socket, CONFIG, CONFIG_CLASS)? >> 8 != NVME_CLASS {
            return Err(io::Error::other("its device is not an NVMe controller"));
        }
        let id = read(&mut socket, CONFIG, CONFIG_ID)?;
        let question = [MAX_REPLY as u32, 0, BAR, 0, 0, 0, 0, 0].map(u32::to_ne_bytes);
        let bar = socket.call(Request::RegionInfo, &[question.as_flattened()], None)?;
        let size = Fields(&bar.body).u64(offset_of!(vfio_region_info, size)).unwrap_or(0);
        let doorbells = map_doorbells(&bar, size);
        let interrupts = Interrupts::new(|set, event| {
            let set = set.map(u32::to_ne_bytes);
            socket.call(Request::SetInterrupts, &[set.as_flattened()], Some(event)).is_ok()
        })?;
        let command = MEMORY_DECODE | BUS_MASTER | NO_INTX;
        write(&mut socket, CONFIG, CONFIG_COMMAND, &command.to_le_bytes())?;
        let description = Description {
            id: (id as u16, (id >> 16) as u16),
            register_bytes: size as usize,
            doorbells_are_memory: doorbells.is_some(),
            bar_is_unmappable: false,
        };
        Ok(Self {
            socket: Mutex::new(socket),
            doorbells,
            memory: Mutex::default(),
            interrupts,
            description,
            _lock,
        })
    }

    /// Shares one more file, of at least `length` bytes.
    fn add_window(&self, windows: &mut Windows, length: u64) -> io::Result<()> {
        // A gap keeps the windows' addresses from merging, so no mapping spans two.
        let start = windows.files.last().map_or(PREFERRED_START, |(last, _)| last.end + HUGE_PAGE);
        let size =
            length.max(FIRST_WINDOW).max(start - PREFERRED_START).next_multiple_of(HUGE_PAGE);
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = Private::open(|| memfd_create(c"barelog-dma", flags).map(File::from))?;
        file.set_len(size)?;
        // If the server could shorten the file, touching a buffer would raise `SIGBUS`.
        fcntl(&*file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        if !windows.revoked {
            let head = [32, VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE].map(u32::to_ne_bytes);
            let place = [0, start, size].map(u64::to_ne_bytes);
            let parts = [head.as_flattened(), place.as_flattened()];
            lock(&self.socket).call(Request::MapDma, &parts, Some(file.as_fd()))?;
        }
        windows.files.push((start..start + size, file));
        windows.free.give(start, size);
        Ok(())
    }
}

impl Windows {
    /// The file that holds `address`, and where.
    fn find(&self, address: u64) -> Option<(&File, u64)> {
        let (range, file) = self.files.iter().find(|(range, _)| range.contains(&address))?;
        Some((file, address - range.start))
    }
}

impl Transport for User {
    fn describe(&self) -> Description {
        self.description
    }

    fn read(&self, offset: usize) -> u32 {
        read(&mut lock(&self.socket), BAR, offset as u64).unwrap_or(ALL_ONES)
    }

    fn write(&self, offset: usize, value: u32) {
        if self.doorbells.as_ref().and_then(|mapped| mapped.write(offset, value)).is_none() {
            // A lost write shows as a controller that does not react.
            let _ = write(&mut lock(&self.socket), BAR, offset as u64, &value.to_le_bytes());
        }
    }

    /// A server has an address space for each controller, so the connection has allowed it.
    fn allow_dma(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self, length: usize) -> io::Result<(Mapping, u64)> {
        let mut windows = lock(&self.memory);
        if windows.revoked {
            // A server that hung may wake, and write to any address that it was ever given.
            return Ok((Mapping::anonymous(length)?, 0));
        }
        let address = loop {
            match windows.free.take(length as u64) {
                Some(address) => break address,
                None => self.add_window(&mut windows, length as u64)?,
            }
        };
        let (file, offset) = windows.find(address).ok_or(ErrorKind::OutOfMemory)?;
        let bytes = MmapOptions::new().offset(offset).len(length).populate().map_raw(file);
        let bytes =
            bytes.and_then(|bytes| bytes.advise(Advice::DontFork).map(|()| Arc::new(bytes)));
        let bytes = bytes.inspect_err(|_| windows.free.give(address, length as u64))?;
        Ok((Mapping { registration: None, bytes, skip: 0, length }, address))
    }

    fn unmap(&self, address: u64, length: usize) {
        let mut windows = lock(&self.memory);
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        if let Some((file, offset)) = windows.find(address)
            && fallocate(file, punch, offset as libc::off_t, length as libc::off_t).is_ok()
        {
            windows.free.give(address, length as u64);
        }
    }

    /// A server that hangs still has our memory, so this is not always certain.
    fn revoke_dma(&self) -> bool {
        let mut windows = lock(&self.memory);
        let mut socket = lock(&self.socket);
        windows.revoked = true;
        let _ =
            write(&mut socket, CONFIG, CONFIG_COMMAND, &(MEMORY_DECODE | NO_INTX).to_le_bytes());
        let unmapped = windows.files.iter().all(|(range, _)| {
            let head = [24, 0].map(u32::to_ne_bytes);
            let place = [range.start, range.end - range.start].map(u64::to_ne_bytes);
            socket
                .call(Request::UnmapDma, &[head.as_flattened(), place.as_flattened()], None)
                .is_ok()
        });
        unmapped || socket.is_closed()
    }

    fn take_interrupt(&self) -> Option<Interrupt> {
        self.interrupts.take()
    }

    fn release(&self) {
        lock(&self.socket).shut_down();
    }
}

fn read(socket: &mut Socket, region: u32, offset: u64) -> io::Result<u32> {
    let parts = [&offset.to_ne_bytes()[..], &region.to_ne_bytes(), &4_u32.to_ne_bytes()];
    let reply = socket.call(Request::ReadRegion, &parts, None)?;
    Ok(u32::from_le(Fields(&reply.body).u32(16).ok_or(ErrorKind::InvalidData)?))
}

fn write(socket: &mut Socket, region: u32, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let count = (bytes.len() as u32).to_ne_bytes();
    let parts = [&offset.to_ne_bytes()[..], &region.to_ne_bytes(), &count, bytes];
    socket.call(Request::WriteRegion, &parts, None).map(drop)
}

/// Maps the area of BAR 0 that begins with the doorbells, if the server offers it.
fn map_doorbells(bar: &Reply, size: u64) -> Option<Registers> {
    let (info, file, start) = (Fields(&bar.body), bar.files.first()?, DOORBELLS as u64);
    let chain = info.u32(offset_of!(vfio_region_info, cap_offset))? as usize;
    let areas = info.pairs(chain, VFIO_REGION_INFO_CAP_SPARSE_MMAP).unwrap_or(vec![(0, size)]);
    let mut areas = areas.into_iter().map(|(offset, length)| offset..offset.saturating_add(length));
    let length = areas.find(|area| area.contains(&start))?.end - start;
    let position = info.u64(offset_of!(vfio_region_info, offset))?.checked_add(start)?;
    // Touching a mapping past the end of its file raises `SIGBUS`.
    let backed = position.checked_add(length)? <= file.metadata().ok()?.len();
    Registers::map(file, position, DOORBELLS, backed.then_some(length as usize)?).ok()
}
