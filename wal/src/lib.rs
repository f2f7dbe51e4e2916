//! The write-ahead log of barelog: groups, their budgets, the ring, and replay.
//!
//! **This crate is internal.** Its API may change in any release; depend on `barelog`.
//!
//! Entries are opaque bytes here. They [join](Log::join) a group, the group is
//! [written](Log::write) to the ring and [proven](Log::prove), and its space is
//! [released](Log::release) after a checkpoint. After a crash, [`replay`] finds the groups again,
//! and a [`Handover`] keeps them for the next open. Of a damaged ring, [`remains`] finds what is left.
//! Another process follows the writer with a [`Tail`].

#![forbid(unsafe_code)]

mod budget;
mod echo;
mod error;
mod group;
mod handover;
mod header;
mod lap;
mod log;
mod map;
mod remains;
mod replay;
mod ring;
mod sizes;
mod tail;

pub use budget::{BodyWork, Cost, GroupLimits, Retained, WalExtent};
pub use echo::Echo;
pub use error::ReplayError;
pub use group::Group;
pub use handover::Handover;
pub use header::Trace;
pub use log::{Log, Memory, Pipeline};
pub use remains::{Remains, remains};
pub use replay::{Replay, replay};
pub use ring::{GroupSequence, Mark, OpenId, Ring};
pub use tail::Tail;
