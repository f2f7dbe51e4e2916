//! What Identify says of a controller and of a namespace.

use std::time::Duration;

use super::register::Capabilities;
use super::{DATA_SIZE, Data};

/// The command set identifier of plain block storage.
pub(crate) const NVM_COMMAND_SET: u8 = 0;

/// An NVMe controller, as it describes itself. Its texts are printable ASCII.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControllerInfo {
    /// The PCI vendor id.
    pub vendor: u16,
    /// The model number.
    pub model: String,
    /// The serial number.
    pub serial: String,
    /// The firmware revision.
    pub firmware: String,
    /// The version of the specification that it follows: major, minor and tertiary.
    pub version: (u16, u8, u8),
    /// The longest transfer in bytes (MDTS), if there is a limit.
    pub max_transfer: Option<u64>,
    /// The memory page size in use, in bytes.
    pub page_size: usize,
    /// The most entries in a queue.
    pub queue_entries: u32,
    /// How many I/O queue pairs can be open at once. A degraded controller may grant none.
    pub queue_pairs: u16,
    /// Whether it has a volatile write cache, enabled or not.
    pub volatile_cache: bool,
    /// Whether it has Write Zeroes, and is not known to get it wrong.
    pub write_zeroes: bool,
    /// Whether it has Dataset Management, and so Deallocate.
    pub deallocate: bool,
    /// Whether shadow doorbells are in use.
    pub shadow_doorbells: bool,
    /// How long it says an orderly shutdown takes (RTD3E). Zero if it does not say.
    pub shutdown_time: Duration,
    pub(crate) highest_namespace: u32,
    pub(crate) abort_limit: usize,
    pub(crate) retry_delays: [Duration; 3],
    pub(crate) reports_namespace_changes: bool,
    pub(crate) reports_activations: bool,
    /// How long it may pause to activate firmware (MTFA). Zero if it does not say.
    pub(crate) activation_time: Duration,
    /// The host memory buffer that it prefers (HMPRE) and the least that it can use in one piece
    /// (HMMIN and HMMINDS), in bytes.
    pub(crate) preferred_host_memory: u64,
    pub(crate) least_host_memory: u64,
    /// WZSL in bytes, and DMRSL in blocks.
    pub(crate) max_write_zeroes: Option<u64>,
    pub(crate) max_deallocate_blocks: Option<u32>,
    /// An I/O boundary in bytes that the controller is known to have, and does not report.
    pub(crate) stripe_size: Option<u64>,
}

/// A limit given as a power of two of pages, where zero is no limit.
fn in_pages(exponent: u8, page_size: usize) -> Option<u64> {
    (1..32).contains(&exponent).then(|| (page_size as u64) << exponent)
}

impl ControllerInfo {
    pub(crate) fn parse(data: &Data, capabilities: Capabilities, version: u32) -> Self {
        let delay = |index: usize| Duration::from_millis(100) * data.u16(128 + 2 * index).into();
        Self {
            vendor: data.u16(0),
            serial: data.text(4, 20),
            model: data.text(24, 40),
            firmware: data.text(64, 8),
            version: ((version >> 16) as u16, (version >> 8) as u8, version as u8),
            max_transfer: in_pages(data.u8(77), capabilities.page_size()),
            page_size: capabilities.page_size(),
            queue_entries: capabilities.queue_entries(),
            queue_pairs: 0,
            volatile_cache: data.bit(525, 0),
            write_zeroes: data.bit(520, 3),
            deallocate: data.bit(520, 2),
            shadow_doorbells: data.bit(256, 8),
            shutdown_time: Duration::from_micros(data.u32(88).into()),
            highest_namespace: data.u32(516),
            abort_limit: usize::from(data.u8(258)) + 1,
            retry_delays: [0, 1, 2].map(delay),
            reports_namespace_changes: data.bit(92, 8),
            reports_activations: data.bit(92, 9),
            activation_time: Duration::from_millis(100) * data.u16(270).into(),
            preferred_host_memory: u64::from(data.u32(272)) * 4096,
            least_host_memory: u64::from(data.u32(276).max(data.u32(332))) * 4096,
            max_write_zeroes: None,
            max_deallocate_blocks: None,
            stripe_size: None,
        }
    }

    /// Adds what the NVM command set's own Identify Controller says.
    pub(crate) fn add_limits(&mut self, data: &Data) {
        self.max_write_zeroes = in_pages(data.u8(1), self.page_size);
        self.max_deallocate_blocks = Some(data.u32(4)).filter(|&blocks| blocks > 0);
    }
}

/// An active namespace, as it is formatted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamespaceInfo {
    /// Its id.
    pub id: u32,
    /// How many logical blocks it has.
    pub blocks: u64,
    /// The bytes of data in each; zero if the controller's answer makes no sense.
    pub block_size: u32,
    /// The bytes of metadata with each. The driver needs zero.
    pub metadata_size: u16,
    /// The preferred write granularity (NPWG) in blocks; 1 if it has none.
    pub write_granularity: u32,
    /// Whether it refuses writes.
    pub write_protected: bool,
    /// Its command set: 0 is NVM, which the driver needs; 1 is key-value, and 2 zoned.
    pub command_set: u8,
    /// The optimal I/O boundary (NOIOB) in blocks; zero if it has none.
    pub(crate) io_boundary: u16,
}

impl NamespaceInfo {
    /// `None` for an inactive namespace.
    pub(crate) fn parse(id: u32, data: &Data) -> Option<Self> {
        let (chosen, last_format) = (data.u8(26), data.u8(25));
        // The upper bits of the index count only where there are more than 16 formats.
        let upper = if last_format >= 16 { chosen >> 5 & 0b11 } else { 0 };
        let format = 128 + 4 * usize::from(upper << 4 | chosen & 0xf);
        // OPTPERF has two bits from NVMe 2.1 on, and either makes NPWG valid. The second was
        // reserved before, and so is zero.
        let has_granularity = data.bit(24, 4) || data.bit(24, 5);
        let namespace = Self {
            id,
            blocks: data.number(0, 8) as u64,
            block_size: 1_u32.checked_shl(data.u8(format + 2).into()).unwrap_or(0),
            metadata_size: data.u16(format),
            write_granularity: if has_granularity { u32::from(data.u16(64)) + 1 } else { 1 },
            write_protected: data.bit(99, 0),
            command_set: NVM_COMMAND_SET,
            io_boundary: data.u16(46),
        };
        (namespace.blocks > 0).then_some(namespace)
    }

    /// Whether every block of `earlier` is still there, in the same format.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        let format = |info: &Self| (info.block_size, info.metadata_size, info.command_set);
        format(self) == format(earlier) && self.blocks >= earlier.blocks
    }
}

/// The command set in a namespace's list of descriptors: each a type, a length, two reserved
/// bytes and a value.
pub(crate) fn command_set(data: &Data) -> u8 {
    const COMMAND_SET: u8 = 4;
    let mut at = 0;
    while at + 4 < DATA_SIZE && data.u8(at + 1) > 0 {
        if data.u8(at) == COMMAND_SET {
            return data.u8(at + 4);
        }
        at += 4 + usize::from(data.u8(at + 1));
    }
    NVM_COMMAND_SET
}

/// The ids in a list of namespaces.
pub(crate) fn namespace_list(data: &Data) -> Vec<u32> {
    (0..DATA_SIZE).step_by(4).map(|at| data.u32(at)).take_while(|&id| id != 0).collect()
}
