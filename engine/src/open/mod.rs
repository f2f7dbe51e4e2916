//! Makes a store, or brings one into memory.

mod create;
mod device;
mod load;
mod recover;
mod verify;

pub(crate) use self::create::{create, open_or_create};
pub use self::device::Device;
pub(crate) use self::recover::open;
pub use self::verify::{Verification, verify};
