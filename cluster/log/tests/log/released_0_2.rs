//! A program that names every public item that release 0.2 added, with its type. It must go on
//! compiling.

#![expect(dead_code, reason = "it is compiled, and not run")]

use std::io;

use barelog_raft_log::LogStore;
use openraft::RaftTypeConfig;

/// Callers spawn these futures.
fn gives<T>(_: impl Future<Output = io::Result<T>> + Send) {}

/// The store asks no more of its type parameter than this bound.
fn calls<C: RaftTypeConfig>(log: &LogStore<C>, copies: &[C::Entry]) {
    gives::<Vec<C::Entry>>(log.entries(0_u64..1_u64, 0_usize));
    gives::<()>(log.mend(copies));
}
