//! The checks that every device and back end of the block layer must pass.
//!
//! The block layer's tests run them on each back end, and `barelog-bench qualify` runs them on an
//! owner's drive. They are tests, so a check fails by panicking. This crate is internal to barelog,
//! and may change in any release.
//!
//! The checks write within the first [`LEAST_SIZE`] bytes of the device, to a [`BLOCK`] at each
//! power of two, and to its last sector.

#![forbid(unsafe_code)]

mod checks;
mod device;
mod target;

pub use checks::{CHECKS, Check, assert_siblings_share_one_claim};
pub use device::{BLOCK, Device, MIB, extent, pattern};
pub use target::Target;

/// The size of the smallest device that the checks fit on.
pub const LEAST_SIZE: usize = 32 * MIB;
