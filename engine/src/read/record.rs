//! A record that was read.

use std::ops::Deref;
use std::time::SystemTime;

use barelog_nvme::Frozen;
use barelog_segments::{Offset, Timestamp};

/// A record. It dereferences to its bytes, which are those that the device delivered, uncopied.
///
/// It keeps the whole buffer that it was read into, usually up to 1 MiB. To keep a few small
/// records for long, or in a child of `fork`, copy them.
#[derive(Clone)]
pub struct Record {
    pub(super) offset: Offset,
    pub(super) timestamp: Timestamp,
    pub(super) bytes: Frozen,
}

impl Record {
    /// Its offset in its partition.
    pub fn offset(&self) -> u64 {
        self.offset.0
    }

    /// When it was appended, to the microsecond. Within a partition this never decreases.
    pub fn timestamp(&self) -> SystemTime {
        self.timestamp.into()
    }
}

impl Deref for Record {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Record {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl std::fmt::Debug for Record {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 64;
        let (start, more) =
            if self.len() > SHOWN { (&self[..SHOWN], "…") } else { (&self[..], "") };
        write!(
            formatter,
            "Record({}, {} bytes: \"{}{more}\")",
            self.offset.0,
            self.len(),
            start.escape_ascii()
        )
    }
}
