//! Retention: the store trims a partition by itself, with the same entries that a caller would.

mod size;
mod sweep;

pub(crate) use self::sweep::Sweeps;
