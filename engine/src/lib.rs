//! A durable log that a database links into its process.
//!
//! A store keeps many partitions on one device, and talks to that device itself: through io_uring
//! and `O_DIRECT`, or through a userspace NVMe driver. An append returns a [`Token`] at once,
//! which resolves when the record is durable.
//!
//! ```
//! use barelog::{Options, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("orders.barelog");
//! let store = Store::open_or_create(&path, Options::default())?; // or "vfio://0000:01:00.0"
//! let orders = store.partition("orders")?;
//! let mut writer = orders.writer();
//! let token = writer.append(b"one espresso")?;
//! assert_eq!(token.offset(), 0); // known before the write
//! token.wait()?; // or `.await`; now it is durable
//!
//! for record in orders.read(0..) {
//!     assert_eq!(&*record?, b"one espresso");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Store`] is thread-safe, and runs one thread of its own. A thread-per-core program drives a
//! [`polled::Core`] instead.

#![forbid(unsafe_code)]

mod backup;
mod batch;
mod checkpoint;
mod damage;
mod error;
mod format;
mod info;
pub mod limits;
mod metrics;
mod open;
mod options;
mod partition;
pub mod polled;
mod random;
mod read;
mod reservation;
mod retention;
mod salvage;
mod scrub;
mod storage;
mod store;
#[cfg(test)]
mod tests;
mod write;

/// The block layer. A store opens on any [`Queue`](nvme::Queue), such as that of a
/// [simulated disk](nvme::sim) that a test crashes.
pub use barelog_nvme as nvme;
pub use barelog_nvme::{
    Action, Address, BackendKind, Extent, IoError, IoMode, Locator, NvmeStatus, OpenError, Status,
};

pub use backup::{BackupError, BackupInfo, Progress, restore};
pub use batch::Batch;
pub use damage::{Damage, Part};
pub use error::{Error, Resource, Result};
pub use info::{Info, PartitionInfo, Recovery, TornTail};
pub use metrics::{Latency, Metrics, SpaceUse};
pub use open::{Device, grow};
pub use options::{Deallocate, Options};
pub use read::Record;
pub use reservation::Reservation;
pub use retention::Retention;
pub use salvage::{Salvage, Structure, Unconfirmed, dump, salvage};
pub use scrub::{Scrub, Verification, verify};
pub use store::{Install, Partition, Records, Store, Token, Writer};
