//! A polled block layer in which every write has a completion of its own.
//!
//! [`open()`] gives a [`Queue`] on a file, a block device or an NVMe namespace. Submit a
//! [`Command`] with an aligned [`Buffer`] and get a [`Ticket`]; polling returns the ticket's
//! [`Completion`]. A completed write is not yet durable: a [`Barrier`] gathers writes, and yields
//! a [`Proof`] only when each of them is on the medium. Items that this documentation hides are for
//! barelog's own crates, and may change in any release.

//!
//! ```
//! use barelog_nvme::{Address, Command, Priority, sim};
//!
//! let mut queue = sim::Disk::new(sim::Config::default()).open()?;
//! let mut buffer = queue.pool(1 << 20).take(4096)?.expect("within the limit");
//! buffer.fill(7);
//!
//! let barrier = queue.barrier(Priority::Normal);
//! queue.submit(Command::write(Address(0), buffer).under(&barrier));
//! let proof = queue.wait_for_proof(barrier)?;
//! assert_eq!(proof.extents()[0].length, 4096);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod backend;
mod checksum;
mod clock;
mod descriptor;
mod device_name;
mod error;
mod geometry;
mod id;
mod interface;
mod locator;
mod memory;
mod neighbours;
mod nvme_status;
mod open;
mod options;
mod process;
mod queue;
mod scope;
#[doc(hidden)]
pub mod slice;
mod slice_error;
mod sync;
mod wakeup;

pub use address::{Address, Extent, Extents};
pub use backend::file::NewFile;
pub use backend::vfio::admin;
pub use backend::{null, sim};
pub use checksum::Salt;
pub use clock::Clock;
use clock::SystemClock;
#[doc(hidden)]
pub use descriptor::open_private;
pub use error::{Action, IoError, OpenError, Status};
pub use geometry::Geometry;
pub use interface::BackendKind;
pub use locator::Locator;
pub use memory::{Buffer, Frozen, Pool, Supply, prefetch};
#[doc(hidden)]
pub use neighbours::ReadPin;
pub use nvme_status::NvmeStatus;
#[doc(hidden)]
pub use open::open_in_memory;
pub use open::{create_file, open};
pub use options::{DeviceOptions, IoMode};
#[doc(hidden)]
pub use process::Process;
#[doc(hidden)]
pub use queue::Cipher;
pub use queue::{
    Barrier, BlockingCall, Command, Completion, Counters, Priority, Proof, Queue, Ticket, Turn,
    Verdict,
};
#[doc(hidden)]
pub use scope::Scope;
pub use slice_error::SliceError;
pub use wakeup::Wakeup;
