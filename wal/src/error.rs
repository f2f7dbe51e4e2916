//! Why a recovery fails.

use std::io;

use barelog_nvme::{Address, IoError};

use crate::GroupSequence;

/// Why the ring cannot be replayed.
#[derive(Debug)]
pub enum ReplayError {
    /// A group that was proven is missing or damaged.
    Corrupt {
        /// Where it begins.
        address: Address,
        /// Which it is.
        sequence: GroupSequence,
    },
    /// A read failed, so what the ring holds there is not known; or a handover's write did.
    Io(IoError),
    /// There is no memory for the groups.
    Memory(io::Error),
}
