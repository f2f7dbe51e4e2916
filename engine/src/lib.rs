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

// A filter, as in `cargo test NAME`, makes Cargo build this package's unit tests in spite of its
// manifest. Only `barelog-unit` has what they need.
#![cfg(any(not(test), feature = "unit"))]
#![forbid(unsafe_code)]

// Each module uses only those in its own paragraph and above. `docs/architecture.md` has the map.

// Names, values and formats.
mod change;
mod device;
mod encryption;
mod error;
mod event;
mod format;
mod handle;
mod ids;
mod info;
pub mod limits;
mod metadata;
mod metrics;
mod open_run;
mod options;
mod random;
mod token;

// The state that the activities share.
mod partition;
mod storage;

// The activities, and the submissions that a caller builds for the write path.
mod batch;
mod checkpoint;
mod compaction;
mod read;
mod reservation;
mod retention;
mod scrub;
mod write;

// Opening a device, and what needs no core.
mod backup;
mod beside;
mod identify;
mod open;
pub mod slices;
mod verify;

// The core, which polls the activities.
pub mod polled;

// What runs a core.
mod compact;
mod grow;
mod rekey;
mod restore;
mod salvage;
mod store;

#[cfg(test)]
mod tests;

/// The block layer. A store opens on any [`Queue`](nvme::Queue), such as that of a
/// [simulated disk](nvme::sim) that a test crashes.
pub use barelog_nvme as nvme;
pub use barelog_nvme::{
    Action, Address, BackendKind, Extent, IoError, IoMode, Locator, NvmeStatus, OpenError, Status,
};

pub use batch::Batch;
pub use compact::compact;
pub use device::Device;
pub use encryption::Key;
pub use error::{BackupError, Damage, Error, KeyError, Part, Resource, Result};
pub use grow::grow;
pub use identify::store_id;
pub use info::{BackupInfo, Info, PartitionInfo, Progress, Recovery, TornTail};
pub use metadata::{Compression, Retention};
pub use metrics::{Latency, Metrics, SpaceUse};
pub use options::{Deallocate, Options};
pub use read::Record;
pub use rekey::rekey;
pub use reservation::Reservation;
pub use restore::{restore, restore_chain};
pub use salvage::{Salvage, Structure, Unconfirmed, dump, salvage};
pub use scrub::Scrub;
#[cfg(feature = "stream")]
pub use store::RecordStream;
pub use store::{Durable, Install, Partition, Records, Store, Token, Writer};
pub use verify::{Verification, verify};
