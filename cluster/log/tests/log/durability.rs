//! What openraft is told is durable, is.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::sim::Fault;
use openraft::RaftLogReader;
use openraft::storage::{IOFlushed, RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::TypeConfigExt;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::{Entry, Log, Rig, Seen, Types, entries, id, look_at, vote};

/// Appends, and returns what openraft's callback is going to hear.
async fn append(
    log: &mut Log,
    entries: Vec<Entry>,
) -> impl Future<Output = io::Result<()>> + use<> {
    let (callback, flushed) = Types::oneshot();
    log.append(entries, IOFlushed::signal(callback)).await.unwrap();
    async { flushed.await.unwrap() }
}

/// The disk takes no transfer until the guard is dropped.
fn hold(rig: &Rig) -> impl Drop + use<> {
    let gate = Arc::new(Mutex::new(()));
    let guard = Arc::clone(&gate).try_lock_owned().unwrap();
    rig.disk.inject(move |_| {
        drop(gate.blocking_lock());
        None
    });
    guard
}

#[tokio::test]
async fn an_entry_is_readable_at_once_and_flushed_only_when_the_disk_has_it() {
    let rig = Rig::new(0);
    let mut log = rig.log().await;
    let held = hold(&rig);
    let mut flushed = Box::pin(append(&mut log, entries(1, 0..3)).await);
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), entries(1, 0..3));
    assert!(timeout(Duration::from_millis(100), &mut flushed).await.is_err());
    drop(held);
    flushed.await.unwrap();
}

#[tokio::test]
async fn a_failed_write_reaches_the_callback() {
    let rig = Rig::new(0);
    let mut log = rig.log().await;
    rig.disk.inject(|_| Some(Fault::FailBefore));
    let error = append(&mut log, entries(1, 0..3)).await.await.unwrap_err();
    assert!(error.get_ref().unwrap().is::<barelog::Error>(), "{error}");
    assert!(log.save_vote(&vote(2)).await.is_err());
    assert_eq!(log.read_vote().await.unwrap(), None);
}

#[tokio::test]
async fn one_barrier_serves_many_groups() {
    let (rig, mut logs, mut flushes) = (Rig::new(0), Vec::new(), Vec::new());
    for group in 0..50 {
        logs.push(Log::open(&rig.store, &format!("group-{group}")).await.unwrap());
    }
    let (before, held) = (rig.store.metrics().unwrap().barriers, hold(&rig));
    for log in &mut logs {
        flushes.push(append(log, entries(1, 0..1)).await);
    }
    drop(held);
    futures_util::future::try_join_all(flushes).await.unwrap();
    let barriers = rig.store.metrics().unwrap().barriers - before;
    assert!((1..=5).contains(&barriers), "{barriers}");
}

#[tokio::test]
async fn each_change_outlives_a_power_cut_that_follows_it_at_once() {
    for steps in 1..=6 {
        let rig = Rig::new(steps);
        let mut log = rig.log().await;
        for step in 0..steps {
            match step {
                0 => log.save_vote(&vote(1)).await.unwrap(),
                1 => log.blocking_append(entries(1, 0..10)).await.unwrap(),
                2 => log.truncate_after(Some(id(1, 5))).await.unwrap(),
                3 => log.blocking_append(entries(2, 6..8)).await.unwrap(),
                4 => log.purge(id(1, 3)).await.unwrap(),
                _ => log.purge(id(3, 20)).await.unwrap(),
            }
        }
        let (purged, entries) = match steps {
            1 => (None, Vec::new()),
            2 => (None, entries(1, 0..10)),
            3 => (None, entries(1, 0..6)),
            4 => (None, [entries(1, 0..6), entries(2, 6..8)].concat()),
            5 => (Some(id(1, 3)), [entries(1, 4..6), entries(2, 6..8)].concat()),
            _ => (Some(id(3, 20)), Vec::new()),
        };
        let seen = look_at(&mut rig.after_a_power_cut().log().await).await;
        assert_eq!(seen, Seen { vote: Some(vote(1)), purged, entries }, "after {steps} steps");
    }
}

#[tokio::test]
async fn a_deleted_log_leaves_no_vote_entry_or_value() {
    let rig = Rig::new(0);
    let mut log = rig.log_with(entries(1, 0..3)).await;
    log.save_vote(&vote(1)).await.unwrap();
    log.set_value("applied", &2_u64).await.unwrap();
    log.delete().await.unwrap();
    let mut log = rig.after_a_power_cut().log().await;
    assert_eq!(look_at(&mut log).await, Seen { vote: None, purged: None, entries: Vec::new() });
    assert_eq!(log.value::<u64>("applied").unwrap(), None);
}

#[tokio::test]
async fn a_salvaged_log_that_has_kept_a_trim_knows_of_its_purge() {
    let rig = Rig::new(1);
    let log = rig.log_with(entries(1, 0..10)).await;
    log.partition().writer().trim(4).unwrap().await.unwrap();
    drop(log);

    let log = Log::open_salvaged(&rig.store, "log").await.unwrap();

    assert_eq!(log.purged(), Some(id(1, 4)));
    assert_eq!(log.entries(5..10, usize::MAX).await.unwrap().len(), 5);
}
