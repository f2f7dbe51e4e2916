//! The atomics, and the lock beside them, of the code that loom checks for weak memory ordering.
//!
//! They are the standard library's, except in this crate's unit tests. Those get modelled
//! ones, so that a model runs the code that ships.

#[cfg(test)]
mod modelled;

#[cfg(not(test))]
pub(crate) use std::{
    sync::Mutex,
    sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence},
    thread::sleep,
};

#[cfg(test)]
pub(crate) use modelled::*;
