//! Makes a store, or brings one into memory.

mod create;
mod device;
mod grow;
mod load;
mod recover;
mod verify;

pub(crate) use self::create::{Copies, create, lay_out, open_or_create, plan};
pub use self::device::Device;
pub use self::grow::grow;
pub(crate) use self::load::{Contents, intact_copy, superblocks, survey};
pub(crate) use self::recover::{open, open_from};
pub(crate) use self::verify::{Finding, check_next};
pub use self::verify::{Verification, verify};
