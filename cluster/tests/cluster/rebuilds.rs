//! Stores that cannot be mended, or are old copies of themselves, and are rebuilt from their peers.

use std::fs;
use std::time::Duration;

use crate::rig::{Cluster, NodeId, until};

async fn append(cluster: &Cluster, records: &mut Vec<String>, count: usize) {
    let orders = cluster.client().partition("orders").unwrap();
    for _ in 0..count {
        records.push(format!("record {};", records.len()));
        orders.append(records.last().unwrap()).await.unwrap();
    }
}

/// Waits until the node is a member with another store, which has all the records and a vote.
async fn is_rebuilt(cluster: &Cluster, id: NodeId, old_store: &str, records: &mut Vec<String>) {
    until("the store is replaced", async || cluster.store_id(id).await != old_store).await;
    cluster.settles_on(&[1, 2, 3]).await;
    assert!(cluster.node(id).store.with_added_extension("damaged").exists());
    assert_eq!(cluster.metric(id, "barelog_rebuilds_total").await, 1.0);
    cluster.promote(id, "orders").await;
    cluster.node(cluster.others(id)[0]).kill();
    append(cluster, records, 1).await;
    assert_eq!(cluster.records("orders").await, *records);
}

#[tokio::test]
async fn a_node_whose_wal_has_rotted_rebuilds_itself() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 50).await;
    let (node, old_store) = (cluster.node(3), cluster.store_id(3).await);
    node.kill();
    node.rot_in("group", "record 5;");
    append(&cluster, &mut records, 1).await;

    node.start().await;

    is_rebuilt(&cluster, 3, &old_store, &mut records).await;
}

#[tokio::test]
async fn nodes_whose_wals_have_all_rotted_in_different_records_lose_none() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 50).await;
    cluster.promote(1, "orders").await;
    // The last record is on nodes 1 and 2 alone, and node 1 loses it without a trace.
    cluster.applies(3, "orders", 0..50).await;
    cluster.isolate(3);
    append(&cluster, &mut records, 1).await;
    for _ in 0..10 {
        cluster.client().partition("others").unwrap().append("later in the WAL").await.unwrap();
    }
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    for (id, numbers) in [(1, [0, 20, 50]), (2, [1, 20, 49]), (3, [2, 21, 40])] {
        numbers.iter().for_each(|&number| cluster.node(id).rot_in("group", &records[number]));
    }
    cluster.heal_network();

    for id in [1, 3] {
        cluster.node(id).start().await;
    }
    for id in [1, 3] {
        cluster.node(id).logs("waits for all other members").await;
    }
    assert!(cluster.http(1).append("orders", "in the place of the last").await.is_not_stored());
    cluster.node(2).start().await;

    append(&cluster, &mut records, 1).await;
    // A replica that is still fenced would wait for the node that a promotion cuts off.
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..records.len() as u64).await;
    }
    cluster.healthy().await;
    for id in cluster.initial_nodes() {
        assert!(cluster.node(id).log().contains("the store is salvaged"));
        cluster.promote(id, "orders").await;
        assert_eq!(cluster.records("orders").await, records, "on node {id}");
        cluster.scrub(id).await;
        let verified =
            barelog::verify(&cluster.node(id).store, Default::default(), |_| ()).unwrap();
        assert_eq!((verified.damage, verified.lost), (vec![], vec![]));
    }
}

#[tokio::test]
async fn a_salvage_that_loses_the_format_and_the_name_of_a_log_loses_no_record() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    for id in cluster.initial_nodes() {
        cluster.scrub(id).await;
    }
    append(&cluster, &mut records, 20).await;
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..20).await;
    }
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    for node in cluster.initial_nodes().map(|id| cluster.node(id)) {
        node.rot_in("group", "user/name");
        node.rot_in("group", "raft/format");
    }

    cluster.launch().await;

    append(&cluster, &mut records, 1).await;
    assert_eq!(cluster.records("orders").await, records);
}

#[tokio::test]
async fn a_salvaged_node_makes_a_replica_that_it_counts_and_does_not_have() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 5).await;
    cluster.client().partition("later").unwrap().append("in a later group").await.unwrap();
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..5).await;
        cluster.applies(id, "later", 0..1).await;
    }
    let node = cluster.node(3);
    for id in cluster.initial_nodes() {
        cluster.node(id).stop().await;
    }
    // A crash between the making of two logs leaves the same.
    let store = barelog::Store::open(&node.store, Default::default()).unwrap();
    store.partition("group-1").unwrap().writer().delete().unwrap().wait().unwrap();
    store.close().unwrap();
    cluster.launch().await;
    for number in 1..30 {
        cluster
            .client()
            .partition("later")
            .unwrap()
            .append(format!("later {number};"))
            .await
            .unwrap();
    }
    cluster.applies(3, "later", 0..30).await;
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
    node.rot_in("group", "later 5;");

    node.start().await;
    node.logs("the store is salvaged").await;
    for id in [1, 2] {
        cluster.node(id).start().await;
    }

    append(&cluster, &mut records, 1).await;
    cluster.applies(3, "orders", 0..6).await;
}

#[tokio::test]
async fn a_store_is_untouched_until_its_peers_can_do_without_it() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 5).await;
    let (node, old_store) = (cluster.node(3), cluster.store_id(3).await);
    node.stop().await;
    cluster.node(2).kill();
    node.places_of("catalog").iter().for_each(|place| node.flip(place.start + 20));
    let damaged = fs::read(&node.store).unwrap();

    node.start().await;

    node.logs("no quorum yet").await;
    cluster.http(3).append("orders", "refused").await.refused_saying("unavailable", "rebuilt");
    assert!(fs::read(&node.store).unwrap() == damaged);
    cluster.node(2).start().await;
    is_rebuilt(&cluster, 3, &old_store, &mut records).await;
}

#[tokio::test]
async fn a_node_whose_index_has_rotted_rebuilds_itself() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 5).await;
    // Enough for a segment with an index of its own.
    for _ in 0..80 {
        cluster.http(1).append("large", vec![1; 1 << 20]).served().await.ok();
    }
    cluster.applies(1, "large", 0..80).await;
    let (node, old_store) = (cluster.node(1), cluster.store_id(1).await);
    node.stop().await;
    let places = node.places_of("index");
    assert!(!places.is_empty(), "the store has no index");
    places.iter().for_each(|place| node.flip(place.start + 20));

    node.start().await;
    drop(cluster.http(1).post("/v1/scrub", "").send().await);

    is_rebuilt(&cluster, 1, &old_store, &mut records).await;
}

#[tokio::test]
async fn a_node_on_an_old_copy_of_its_file_has_no_vote_until_it_is_rebuilt() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    append(&cluster, &mut records, 5).await;
    let (node, old_store) = (cluster.node(3), cluster.store_id(3).await);
    node.stop().await;
    let copy = fs::read(&node.store).unwrap();
    node.start().await;
    cluster.healthy().await;
    cluster.promote(1, "orders").await;
    // Only nodes 1 and 3 get these.
    cluster.isolate(2);
    append(&cluster, &mut records, 5).await;
    [1, 3].into_iter().for_each(|id| cluster.node(id).kill());
    fs::write(&node.store, copy).unwrap();
    cluster.heal_network();

    node.start().await;

    node.logs("old copy of itself").await;
    assert!(cluster.http(2).append("orders", "in the place of others").await.is_not_stored());
    cluster.node(1).start().await;
    is_rebuilt(&cluster, 3, &old_store, &mut records).await;
}

#[tokio::test]
async fn a_cluster_of_old_copies_serves_once_it_is_told_to() {
    let (cluster, mut records) = (Cluster::of(3).await, Vec::new());
    let mut copies = Vec::new();
    // Each later copy has heard of a start that the earlier ones lack.
    for id in cluster.initial_nodes() {
        append(&cluster, &mut records, 1).await;
        cluster.node(id).stop().await;
        copies.push(fs::read(&cluster.node(id).store).unwrap());
        cluster.node(id).start().await;
        cluster.healthy().await;
        tokio::time::sleep(Duration::from_millis(1500)).await;
    }
    for (id, copy) in cluster.initial_nodes().zip(copies) {
        cluster.node(id).kill();
        fs::write(&cluster.node(id).store, copy).unwrap();
    }
    cluster.launch().await;
    cluster.node(2).logs("--accept-old-store").await;

    for id in cluster.initial_nodes() {
        cluster.node(id).kill();
        cluster.node(id).add_switch("--accept-old-store");
    }
    cluster.launch().await;

    cluster.healthy().await;
    assert_eq!(cluster.records("orders").await, records);

    // A partition that no copy can have does not wait for all nodes.
    cluster.client().partition("first").unwrap().append("heard by all").await.unwrap();
    cluster.node(3).kill();
    cluster.client().partition("second").unwrap().append("with two").await.unwrap();
}

#[tokio::test]
async fn a_damaged_store_that_is_not_the_members_is_left_as_it_is() {
    let cluster = Cluster::of(3).await;
    let node = cluster.node(3);
    node.kill();
    node.wipe();
    let store = barelog::Store::create(&node.store, Default::default()).unwrap();
    store.partition("mine").unwrap().writer().append(b"precious").unwrap().wait().unwrap();
    store.close().unwrap();
    node.places_of("catalog").iter().for_each(|place| node.flip(place.start + 20));
    let damaged = fs::read(&node.store).unwrap();

    node.start().await;

    node.logs("not that of this cluster's node 3").await;
    assert!(fs::read(&node.store).unwrap() == damaged);
}
