//! A record that was read.

use std::ops::Deref;
use std::time::SystemTime;

use barelog_segments::{Bytes, Offset, Timestamp};

/// A record. It dereferences to its bytes, which are those that the device delivered, uncopied,
/// unless they were compressed.
///
/// It keeps the whole buffer that it was read into, usually up to 1 MiB, so 1,000 small records
/// from different reads can hold hundreds of MiB. [`detach`](Self::detach) a record to keep it for
/// long, or to use it in a child of `fork`.
#[derive(Clone)]
pub struct Record {
    pub(super) offset: Offset,
    pub(super) timestamp: Timestamp,
    pub(super) bytes: Bytes,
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

    /// The same record with a copy of its own bytes, so that it keeps no buffer of the store. This
    /// takes one allocation, of the record's length.
    #[must_use]
    pub fn detach(self) -> Self {
        Self { bytes: self.bytes.detach(), ..self }
    }
}

impl Deref for Record {
    type Target = [u8];

    #[inline]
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
