//! Makes a store, or brings one into memory.
//!
//! An open takes a [`survey`](mod@survey) of the device, has the checkpoint [`load`]ed and the WAL
//! [`replay`]ed, and then makes what it found durable. [`recover`] has those steps in order.

mod create;
mod edit;
mod load;
mod notes;
mod opened;
mod recover;
mod replay;
mod survey;
pub(crate) mod traces;

pub(crate) use self::create::{
    Copies, block_size_for, create, lay_out, make_blank, open_or_create, plan, wipe_stale_mirror,
};
pub(crate) use self::edit::open_edited;
pub(crate) use self::load::{check_size, superblocks};
pub(crate) use self::opened::{Opened, Resume};
pub(crate) use self::recover::{open_from, open_locked, open_surveyed, open_with_wal};
pub(crate) use self::replay::{read_wal, replay_error};
pub(crate) use self::survey::{Contents, lost_superblocks, read_superblock, survey};
