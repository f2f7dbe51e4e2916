//! Records that rot, and are mended from another replica.

use crate::members::add;
use crate::rig::{Cluster, NodeId, Plan, until};

fn record(number: usize) -> String {
    format!("<record {number:03} of many>")
}

/// Each record is an entry of its own, on all three nodes.
async fn fill(cluster: &Cluster, count: usize) -> Vec<String> {
    let (orders, records) =
        (cluster.client().partition("orders").unwrap(), (0..count).map(record).collect::<Vec<_>>());
    for record in &records {
        orders.append(record).await.unwrap();
    }
    for id in cluster.initial_nodes() {
        cluster.applies(id, "orders", 0..count as u64).await;
    }
    records
}

/// Damages a record under a node that goes on running.
async fn rot_in_place(cluster: &Cluster, id: NodeId, number: usize) {
    cluster.scrub(id).await;
    cluster.node(id).rot(&record(number));
}

/// Its records are in no WAL, and it does not know how many of them are committed.
async fn checkpoint_and_kill_all(cluster: &Cluster) {
    for id in cluster.initial_nodes() {
        cluster.scrub(id).await;
    }
    cluster.initial_nodes().for_each(|id| cluster.node(id).pause());
    cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
}

async fn all_verify_after_a_scrub(cluster: &Cluster) {
    for id in cluster.running().collect::<Vec<_>>() {
        cluster.scrub(id).await;
        assert_eq!(cluster.node(id).damage(), [], "node {id}");
        assert_eq!(cluster.metric(id, "barelog_lost_entries_total").await, 0.0);
    }
}

async fn survive_rot_on_every_node(stops_cleanly: bool) {
    let cluster = Cluster::of(3).await;
    let mut records = fill(&cluster, 40).await;
    if stops_cleanly {
        for id in cluster.initial_nodes() {
            cluster.node(id).stop().await;
        }
    } else {
        checkpoint_and_kill_all(&cluster).await;
    }
    // Record 20 keeps one copy.
    for (id, numbers) in [(1, [0, 20, 39]), (2, [1, 20, 38]), (3, [2, 21, 37])] {
        numbers.into_iter().for_each(|number| cluster.node(id).rot(&record(number)));
        assert_eq!(cluster.node(id).damage().len(), 3);
    }

    cluster.launch().await;

    assert_eq!(cluster.client().partition("orders").unwrap().append(record(40)).await.unwrap(), 40);
    records.push(record(40));
    assert_eq!(cluster.records("orders").await, records);
    all_verify_after_a_scrub(&cluster).await;
    for id in cluster.initial_nodes() {
        cluster.promote(id, "orders").await;
        assert_eq!(cluster.records("orders").await, records, "on node {id}");
    }
}

#[tokio::test]
async fn old_and_newest_records_that_rot_on_each_stopped_node_are_all_mended() {
    survive_rot_on_every_node(true).await;
}

#[tokio::test]
async fn old_and_newest_records_that_rot_on_each_killed_node_are_all_mended() {
    survive_rot_on_every_node(false).await;
}

#[tokio::test]
async fn a_replica_whose_last_entry_has_rotted_elects_no_primary_that_lacks_it() {
    let cluster = Cluster::of(3).await;
    let mut records = fill(&cluster, 3).await;
    cluster.promote(1, "orders").await;
    cluster.node(3).kill();
    cluster.client().partition("orders").unwrap().append(record(3)).await.unwrap();
    records.push(record(3));
    cluster.scrub(2).await;
    [2, 1].into_iter().for_each(|id| cluster.node(id).kill());
    cluster.node(2).rot(&record(3));

    cluster.node(2).start().await;
    cluster.node(3).start().await;

    cluster.healthy().await;
    cluster.node(2).logs("has no vote for now").await;
    until("the health check warns", async || {
        cluster.http(2).get("/health").await.json()["warnings"].to_string().contains("damaged")
    })
    .await;
    assert!(cluster.http(3).append("orders", "too early").await.is_not_stored());
    cluster.http(3).append("others", "are served").served().await.ok();
    cluster.node(1).start().await;
    assert_eq!(cluster.records("orders").await, records);
    all_verify_after_a_scrub(&cluster).await;
}

#[tokio::test]
async fn a_read_that_meets_damage_on_the_primary_gives_the_record() {
    let cluster = Cluster::of(3).await;
    fill(&cluster, 20).await;
    let primary = cluster.primary("orders").await;
    cluster.node(primary).stop().await;
    cluster.node(primary).rot(&record(3));
    cluster.node(primary).start().await;
    cluster.healthy().await;
    cluster.promote(primary, "orders").await;

    let read = cluster.http(primary).get("/v1/partitions/orders/records/3").served().await;

    assert_eq!(read.bytes(), record(3).as_bytes());
    assert_eq!(cluster.metric(primary, "barelog_repairs_total").await, 1.0);
    assert_eq!(cluster.node(primary).damage(), []);
}

#[tokio::test]
async fn a_scrub_says_what_it_has_mended_and_what_it_could_not() {
    let cluster = Cluster::of(3).await;
    fill(&cluster, 20).await;
    rot_in_place(&cluster, 1, 5).await;
    cluster.isolate(1);

    let alone = cluster.http(1).post("/v1/scrub", "").await.ok();
    assert_eq!(alone["unmended"][0]["partition"], "orders", "{alone}");
    assert!(alone["unmended"][0]["cause"].as_str().unwrap().contains("gives no copy"));
    assert_eq!(cluster.metric(1, "barelog_unmended_damage").await, 1.0);

    cluster.heal_network();
    assert_eq!(cluster.scrub(1).await, 1);
    assert_eq!(cluster.node(1).damage(), []);
    assert_eq!(cluster.metric(1, "barelog_unmended_damage").await, 0.0);
}

#[tokio::test]
async fn a_scrub_in_the_background_mends_what_nobody_reads() {
    let cluster = Plan { flags: &["--scrub-interval=1"], ..Plan::default() }.start().await;
    fill(&cluster, 20).await;

    rot_in_place(&cluster, 2, 5).await;

    until("it is mended", async || cluster.metric(2, "barelog_repairs_total").await == 1.0).await;
    assert_eq!(cluster.node(2).damage(), []);
}

#[tokio::test]
async fn a_new_node_gets_all_records_although_the_primarys_copy_has_old_rot() {
    let cluster = Plan { spares: 1, ..Plan::default() }.start().await;
    let records = fill(&cluster, 20).await;
    let primary = cluster.primary("orders").await;
    rot_in_place(&cluster, primary, 1).await;
    cluster.node(primary).restart().await;
    cluster.healthy().await;
    cluster.promote(primary, "orders").await;

    cluster.node(4).start().await;
    add(&cluster, 1, 4, 4).await.ok();

    cluster.settles_on(&[1, 2, 3, 4]).await;
    cluster.applies(4, "orders", 0..20).await;
    assert!(records.iter().all(|record| cluster.node(4).has_written(record)));
    assert!(!cluster.node(primary).log().contains("is reopened"));
    all_verify_after_a_scrub(&cluster).await;
}

#[tokio::test]
async fn a_record_that_rots_on_every_node_costs_only_itself() {
    let cluster = Plan { spares: 1, ..Plan::default() }.start().await;
    fill(&cluster, 20).await;
    checkpoint_and_kill_all(&cluster).await;
    cluster.initial_nodes().for_each(|id| cluster.node(id).rot(&record(7)));

    cluster.launch().await;

    let orders = cluster.client().partition("orders").unwrap();
    assert_eq!(orders.append(record(20)).await.unwrap(), 20);
    for offset in 0..=20 {
        match (offset, orders.get(offset as u64).await) {
            (7, read) => assert_eq!(read.unwrap_err().lost_until(), Some(8)),
            (_, read) => assert_eq!(read.unwrap().unwrap(), record(offset)),
        }
    }
    cluster.node(4).start().await;
    add(&cluster, 1, 4, 4).await.ok();
    cluster.applies(4, "orders", 0..21).await;
}

#[tokio::test]
async fn damage_that_the_peers_have_trimmed_is_replaced_by_their_snapshot() {
    let cluster = Cluster::of(3).await;
    fill(&cluster, 20).await;
    cluster.scrub(3).await;
    cluster.node(3).kill();
    cluster.node(3).rot(&record(4));
    let orders = cluster.client().partition("orders").unwrap();
    orders.trim(20).await.unwrap();
    for id in [1, 2] {
        until("the log is purged", async || {
            cluster.scrub(id).await;
            let (node, store) = (cluster.node(id), barelog::Options::default().read_only(true));
            barelog::Store::open(&node.store, store).is_ok_and(|store| {
                store.partition("group-1").unwrap().offsets().unwrap().start > 20
            })
        })
        .await;
    }

    cluster.node(3).start().await;

    orders.append("later").await.unwrap();
    cluster.applies(3, "orders", 20..21).await;
    all_verify_after_a_scrub(&cluster).await;
}

#[tokio::test]
async fn a_node_alone_that_loses_part_of_its_metadata_serves_its_partitions_and_deletes_none() {
    let cluster = Cluster::of(1).await;
    let client = cluster.client();
    for name in ["<first>", "<second>", "<third>"] {
        client.partition(name).unwrap().append("kept").await.unwrap();
    }
    client.partition("<second>").unwrap().delete().await.unwrap();
    cluster.node(1).stop().await;
    cluster.node(1).rot("<first>");

    cluster.node(1).start().await;

    cluster.node(1).logs("this part of the metadata").await;
    assert_eq!([cluster.records("<first>").await, cluster.records("<third>").await], [["kept"]; 2]);
    cluster.http(1).get("/health").await.refused_saying("unavailable", "metadata is damaged");
}

#[tokio::test]
async fn a_node_alone_goes_on_whichever_entry_of_a_partition_rots() {
    let cluster = Cluster::of(1).await;
    fill(&cluster, 3).await;
    let node = cluster.node(1);
    node.stop().await;
    let (intact, mut concerned) =
        (std::fs::read(&node.store).unwrap(), std::collections::BTreeSet::new());
    for place in node.places_of("span").into_iter().flat_map(|span| span.step_by(16)) {
        if !node.flip_only(&intact, place).is_some_and(|entry| concerned.insert(entry)) {
            continue;
        }
        node.start().await;
        let orders = cluster.client().partition("orders").unwrap();
        assert_eq!(orders.append("later").await.unwrap(), 3);
        let reads = futures_util::future::join_all((0..3).map(|offset| orders.get(offset))).await;
        assert!(reads.iter().filter(|read| read.is_err()).count() <= 1, "{reads:?}");
        node.kill();
    }
    // The members, the first primary's blank, the session and the records.
    assert_eq!(concerned.len(), 6);
}
