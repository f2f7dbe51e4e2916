//! Nodes that are far apart.

use std::time::Duration;

use crate::rig::{Cluster, Plan};

fn move_apart(cluster: &Cluster) {
    let links = cluster.initial_nodes().flat_map(|id| cluster.links_of(id));
    links.for_each(|link| link.delay(Duration::from_millis(150)));
}

async fn serves_and_fails_over(cluster: &Cluster) {
    let orders = cluster.client().partition("orders").unwrap();
    let first = orders.append("far").await.unwrap();
    for id in cluster.initial_nodes() {
        assert_eq!(cluster.http(id).append("orders", "plain").served().await.offset(), first + id);
    }
    let primary = cluster.primary("orders").await;
    assert!(cluster.metric(primary, "barelog_peer_round_trip_seconds").await >= 0.3);

    cluster.node(primary).kill();

    assert_eq!(orders.append("failed over").await.unwrap(), first + 4);
    cluster.client().partition("new").unwrap().append("too").await.unwrap();
    cluster.node(primary).start().await;
    cluster.applies(primary, "orders", 0..first + 5).await;
    cluster.healthy().await;
}

#[tokio::test]
async fn a_cluster_with_round_trips_of_300_ms_serves_and_fails_over() {
    let cluster = Plan::default().prepare();
    move_apart(&cluster);
    cluster.launch().await;
    cluster.healthy().await;
    serves_and_fails_over(&cluster).await;
}

#[tokio::test]
async fn a_cluster_goes_on_when_its_round_trips_grow_to_300_ms() {
    let cluster = Cluster::of(3).await;
    cluster.client().partition("orders").unwrap().append("near").await.unwrap();
    move_apart(&cluster);
    serves_and_fails_over(&cluster).await;
}
