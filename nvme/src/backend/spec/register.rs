//! The controller's registers, in BAR 0.

use std::time::Duration;

pub(crate) const CAP: usize = 0x00;
pub(crate) const VS: usize = 0x08;
pub(crate) const CC: usize = 0x14;
pub(crate) const CSTS: usize = 0x1c;
pub(crate) const AQA: usize = 0x24;
pub(crate) const ASQ: usize = 0x28;
pub(crate) const ACQ: usize = 0x30;
pub(crate) const CRTO: usize = 0x68;
pub(crate) const DOORBELLS: usize = 0x1000;

/// What every register of a removed device reads as.
pub(crate) const ALL_ONES: u32 = u32::MAX;

pub(crate) const CC_ENABLE: u32 = 1;
pub(crate) const CC_ALL_COMMAND_SETS: u32 = 0b110 << 4;
pub(crate) const CC_PAGE_SHIFT: u32 = 7;
pub(crate) const CC_SHUTDOWN_MASK: u32 = 0b11 << 14;
pub(crate) const CC_SHUTDOWN_NORMAL: u32 = 0b01 << 14;
/// Submissions of 2^6 bytes, and completions of 2^4.
pub(crate) const CC_ENTRY_SIZES: u32 = 6 << 16 | 4 << 20;

pub(crate) const CSTS_READY: u32 = 1;
pub(crate) const CSTS_FATAL: u32 = 1 << 1;
pub(crate) const CSTS_SHUTDOWN_MASK: u32 = 0b11 << 2;
pub(crate) const CSTS_SHUTDOWN_COMPLETE: u32 = 0b10 << 2;
/// CSTS.PP. It is valid only while the controller is enabled and ready.
pub(crate) const CSTS_PAUSED: u32 = 1 << 5;

/// The unit of CAP.TO and CRTO.
pub(crate) const READY_UNIT: Duration = Duration::from_millis(500);

/// The CAP register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities(pub(crate) u64);

impl Capabilities {
    fn field(self, low: u32, bits: u32) -> u32 {
        (self.0 >> low & ((1 << bits) - 1)) as u32
    }

    /// MQES + 1, which may not fit 16 bits.
    pub(crate) fn queue_entries(self) -> u32 {
        self.field(0, 16) + 1
    }

    /// TO, in [`READY_UNIT`]s.
    pub(crate) fn ready_units(self) -> u32 {
        self.field(24, 8)
    }

    /// The bytes from one doorbell to the next.
    pub(crate) fn doorbell_stride(self) -> usize {
        4 << self.field(32, 4)
    }

    pub(crate) fn has_nvm_command_set(self) -> bool {
        self.field(37, 1) == 1
    }

    /// Whether each namespace says which command set it has.
    pub(crate) fn has_command_sets(self) -> bool {
        self.field(43, 1) == 1
    }

    /// MPSMIN, as CC.MPS takes it.
    pub(crate) fn page_code(self) -> u32 {
        self.field(48, 4)
    }

    /// The smallest memory page, which is the one we use and the unit of MDTS.
    pub(crate) fn page_size(self) -> usize {
        4096 << self.page_code()
    }

    /// Whether CRTO exists.
    pub(crate) fn has_ready_timeouts(self) -> bool {
        self.field(59, 1) == 1
    }
}
