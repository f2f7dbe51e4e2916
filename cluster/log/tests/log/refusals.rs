//! What is no log of this release's stays untouched.

use openraft::storage::RaftLogStorageExt;

use crate::{Log, Rig, entries, look_at};

#[tokio::test]
async fn a_partition_with_other_records_is_refused() {
    let rig = Rig::new(0);
    let partition = rig.store.partition("log").unwrap();
    partition.writer().append(b"an order").unwrap().wait().unwrap();
    let error = Log::open(&rig.store, "log").await.unwrap_err().to_string();
    assert!(error.contains("something other than a Raft log"), "{error}");
    assert!(partition.all_metadata().unwrap().is_empty());
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let rig = Rig::new(0);
    let partition = rig.store.partition("log").unwrap();
    partition.writer().set_metadata(b"raft/format", &[2]).unwrap().wait().unwrap();
    let error = Log::open(&rig.store, "log").await.unwrap_err().to_string();
    assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
    assert_eq!(partition.metadata(b"raft/format").unwrap().unwrap()[..], [2]);
}

#[tokio::test]
async fn an_entry_that_would_leave_a_gap_or_overwrite_is_refused() {
    let rig = Rig::new(0);
    let mut log = rig.log_with(entries(1, 0..3)).await;
    assert!(log.blocking_append(entries(1, 4..5)).await.is_err());
    assert!(log.blocking_append(entries(2, 2..3)).await.is_err());
    assert_eq!(look_at(&mut log).await.entries, entries(1, 0..3));
}
