//! The client against mock servers on loopback.

mod access;
mod connections;
mod mock;
mod operations;
mod outcomes;
mod released;
mod released_0_2;
mod routing;

use barelog_client::{Client, ErrorKind, Options, Partition, Result};

use crate::mock::Cluster;

/// Timeouts that a loaded machine does not reach.
fn patient() -> Options {
    let long = std::time::Duration::from_secs(20);
    Options::default().attempt_timeout(long).connect_timeout(long)
}

fn client(cluster: &Cluster) -> Client {
    Client::new(&cluster.roster(), patient()).unwrap()
}

fn partition(cluster: &Cluster) -> Partition {
    client(cluster).partition("p").unwrap()
}

#[track_caller]
fn not_stored<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    let error = result.unwrap_err();
    assert!(!error.is_unknown(), "{error:?}");
    error.kind()
}

#[track_caller]
fn unknown<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    let error = result.unwrap_err();
    assert!(error.is_unknown(), "{error:?}");
    error.kind()
}
