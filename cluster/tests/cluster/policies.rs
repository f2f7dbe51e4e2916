//! Limits of age and size, compression, and what bounds a log that only gets positions.

use std::time::Duration;

use barelog_client::{Compression, Policy};

use crate::rig::{Cluster, MIB, NodeId, Plan, until};

async fn used(cluster: &Cluster, id: NodeId) -> f64 {
    cluster.scrub(id).await;
    cluster.metric(id, "barelog_store_used_bytes").await
}

#[tokio::test]
async fn a_limit_of_size_drops_the_same_records_on_all_replicas_and_frees_their_space() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    let append = async |count| {
        for _ in 0..count {
            orders.append(vec![b'x'; MIB / 2]).await.unwrap();
        }
    };
    append(20).await;
    let policy = Policy::default().max_bytes(2 * MIB as u64);

    orders.set_policy(policy).await.unwrap();

    cluster.applies(1, "orders", 16..20).await;
    cluster.node(2).restart().await;
    append(60).await;
    let details = orders.details().await.unwrap();
    assert_eq!((details.first_offset, details.policy), (76, policy));
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 76..80).await;
        until("the space is free", async || used(&cluster, id).await < 8e6).await;
    }
}

#[tokio::test]
async fn a_limit_of_age_drops_old_records_of_an_idle_partition_after_a_failover() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append_many(&["old", "old"]).await.unwrap();
    orders.set_policy(Policy::default().max_age(Duration::from_secs(7))).await.unwrap();
    let primary = cluster.primary("orders").await;
    cluster.node(primary).kill();

    for id in cluster.others(primary) {
        cluster.applies(id, "orders", 2..2).await;
    }

    orders.set_policy(Policy::default().max_age(Duration::from_secs(3600))).await.unwrap();
    orders.append("young").await.unwrap();
    cluster.node(primary).start().await;
    cluster.applies(primary, "orders", 2..3).await;
}

#[tokio::test]
async fn a_limit_of_age_keeps_the_records_that_are_younger() {
    let cluster = Cluster::of(1).await;
    let orders = cluster.client().partition("orders").unwrap();
    let ago = |hours: u64| std::time::SystemTime::now() - Duration::from_secs(3600 * hours);
    orders.import(0, &[(ago(5), "old"), (ago(3), "old"), (ago(1), "young")]).await.unwrap();

    orders.set_policy(Policy::default().max_age(Duration::from_secs(7200))).await.unwrap();

    cluster.applies(1, "orders", 2..3).await;
    for wrong in [r#"{"max_age_ms": 0}"#, r#"{"max_size": 1}"#, r#"{"compression": "zip"}"#] {
        cluster.http(1).put("/v1/partitions/orders/policy", wrong).await.refused("bad_request");
    }
}

#[tokio::test]
async fn every_replica_compresses_a_partition_whose_policy_says_so() {
    let cluster = Cluster::of(3).await;
    let (orders, record) =
        (cluster.client().partition("orders").unwrap(), "espresso ".repeat(50_000));

    orders.set_policy(Policy::default().compression(Compression::Zstd)).await.unwrap();

    for _ in 0..40 {
        orders.append(&record).await.unwrap();
    }
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..40).await;
        let used = used(&cluster, id).await;
        assert!(used < 4e6, "node {id} uses {used} bytes for 18 MB");
        cluster.node(id).restart().await;
    }
    assert!(cluster.records("orders").await == vec![record; 40]);
}

#[tokio::test]
async fn a_position_that_is_stored_for_ever_takes_bounded_space() {
    let cluster = Plan { nodes: 1, spares: 1, ..Plan::default() }.start().await;
    let (orders, consumer) = (cluster.client().partition("orders").unwrap(), "c".repeat(255));
    orders.append_many(&["kept", "kept"]).await.unwrap();
    until("the version is adopted", async || {
        cluster.metric(1, "barelog_protocol_version").await == 2.0
    })
    .await;
    let before = cluster.metric(1, "barelog_store_used_bytes").await;

    for step in 0..8300 {
        orders.set_position(&consumer, step % 2).await.unwrap();
        if step == 100 {
            assert!(cluster.metric(1, "barelog_store_used_bytes").await > before + 25_500.0);
        }
    }

    until("most of 2.6 MB is free", async || used(&cluster, 1).await < 3e5).await;
    orders.append("later").await.unwrap();
    cluster.node(1).restart().await;
    cluster.node(2).start().await;
    crate::members::add(&cluster, 1, 2, 2).await.ok();
    cluster.settles_on(&[1, 2]).await;
    cluster.http(1).delete("/v1/members/1").await.ok();
    cluster.primary_among(&[2], "orders").await;
    assert_eq!(
        cluster.http(2).get("/v1/partitions/orders/records").await.ok()["records"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert_eq!(
        cluster.http(2).get(format!("/v1/partitions/orders/positions/{consumer}")).await.offset(),
        1
    );
}
