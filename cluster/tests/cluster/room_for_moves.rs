//! Moves to and from nodes that are short of room.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::members::add;
use crate::moves::{check_large, fill_large, move_under_way};
use crate::placement::placed;
use crate::rig::{Cluster, MIB, NodeId, Plan, eventually, until};

/// Adds the next spare, with a store of this size.
async fn add_node(cluster: &Cluster, id: NodeId, size: &str) -> NodeId {
    cluster.node(id).set_flag("--size", size);
    cluster.node(id).start().await;
    add(cluster, 1, id, id).await.ok();
    cluster.settles_on(&Vec::from_iter(1..=id)).await;
    id
}

async fn cannot_move(cluster: &Cluster) {
    until("the status tells that a replica cannot move", async || {
        let overview = cluster.client().overview().await;
        overview.is_ok_and(|now| now.warnings.iter().any(|it| it.contains("cannot move")))
    })
    .await;
}

#[tokio::test]
async fn a_move_that_would_fill_a_node_is_turned_back() {
    let cluster = Plan { spares: 1, ..placed(1, &["--replicas=1"]) }.start().await;
    fill_large(&cluster, 60).await;
    let small = add_node(&cluster, 2, "64MiB").await;

    cluster.client().set_draining(1, true).await.unwrap();

    cannot_move(&cluster).await;
    assert_eq!(cluster.has_replicas(1).await["large"], [1]);
    assert!(!cluster.node(small).log().contains("is reopened"));
    check_large(&cluster, 60).await;
}

#[tokio::test]
async fn a_move_is_turned_back_before_one_large_record_fills_a_node() {
    let flags = &["--replicas=1", "--max-body=32MiB"];
    let cluster = Plan { spares: 1, ..placed(1, flags) }.start().await;
    fill_large(&cluster, 8).await;
    let large = cluster.client().partition("large").unwrap();
    large.append(vec![0; 30 * MIB]).await.unwrap();
    let small = add_node(&cluster, 2, "64MiB").await;

    cluster.client().set_draining(1, true).await.unwrap();

    cannot_move(&cluster).await;
    assert_eq!(cluster.has_replicas(1).await["large"], [1]);
    assert!(!cluster.node(small).log().contains("is reopened"));
    assert_eq!(large.get(8).await.unwrap().unwrap().len(), 30 * MIB);
}

#[tokio::test]
async fn a_learner_that_cannot_be_removed_does_not_fill_its_node_after_the_move_is_turned_back() {
    let flags = &["--replicas=2", "--move-rate=16MiB"];
    let cluster = Plan { nodes: 2, spares: 1, flags, ..Plan::default() }.start().await;
    fill_large(&cluster, 60).await;
    let small = add_node(&cluster, 3, "64MiB").await;
    let primary = cluster.primary("large").await;
    let follower = 3 - primary;
    cluster.client().set_draining(follower, true).await.unwrap();
    move_under_way(&cluster).await;

    // The primary changes no members while a write is in flight, and goes on sending.
    cluster.link(primary, follower).hold_from("<held>");
    let large = cluster.client().partition("large").unwrap();
    let held = tokio::spawn(async move { large.append("<held>").await });

    until("the move is turned back", async || {
        let overview = cluster.client().overview().await;
        overview.is_ok_and(|now| now.moves.iter().all(|one| !one.to.contains(&small)))
    })
    .await;
    // The rest of the log would arrive meanwhile, even at the rate of moves.
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(!cluster.node(small).log().contains("is reopened"));
    cluster.heal_network();
    assert_eq!(held.await.unwrap().unwrap(), 60);
    cannot_move(&cluster).await;
    assert_eq!(cluster.has_replicas(2).await["large"], [1, 2]);
    check_large(&cluster, 60).await;
}

#[tokio::test]
async fn small_records_take_no_more_room_than_they_need() {
    let cluster = Plan { spares: 1, ..placed(1, &["--replicas=1"]) }.start().await;
    let small = cluster.client().partition("small").unwrap();
    let append = async |_| assert!(small.append("x").await.is_ok());
    stream::iter(0..20_000).for_each_concurrent(64, append).await;
    let node = add_node(&cluster, 2, "24MiB").await;

    cluster.client().set_draining(1, true).await.unwrap();

    cluster.rests(|now| now.nodes[0].duty == "drained").await;
    assert_eq!(cluster.has_replicas(1).await["small"], [node]);
}

/// Writes to the partition that the node has, until it has no room for moves, and a little longer.
async fn crowd(cluster: &Cluster, small: NodeId) {
    fill_large(cluster, 28).await;
    let large = cluster.client().partition("large").unwrap();
    until("it is well under the 16 MiB at which moves stop", async || {
        large.append(vec![0; MIB / 4]).await.unwrap();
        let overview = cluster.client().overview().await.unwrap();
        overview.nodes[small as usize - 1].room_bytes.is_some_and(|room| room < 13 * MIB as u64)
    })
    .await;
}

#[tokio::test]
async fn a_voter_takes_entries_on_a_node_that_has_no_room_for_moves() {
    let cluster = Plan { spares: 1, ..placed(1, &["--replicas=2"]) }.start().await;
    fill_large(&cluster, 1).await;
    let small = add_node(&cluster, 2, "64MiB").await;
    assert_eq!(cluster.has_replicas(2).await["large"], [1, small]);

    crowd(&cluster, small).await;

    let offset = cluster.client().partition("large").unwrap().append("last").await.unwrap();
    cluster.applies(small, "large", 0..offset + 1).await;
}

#[tokio::test]
async fn a_late_turn_back_gives_the_old_replica_its_vote_again_although_it_has_no_room_for_moves() {
    let flags = &["--replicas=3", "--move-rate=16MiB", "--election-timeout=1.5"];
    let cluster = Plan { nodes: 2, spares: 2, flags, ..Plan::default() }.start().await;
    fill_large(&cluster, 1).await;
    let old = add_node(&cluster, 3, "64MiB").await;
    cluster.has_replicas(3).await;
    crowd(&cluster, old).await;
    let new = add_node(&cluster, 4, "1GiB").await;
    let (primary, planner) = eventually("the primaries differ", async || {
        let planner = cluster.rests(|_| true).await.metadata_primary?;
        let primary = cluster.primary("large").await;
        if primary != planner && primary != old {
            return Some((primary, planner));
        }
        cluster.node(primary).restart().await;
        None
    })
    .await;
    let asked = cluster.client_of([cluster.node(planner).address], cluster.options());
    asked.set_draining(old, true).await.unwrap();
    move_under_way(&cluster).await;

    // The primary completes the move, and cannot tell the metadata.
    cluster.link(primary, planner).cut();
    cluster.link(planner, primary).cut();
    until("the old replica is sent nothing more", async || {
        cluster.http(primary).append("large", "more").await;
        let end = async |id| cluster.replica(id, "large").await.map_or(0, |kept| kept.end);
        end(new).await > end(old).await + 20
    })
    .await;
    asked.set_draining(old, false).await.unwrap();
    asked.set_draining(new, true).await.unwrap();
    until("the move is turned back", async || {
        asked.overview().await.is_ok_and(|now| now.moves.iter().all(|one| !one.to.contains(&new)))
    })
    .await;
    cluster.heal_network();

    cluster.rests(|now| now.nodes[new as usize - 1].duty == "drained").await;
    assert_eq!(cluster.has_replicas(3).await["large"], [1, 2, old]);
}
