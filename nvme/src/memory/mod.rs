//! Memory that a device can reach: mappings, carved into regions of pages, lent out as buffers.

mod buffer;
mod mapping;
mod pool;
mod prefetch;
mod region;

pub use buffer::{Buffer, Frozen};
pub(crate) use mapping::{Mapping, Memory, PlainMemory, Registration};
pub use pool::{Pool, Supply};
pub use prefetch::prefetch;

/// The unit and alignment of buffers. It is not the CPU's page size, only a divisor of it.
pub(crate) const PAGE: usize = 4096;
/// The size of a pool's regions, unless its limit is small or a buffer is larger.
pub(crate) const REGION: usize = 4 << 20;
