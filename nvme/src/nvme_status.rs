//! The status field of an NVMe completion.

use std::fmt;

const CAPACITY_EXCEEDED: u16 = 0x081;
const COMMAND_INTERRUPTED: u16 = 0x021;
const NAMESPACE_NOT_READY: u16 = 0x082;
const FORMAT_IN_PROGRESS: u16 = 0x084;

/// By status code type and status code, what the commands that we send can answer.
const NAMES: &[(u16, &str)] = &[
    (0x001, "invalid command opcode"),
    (0x002, "invalid field in command"),
    (0x003, "command id conflict"),
    (0x004, "data transfer error"),
    (0x005, "aborted due to power loss notification"),
    (0x006, "internal error"),
    (0x007, "command abort requested"),
    (0x008, "aborted due to queue deletion"),
    (0x00b, "invalid namespace or format"),
    (0x00c, "command sequence error"),
    (0x013, "PRP offset invalid"),
    (0x014, "atomic write unit exceeded"),
    (0x015, "operation denied"),
    (0x01c, "sanitize failed"),
    (0x01d, "sanitize in progress"),
    (0x020, "namespace is write protected"),
    (COMMAND_INTERRUPTED, "command interrupted"),
    (0x022, "transient transport error"),
    (0x024, "admin command media not ready"),
    (0x080, "LBA out of range"),
    (CAPACITY_EXCEEDED, "capacity exceeded"),
    (NAMESPACE_NOT_READY, "namespace not ready"),
    (0x083, "reservation conflict"),
    (FORMAT_IN_PROGRESS, "format in progress"),
    (0x100, "completion queue invalid"),
    (0x101, "invalid queue identifier"),
    (0x102, "invalid queue size"),
    (0x103, "abort command limit exceeded"),
    (0x105, "asynchronous event request limit exceeded"),
    (0x108, "invalid interrupt vector"),
    (0x109, "invalid log page"),
    (0x10c, "invalid queue deletion"),
    (0x180, "conflicting attributes"),
    (0x182, "attempted write to read only range"),
    (0x183, "command size limit exceeded"),
    (0x280, "write fault"),
    (0x281, "unrecovered read error"),
    (0x282, "end-to-end guard check error"),
    (0x283, "end-to-end application tag check error"),
    (0x284, "end-to-end reference tag check error"),
    (0x286, "access denied"),
    (0x287, "deallocated or unwritten logical block"),
    (0x300, "internal path error"),
    (0x301, "asymmetric access persistent loss"),
    (0x302, "asymmetric access inaccessible"),
    (0x303, "asymmetric access transition"),
];

/// Why an NVMe controller failed a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NvmeStatus(u16);

impl NvmeStatus {
    /// From the 15 bits above the phase. Success gives `None`.
    pub(crate) fn from_field(field: u16) -> Option<Self> {
        Some(Self(field)).filter(|status| status.full_code() != 0)
    }

    fn full_code(self) -> u16 {
        self.0 & 0x7ff
    }

    /// The status code type (SCT): 0 generic, 1 command specific, 2 media, 3 path, 7 vendor.
    pub fn code_type(self) -> u8 {
        (self.full_code() >> 8) as u8
    }

    /// The status code (SC) within its type.
    pub fn code(self) -> u8 {
        self.0 as u8
    }

    /// Whether the controller expects the same command to fail again (DNR).
    pub fn do_not_retry(self) -> bool {
        self.0 >> 14 & 1 == 1
    }

    /// Which of the controller's three retry delays applies, if any (CRD).
    pub(crate) fn retry_delay(self) -> Option<usize> {
        usize::from(self.0 >> 11 & 0b11).checked_sub(1)
    }

    /// Whether the controller only says "not now", and so cannot have lost its cache.
    pub(crate) fn is_postponement(self) -> bool {
        matches!(self.full_code(), COMMAND_INTERRUPTED | NAMESPACE_NOT_READY | FORMAT_IN_PROGRESS)
    }

    pub(crate) fn is_out_of_space(self) -> bool {
        self.full_code() == CAPACITY_EXCEEDED
    }
}

impl fmt::Display for NvmeStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = NAMES.iter().find(|(code, _)| *code == self.full_code());
        let name = known.map_or("an uncommon error", |(_, name)| name);
        write!(
            formatter,
            "{name} (NVMe status type {}, code {:#04x})",
            self.code_type(),
            self.code()
        )
    }
}

impl fmt::Debug for NvmeStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
