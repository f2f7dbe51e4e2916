//! A program that names every public item of release 0.1, with its type. It must go on compiling.

#![expect(dead_code, reason = "it is compiled, and not run")]

use std::fmt::Debug;
use std::io;

use barelog::Store;
use barelog_raft_log::*;
use openraft::storage::RaftLogStorage;
use openraft::{RaftLogReader, RaftTypeConfig};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Callers spawn these futures.
fn gives<T>(_: impl Future<Output = io::Result<T>> + Send) {}

fn is_shared<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}

fn is_a_log<C: RaftTypeConfig, L: RaftLogStorage<C, LogReader = L> + RaftLogReader<C>>() {}

/// The store asks no more of its type parameters than these bounds.
fn calls<C: RaftTypeConfig, In: Serialize + Sync, Out: DeserializeOwned>(
    store: &Store,
    log: &LogStore<C>,
    entry: &C::Entry,
    value: &In,
) {
    is_shared::<LogStore<C>>();
    is_a_log::<C, LogStore<C>>();
    gives::<LogStore<C>>(LogStore::<C>::open(store, ""));
    gives::<Option<C::Entry>>(log.entry(0_u64));
    gives::<()>(log.install(entry));
    let _: io::Result<Option<Out>> = log.value::<Out>("");
    gives::<()>(log.set_value("", value));
    gives::<()>(log.delete());
}
