//! Files and block devices: opening, locking and probing, and the `uring` and `sync` back ends.

mod calls;
mod create;
mod file_system;
mod inline;
mod links;
mod lock;
mod open;
mod probe;
mod queue;
mod sharing;
mod sync;
mod sysfs;
mod uring;

pub use create::NewFile;
pub(crate) use create::create;
pub(super) use lock::{LockedFile, access};
pub(super) use open::lock as open_locked;
pub(crate) use open::open;
