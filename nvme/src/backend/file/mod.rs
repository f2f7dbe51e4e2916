//! Files and block devices: opening, locking and probing, and the `uring` and `sync` back ends.

mod byte_locks;
mod calls;
mod create;
mod file_system;
mod in_memory;
mod inline;
mod links;
mod lock;
mod open;
mod pins;
mod probe;
mod queue;
mod sharing;
mod sync;
mod sysfs;
mod uring;

pub use create::NewFile;
pub(crate) use create::create;
pub(crate) use in_memory::in_memory;
pub(super) use lock::{LockedFile, access};
pub(super) use open::lock as open_locked;
pub(crate) use open::open;
