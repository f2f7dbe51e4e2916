//! Retention: the store trims a partition by itself, with the same entries that a caller would.

mod ages;
mod size;
mod sweep;

pub(crate) use self::ages::lead_over_clock;
pub(crate) use self::sweep::{Expiry, Sweeps};
