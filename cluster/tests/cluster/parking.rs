//! Groups that are parked while nobody uses them, and more partitions than may run at once.

use futures_util::{StreamExt, stream};

use crate::rig::{Cluster, NodeId, Plan, until};

/// It lets 112 groups run.
const SMALL: &[&str] = &["--memory=128MiB", "--max-body=1MiB"];

async fn append_to_each(cluster: &Cluster, count: usize, offset: u64) {
    let client = cluster.client();
    let append = async |number: usize| {
        client
            .partition(&format!("log-{number}"))
            .unwrap()
            .append_at(offset, &["one"])
            .await
            .unwrap();
    };
    stream::iter(0..count).for_each_concurrent(16, append).await;
}

async fn all_are_parked(cluster: &Cluster) {
    for id in cluster.running() {
        until("only the metadata runs", async || {
            cluster.metric(id, "barelog_groups_running").await <= 1.0
        })
        .await;
    }
}

async fn sum(cluster: &Cluster, ids: &[NodeId], metric: &str) -> f64 {
    stream::iter(ids).then(|&id| cluster.metric(id, metric)).collect::<Vec<_>>().await.iter().sum()
}

#[tokio::test]
async fn a_parked_primary_goes_on_without_an_election_and_ends_a_long_poll() {
    let cluster = Cluster::patient().await;
    append_to_each(&cluster, 3, 0).await;
    let poll = tokio::spawn(
        cluster.http(1).get("/v1/partitions/log-0/records?from=1&wait_ms=30000").into_future(),
    );
    all_are_parked(&cluster).await;
    let elections = sum(&cluster, &[1, 2, 3], "barelog_elections_total").await;

    append_to_each(&cluster, 3, 1).await;

    assert_eq!(poll.await.unwrap().ok()["next_offset"], 2);
    assert_eq!(sum(&cluster, &[1, 2, 3], "barelog_elections_total").await, elections);
}

#[tokio::test]
async fn a_node_that_stops_transfers_its_parked_groups() {
    let cluster = Cluster::patient().await;
    append_to_each(&cluster, 6, 0).await;
    all_are_parked(&cluster).await;
    let metadata = cluster.view(1).await.unwrap().metadata_primary.unwrap();
    let [stopped, other] = cluster.others(metadata);
    let campaigns = sum(&cluster, &[metadata, other], "barelog_campaigns_total").await;

    cluster.node(stopped).stop().await;

    append_to_each(&cluster, 6, 1).await;
    assert_eq!(sum(&cluster, &[metadata, other], "barelog_campaigns_total").await, campaigns);
}

#[tokio::test]
async fn a_parked_primary_that_was_deposed_gives_no_stale_answer() {
    let cluster = Cluster::of(3).await;
    append_to_each(&cluster, 1, 0).await;
    let old = cluster.primary("log-0").await;
    all_are_parked(&cluster).await;
    cluster.isolate(old);
    append_to_each(&cluster, 1, 1).await;
    let new = cluster.primary_among(&cluster.others(old), "log-0").await;
    cluster.node(new).kill();

    cluster.heal_network();

    assert_eq!(cluster.http(old).get("/v1/partitions/log-0").served().await.ok()["next_offset"], 2);
}

#[tokio::test]
async fn idle_partitions_fail_over_catch_up_and_spread_out_again_by_themselves() {
    const COUNT: usize = 300;
    let cluster = Plan { flags: SMALL, relayed: false, ..Plan::default() }.start().await;
    append_to_each(&cluster, COUNT, 0).await;

    cluster.node(3).kill();

    let all_are_led =
        async || sum(&cluster, &[1, 2], "barelog_partitions_led").await == COUNT as f64;
    until("the other two lead all", all_are_led).await;
    append_to_each(&cluster, COUNT, 1).await;
    let behind = async || sum(&cluster, &[1, 2], r#"barelog_replicas_behind{peer="3"}"#).await;
    assert!(behind().await >= COUNT as f64);

    cluster.node(3).start().await;

    until("it has caught up", async || {
        let view = cluster.view(3).await;
        view.is_some_and(|view| {
            view.partitions.iter().filter(|it| it.next_offset == 2).count() == COUNT
        })
    })
    .await;
    for id in cluster.initial_nodes() {
        let has_its_share =
            async || (cluster.metric(id, "barelog_partitions_led").await - 100.0).abs() <= 1.0;
        until(&format!("node {id} leads a third"), has_its_share).await;
    }
    until("no lag is reported", async || behind().await == 0.0).await;
    append_to_each(&cluster, COUNT, 2).await;
}

#[tokio::test]
async fn an_entry_larger_than_the_stores_cache_is_sent_from_memory() {
    let cluster = Plan { relayed: false, ..Plan::default() }.start().await;
    append_to_each(&cluster, 1, 0).await;
    let primary = cluster.primary("log-0").await;
    let before = cluster.metric(primary, "barelog_store_read_bytes_total").await;

    cluster.http(primary).append("log-0", vec![7; 16 << 20]).await.ok();

    for id in cluster.initial_nodes() {
        cluster.applies(id, "log-0", 0..2).await;
    }
    let read = cluster.metric(primary, "barelog_store_read_bytes_total").await - before;
    assert!(read < 1e6, "{read} bytes were read back");
}
