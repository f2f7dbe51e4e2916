//! An [openraft] log store on [barelog].
//!
//! Each Raft group takes one partition, in which an entry's index is its offset. Any number of
//! groups can share a [`Store`](barelog::Store), so that one barrier makes the entries and votes of
//! all of them durable. An entry can be read as soon as it is appended, and openraft hears that it
//! is flushed when its completion token resolves.
//!
//! ```
//! use barelog::{Options, Store};
//! use barelog_raft_log::LogStore;
//! use openraft::storage::RaftLogStorage;
//!
//! openraft::declare_raft_types!(Types);
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("raft.barelog");
//! let store = Store::open_or_create(&path, Options::default())?;
//! let mut log = LogStore::<Types>::open(&store, "group-7").await?;
//! assert_eq!(log.get_log_state().await?.last_log_id, None);
//! // let raft = openraft::Raft::new(id, config, network, log, state_machine).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Set openraft's `enable_leader_restore` to `Some(false)`. A leader sends entries that are not yet
//! durable on its own device, so after a crash it must not go on in the same term. The commit index
//! is not saved, and is learnt again from the cluster.
//!
//! Entries, votes and log ids are stored as [postcard] encodes them. It does not describe its
//! fields, so add to your entry type only in ways that keep the old encodings: new enum variants at
//! the end, say. Errors carry the [`barelog::Error`] as their source.

#![forbid(unsafe_code)]

mod codec;
mod read;
mod store;
mod write;

pub use store::LogStore;
