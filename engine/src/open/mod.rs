//! Makes a store, or brings one into memory.

mod create;
mod device;
mod grow;
mod load;
mod recover;
mod replay;

pub(crate) use self::create::{Copies, create, lay_out, open_or_create, plan};
pub use self::device::Device;
pub use self::grow::grow;
pub(crate) use self::load::{Contents, intact_copy, read_both, superblocks, survey};
pub(crate) use self::recover::{open, open_from};
