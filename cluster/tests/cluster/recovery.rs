//! Restarts, and the repair of logs that differ.

use crate::rig::{Cluster, MIB, NodeId, Plan, eventually, until};

#[tokio::test]
async fn the_same_client_writes_on_after_a_follower_and_then_the_primary_restart() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    let written: Vec<_> = (0..21).map(|number| format!("order {number}")).collect();
    for (offset, record) in (0..20).zip(&written) {
        assert_eq!(orders.append(record).await.unwrap(), offset);
    }
    let primary = cluster.primary("orders").await;

    cluster.node(cluster.others(primary)[0]).restart().await;
    cluster.node(primary).restart().await;

    assert_eq!(orders.append(&written[20]).await.unwrap(), 20);
    for (offset, record) in (0..).zip(&written) {
        assert_eq!(orders.get(offset).await.unwrap().unwrap(), record);
    }
}

/// Leaves `record` uncommitted in the log of the primary alone, on its way to the others, and kills
/// that primary. Returns which it was.
async fn strand(cluster: &Cluster, record: &'static str) -> NodeId {
    let live: Vec<_> = cluster.running().collect();
    let pairs = live.iter().flat_map(|&from| live.iter().map(move |&to| (from, to)));
    let links: Vec<_> = pairs.filter(|(from, to)| from != to).collect();
    links.iter().for_each(|&(from, to)| cluster.link(from, to).hold_from(record));
    let (primary, append) =
        eventually("a primary has sent the record to all followers", async || {
            let primary = cluster.primary("orders").await;
            let append =
                tokio::spawn(cluster.http(primary).append("orders", record).unforwarded().send());
            let outgoing = || links.iter().filter(|(from, _)| *from == primary);
            let is_sent = || outgoing().all(|&(from, to)| cluster.link(from, to).holds(record));
            until("it is sent or refused", async || is_sent() || append.is_finished()).await;
            is_sent().then_some((primary, append))
        })
        .await;
    until("the primary has written it", async || cluster.node(primary).has_written(record)).await;
    cluster.node(primary).kill();

    assert!(!append.await.unwrap().is_ok_and(|answer| answer.is_ok() || answer.is_not_stored()));
    assert!(cluster.running().all(|follower| !cluster.node(follower).has_written(record)));
    primary
}

/// A cluster with one record in `orders`, and one node down.
async fn two_of_three() -> Cluster {
    let cluster = Cluster::of(3).await;
    cluster.client().partition("orders").unwrap().append("first").await.unwrap();
    cluster.node(cluster.others(cluster.primary("orders").await)[0]).kill();
    cluster
}

/// What it had sent is lost.
async fn rejoin(cluster: &Cluster, id: NodeId) {
    cluster.isolate(id);
    cluster.heal_network();
    cluster.node(id).start().await;
}

#[tokio::test]
async fn the_one_live_follower_gets_the_uncommitted_suffix_of_a_primary_that_rejoins() {
    let cluster = two_of_three().await;
    let primary = strand(&cluster, "the suffix").await;
    let follower = cluster.running().next().unwrap();

    rejoin(&cluster, primary).await;

    // No new write is needed to carry it along.
    cluster.applies(follower, "orders", 0..2).await;
    assert_eq!(cluster.client().partition("orders").unwrap().append("last").await.unwrap(), 2);
    cluster.node(primary).kill();
    let third = cluster.others(primary).into_iter().find(|&id| id != follower).unwrap();
    cluster.node(third).start().await;
    assert_eq!(cluster.records("orders").await, ["first", "the suffix", "last"]);
}

#[tokio::test]
async fn a_follower_is_repaired_again_straight_after_a_repair() {
    let cluster = two_of_three().await;
    let orders = cluster.client().partition("orders").unwrap();

    for suffix in ["suffix one", "suffix two", "suffix three"] {
        let primary = strand(&cluster, suffix).await;
        rejoin(&cluster, primary).await;
    }

    assert_eq!(orders.append("last").await.unwrap(), 4);
    let expected = ["first", "suffix one", "suffix two", "suffix three", "last"];
    assert_eq!(cluster.records("orders").await, expected);
}

#[tokio::test]
async fn a_repair_that_stalls_is_begun_again_without_a_restart() {
    let cluster = two_of_three().await;
    let primary = strand(&cluster, "the suffix").await;
    let repair = cluster.link(primary, cluster.running().next().unwrap());
    repair.hang_up();
    cluster.node(primary).start().await;
    until("the repair stalls", async || repair.holds("the suffix")).await;

    // The stalled connection stays open and silent for good, as after a router has forgotten it.
    repair.spare_new_connections();

    assert_eq!(cluster.client().partition("orders").unwrap().append("last").await.unwrap(), 2);
    assert_eq!(cluster.records("orders").await, ["first", "the suffix", "last"]);
}

#[tokio::test]
async fn data_of_an_older_term_that_arrives_late_is_refused() {
    let cluster = Cluster::of(3).await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let deposed = strand(&cluster, "too late").await;
    assert_eq!(orders.append("in its place").await.unwrap(), 1);

    for follower in cluster.others(deposed) {
        let link = cluster.link(deposed, follower);
        assert!(link.holds("too late"));
        link.release();
        until("the follower has read it all, and hung up", async || link.open() == 0).await;
    }

    assert_eq!(orders.append("last").await.unwrap(), 2);
    assert!(cluster.running().all(|id| !cluster.node(id).has_written("too late")));
    rejoin(&cluster, deposed).await;
    cluster.promote(deposed, "orders").await;
    assert_eq!(cluster.records("orders").await, ["first", "in its place", "last"]);
}

#[tokio::test]
async fn a_follower_whose_repair_stalled_catches_up_with_the_next_primary_behind_a_trimmed_log() {
    let cluster = Plan { flags: &["-v"], ..Plan::default() }.start().await;
    let orders = cluster.client().partition("orders").unwrap();
    orders.append("first").await.unwrap();
    let primary = cluster.primary("orders").await;
    let [behind, successor] = cluster.others(primary);
    cluster.link(primary, behind).hold_from("missed");
    cluster.link(successor, behind).hold_from("missed");
    orders.append("missed").await.unwrap();
    for _ in 0..5 {
        orders.append(vec![b'x'; MIB]).await.unwrap();
    }
    orders.append("kept").await.unwrap();
    orders.set_position("kitchen", 3).await.unwrap();
    orders.trim(7).await.unwrap();
    cluster.applies(successor, "orders", 7..8).await;
    cluster.node(successor).logs("the log now begins with a snapshot").await;
    assert_eq!(cluster.replica(behind, "orders").await.unwrap().start, 0);

    cluster.node(primary).kill();
    cluster.link(successor, behind).cut();
    cluster.link(successor, behind).release();

    assert_eq!(orders.append("last").await.unwrap(), 8);
    cluster.node(behind).logs("installed a snapshot").await;
    // What the old primary had sent now arrives before the start of the log.
    cluster.heal_network();
    until("it has arrived", async || cluster.link(primary, behind).open() == 0).await;
    cluster.node(behind).restart().await;
    cluster.node(primary).start().await;
    cluster.promote(behind, "orders").await;
    assert_eq!(cluster.records("orders").await, ["kept", "last"]);
    assert_eq!(orders.position("kitchen").await.unwrap(), Some(3));
}

#[tokio::test]
async fn a_node_that_was_down_learns_of_partitions_that_were_made_and_deleted() {
    let cluster = Cluster::of(3).await;
    let [orders, drafts, notes] =
        ["orders", "drafts", "notes"].map(|name| cluster.client().partition(name).unwrap());
    orders.append_many(&["old", "older"]).await.unwrap();
    drafts.append("draft").await.unwrap();
    cluster.applies(3, "drafts", 0..1).await;
    cluster.node(3).kill();

    for partition in [&orders, &drafts] {
        cluster.primary(partition.name()).await;
        partition.delete().await.unwrap();
    }
    assert_eq!(orders.append("new").await.unwrap(), 0);
    notes.append("note").await.unwrap();
    cluster.node(3).start().await;

    until("it has the partitions of today", async || {
        let partitions = cluster.view(3).await.unwrap().partitions;
        partitions.iter().map(|it| (&*it.name, it.next_offset)).eq([("notes", 1), ("orders", 1)])
    })
    .await;
    assert_eq!(
        cluster.http(3).get("/v1/partitions/orders/records/0").served().await.bytes(),
        b"new"
    );
}
