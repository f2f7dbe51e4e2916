//! What can go wrong with a simulated transfer.

use std::time::Duration;

use crate::{Action, Address, Extent};

/// A transfer, as [`Disk::inject`](super::Disk::inject) shows it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// How many transfers the disk was given before this one.
    pub index: u64,
    /// What it does.
    pub action: Action,
    /// Where.
    pub extent: Extent,
    /// The bytes of a write.
    pub data: &'a [u8],
}

/// A fault of one transfer. One that makes no sense for the transfer is a plain failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails and has no effect.
    FailBefore,
    /// It takes effect and then reports a failure.
    FailAfter,
    /// Some sectors of a write land, and it fails.
    Tear,
    /// A write reports success and has no effect.
    Lose,
    /// A write reports success and lands at this address instead.
    Misdirect(Address),
    /// A flush or a durable write fails, and the cache drops what it held.
    DropCache,
    /// A flush or a durable write fails, and the cache marks what it held as written. Reads still
    /// return it, until the power is cut, but it never reaches the medium.
    ForgetCache,
    /// It takes effect only after this long.
    Stall(Duration),
    /// It takes effect as usual and completes after this long.
    CompleteLate(Duration),
    /// The controller resets: transfers in flight fail, and the cache is lost.
    Reset,
    /// The power is cut while it is in flight.
    CutPower,
    /// The process is killed while it is in flight.
    Kill,
}
