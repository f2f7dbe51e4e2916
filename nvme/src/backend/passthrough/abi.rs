//! The kernel's interface for NVMe commands (`linux/nvme_ioctl.h`), and what its results mean.

use std::fs::File;
use std::mem;
use std::os::fd::AsRawFd;

use io_uring::types::Fixed;
use io_uring::{opcode, squeue};
use nix::errno::Errno;

use super::addressing::Memory;
use crate::backend::ring::FILLER;
use crate::backend::spec::entry::{Subject, Submission};
use crate::backend::spec::{DATA_SIZE, Data};
use crate::{NvmeStatus, Status};

/// By status code type and status code, how the kernel ends a command that meets a reset:
/// Command Aborted due to SQ Deletion, Host Pathing Error, and Command Aborted By Host.
const ENDED_BY_RESET: [(u8, u8); 3] = [(0, 0x08), (3, 0x70), (3, 0x71)];

/// `struct nvme_uring_cmd`, which has the same layout as `struct nvme_passthru_cmd`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct KernelCommand {
    opcode: u8,
    flags: u8,
    reserved: u16,
    namespace: u32,
    dwords_2_and_3: [u32; 2],
    metadata: u64,
    data: u64,
    metadata_length: u32,
    data_length: u32,
    dwords_10_to_15: [u32; 6],
    /// Zero leaves the kernel its own timeout. When that passes, the kernel resets a controller
    /// that others use too, so it is not ours to shorten.
    timeout_ms: u32,
    result: u32,
}

const _: () = assert!(size_of::<KernelCommand>() == 72);

const URING_CMD_IO: u32 =
    nix::request_code_readwrite!(b'N', 0x80, size_of::<KernelCommand>()) as u32;
const URING_CMD_IO_VEC: u32 =
    nix::request_code_readwrite!(b'N', 0x81, size_of::<KernelCommand>()) as u32;
nix::ioctl_none!(ioctl_id, b'N', 0x40);
const IOCTL_ADMIN_CMD: libc::Ioctl =
    nix::request_code_readwrite!(b'N', 0x41, size_of::<KernelCommand>()) as _;

impl KernelCommand {
    /// The kernel makes the data pointers itself.
    fn new(submission: &Submission, memory: Memory) -> Self {
        let (data, length) = match memory {
            Memory::None => (0, 0),
            Memory::Bytes(data, length) => (data.expose_provenance(), length),
            Memory::Vectors(first, count) => (first.expose_provenance(), count),
        };
        let words = submission.words(0).map(u64::from_le);
        let dword = |index: usize| (words[index / 2] >> (index % 2 * 32)) as u32;
        Self {
            opcode: dword(0) as u8,
            namespace: dword(1),
            data: data as u64,
            data_length: length as u32,
            dwords_10_to_15: [10, 11, 12, 13, 14, 15].map(dword),
            ..Self::default()
        }
    }
}

/// The request that sends an I/O command to a ring's registered `file`.
pub(super) fn entry(file: Fixed, submission: &Submission, memory: Memory) -> squeue::Entry128 {
    let (command, mut bytes) = (KernelCommand::new(submission, memory), [0; 80]);
    // SAFETY: the struct is integers without padding, so each of its bytes is initialised.
    bytes[..72].copy_from_slice(&unsafe { mem::transmute::<KernelCommand, [u8; 72]>(command) });
    let request =
        if matches!(memory, Memory::Vectors(..)) { URING_CMD_IO_VEC } else { URING_CMD_IO };
    opcode::UringCmd80::new(file, request).cmd(bytes).build()
}

/// A request that does nothing, and has the command of `entry` in the same bytes.
///
/// If the kernel must put a command off, as when it is out of requests, Linux 6.12 later reads it
/// from its slot of the submission queue again. Another command in that slot would be sent in its
/// stead, and its result taken for this one's.
pub(super) fn filler(entry: &squeue::Entry128) -> squeue::Entry128 {
    // SAFETY: an entry is the kernel's struct of integers, without padding, which begins with the
    // opcode and the flags. Any bytes are a value of it.
    let filler = unsafe {
        let mut bytes = mem::transmute::<squeue::Entry128, [u8; 128]>(entry.clone());
        (bytes[0], bytes[1]) = (opcode::Nop::CODE, squeue::Flags::SKIP_SUCCESS.bits());
        mem::transmute::<[u8; 128], squeue::Entry128>(bytes)
    };
    filler.user_data(FILLER)
}

/// Decodes a command's result: the status field of its completion, or a negated `errno`.
pub(super) fn outcome(result: i32) -> Result<(), Status> {
    match result.wrapping_neg() {
        // Not a signal: the kernel cancelled the command when it disabled the controller.
        libc::EINTR => Err(Status::Reset),
        libc::ENODEV | libc::ENXIO => Err(Status::Removed),
        errno @ 1.. => Err(Status::Os(errno)),
        _ => match NvmeStatus::from_field(result as u16) {
            None => Ok(()),
            Some(status) if ENDED_BY_RESET.contains(&(status.code_type(), status.code())) => {
                Err(Status::Reset)
            }
            Some(status) => Err(Status::Nvme(status)),
        },
    }
}

/// The id of the namespace that `device` reaches.
pub(super) fn namespace_id(device: &File) -> Result<u32, Status> {
    // SAFETY: the request has no argument.
    let id = unsafe { ioctl_id(device.as_raw_fd()) };
    id.map(|id| id as u32).map_err(|errno| Status::Os(errno as i32))
}

pub(super) fn identify(device: &File, subject: Subject, namespace: u32) -> Result<Data, Status> {
    let mut data = Box::new([0; DATA_SIZE]);
    let submission = Submission::identify(subject, namespace);
    let mut command = KernelCommand::new(&submission, Memory::Bytes(data.as_mut_ptr(), DATA_SIZE));
    // SAFETY: Identify writes `DATA_SIZE` bytes, and the call returns only after it has ended.
    let result = unsafe { libc::ioctl(device.as_raw_fd(), IOCTL_ADMIN_CMD, &raw mut command) };
    outcome(if result < 0 { -Errno::last_raw() } else { result }).map(|()| Data(data))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_met_a_reset_is_told_from_one_that_the_drive_failed() {
        const DO_NOT_RETRY: i32 = 0x4000;
        for result in [-libc::EINTR, 0x370, 0x371, 0x008 | DO_NOT_RETRY] {
            assert_eq!(outcome(result), Err(Status::Reset), "{result:#x}");
        }
        assert_eq!(outcome(0), Ok(()));
        assert_eq!(outcome(-libc::ENODEV), Err(Status::Removed));
        assert_eq!(outcome(-libc::EIO), Err(Status::Os(libc::EIO)));
        let Err(Status::Nvme(status)) = outcome(0x281 | DO_NOT_RETRY) else { panic!() };
        assert_eq!((status.code_type(), status.code(), status.do_not_retry()), (2, 0x81, true));
    }
}
