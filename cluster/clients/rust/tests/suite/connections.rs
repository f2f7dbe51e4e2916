//! What concurrent callers share.

use std::time::Duration;

use barelog_client::{Client, Fetch, Options};
use tokio::task::JoinSet;

use crate::mock::{Act, Cluster};
use crate::{client, partition};

#[tokio::test]
async fn a_hundred_callers_share_one_reconnect_though_its_starter_is_cancelled() {
    let cluster = Cluster::start(1).await;
    let partition = partition(&cluster);
    cluster.script(|_, seen| if seen.is_append() { Act::ServeSilently } else { Act::Serve });
    let mut appends = JoinSet::new();
    for number in 0..100_u8 {
        let partition = partition.clone();
        appends.spawn(async move { (number, partition.append([number]).await.unwrap()) });
    }
    cluster.until(|state| state.seen.iter().filter(|seen| seen.is_append()).count() == 100).await;
    assert_eq!(cluster.state().accepted, 1);

    cluster.script(|_, _| Act::Serve);
    cluster.state().paused = Some(0);
    cluster.hang_up();
    // The appends back off first. One of these reads finds the connection gone, and reconnects.
    let mut starters = JoinSet::new();
    while cluster.state().accepted == 1 {
        let partition = partition.clone();
        starters.spawn(async move { partition.info().await });
        tokio::task::yield_now().await;
    }
    starters.shutdown().await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    cluster.state().paused = None;

    let stored = appends.join_all().await;
    let records = cluster.records("p");
    assert!(stored.iter().all(|(number, offset)| records[*offset as usize][..] == [*number]));
    assert_eq!((records.len(), cluster.state().accepted), (100, 2));
}

#[tokio::test]
async fn a_connect_outlives_its_only_caller() {
    let cluster = Cluster::start(1).await;
    cluster.state().paused = Some(0);
    let client = client(&cluster);
    tokio::select! {
        result = client.status() => panic!("a paused node answered: {result:?}"),
        () = cluster.until(|state| state.accepted == 1) => {}
    }
    cluster.state().paused = None;
    client.status().await.unwrap();
    assert_eq!(cluster.state().accepted, 1);
}

#[tokio::test]
async fn sessions_are_pooled_up_to_256_and_ended_by_close() {
    let cluster = Cluster::start(1).await;
    let client = client(&cluster);
    let mut appends = JoinSet::new();
    for _ in 0..1000 {
        let partition = client.partition("p").unwrap();
        appends.spawn(async move { partition.append("a").await.unwrap() });
    }
    let mut offsets = appends.join_all().await;
    offsets.sort_unstable();
    assert_eq!(offsets, Vec::from_iter(0..1000));
    assert_eq!(cluster.state().model.opened, 256);
    client.close().await;
    assert_eq!(cluster.state().model.sessions.len(), 0);
}

#[tokio::test]
async fn callers_share_the_sessions_that_a_crowded_partition_grants() {
    let cluster = Cluster::start(1).await;
    cluster.script(|model, seen| {
        let crowded = seen.path().ends_with("/sessions") && model.opened > 0;
        if crowded { Act::Refuse("busy") } else { Act::Serve }
    });
    let partition = partition(&cluster);
    let (one, other) = tokio::join!(partition.append("a"), partition.append("b"));
    assert_eq!(one.unwrap() + other.unwrap(), 1);
}

#[tokio::test]
async fn a_long_poll_outlasts_the_attempt_timeout_and_its_retry_waits_for_the_rest() {
    let cluster = Cluster::start(1).await;
    let options = Options::default().attempt_timeout(Duration::from_millis(20));
    let options = options.connect_timeout(Duration::from_secs(20));
    let partition = Client::new(&cluster.roster(), options).unwrap().partition("p").unwrap();
    partition.create().await.unwrap();
    cluster.asked();
    cluster.script(|_, _| Act::Ignore);
    let (fetched, ()) = tokio::join!(partition.fetch(Fetch::from(0).wait(Duration::MAX)), async {
        cluster.until(|state| !state.seen.is_empty()).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        cluster.script(|_, _| Act::Serve);
        cluster.hang_up();
    });
    assert_eq!(fetched.unwrap().records, []);
    let waits: Vec<_> =
        cluster.state().seen.iter().filter_map(|seen| seen.query("wait_ms")).collect();
    assert!(matches!(waits[..], [first @ ..=30_000, second] if second < first), "{waits:?}");
}
