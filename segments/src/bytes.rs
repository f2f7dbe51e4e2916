//! Records in memory, wherever they came from.

use std::ops::{Deref, Range};
use std::sync::Arc;

use barelog_nvme::Frozen;

/// Shared bytes that do not change. Cloning and slicing neither copy nor allocate.
#[derive(Clone, Debug)]
pub enum Bytes {
    /// A part of a buffer that the device reads or writes.
    Pooled(Frozen),
    /// A part of what was decompressed, or copied.
    Heap(Arc<[u8]>, Range<usize>),
}

impl Bytes {
    /// A view of part of these bytes.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Pooled(bytes) => Self::Pooled(bytes.slice(range)),
            Self::Heap(bytes, view) => {
                assert!(range.start <= range.end && range.end <= view.len(), "slice out of bounds");
                Self::Heap(Arc::clone(bytes), view.start + range.start..view.start + range.end)
            }
        }
    }

    /// The same bytes, in memory that holds nothing else.
    pub fn detach(self) -> Self {
        match &self {
            Self::Heap(bytes, view) if view.len() == bytes.len() => self,
            _ => Arc::<[u8]>::from(&*self).into(),
        }
    }
}

impl From<Frozen> for Bytes {
    #[inline]
    fn from(bytes: Frozen) -> Self {
        Self::Pooled(bytes)
    }
}

impl From<Arc<[u8]>> for Bytes {
    fn from(bytes: Arc<[u8]>) -> Self {
        let all = 0..bytes.len();
        Self::Heap(bytes, all)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Pooled(bytes) => bytes,
            Self::Heap(bytes, view) => &bytes[view.clone()],
        }
    }
}
