//! Slices: named ranges of a device, each of which opens as a device of its own.
//!
//! The device's `table` lists them, in two `copies`. To open a slice is to open the device
//! with a lock on the slice's name, and to narrow that queue to the slice's range. So a back end
//! knows nothing of slices but the `Scope` of its lock.
//!
//! `barelog::slices` makes and removes slices with what is here, since only the engine can tell
//! what a range holds. Programs use that module, and these items may change in any release.

mod copies;
mod layout;
mod open;
mod table;

pub use copies::{Copies, WriteError, refuse_sliced};
pub use layout::Layout;
pub use open::{open, within};
pub use table::{COPY_LENGTH, Found, Slice, Table};
