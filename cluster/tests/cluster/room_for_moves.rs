//! Moves to and from nodes that are short of room.

use std::time::Duration;

use barelog_client::Client;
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

async fn turned_back(client: &Client, from: NodeId) {
    until("the move is turned back", async || {
        let overview = client.overview().await;
        overview.is_ok_and(|now| now.moves.iter().all(|one| !one.to.contains(&from)))
    })
    .await;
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

    turned_back(&cluster.client(), small).await;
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

/// Writes to the partition until this node is well under the 16 MiB of room at which moves stop.
async fn crowd(cluster: &Cluster, primary: NodeId, small: NodeId) {
    until("it has no room for moves", async || {
        let room = cluster.metric(small, "barelog_store_room_bytes").await as usize;
        let size = if room > 28 * MIB { MIB } else { MIB / 4 };
        cluster.http(primary).append("large", vec![0; size]).await.is_ok() && room < 13 * MIB
    })
    .await;
}

/// Nodes 1 to 3 have the partition, and a move is to take it from node 3 to node 4.
struct LateMove {
    cluster: Cluster,
    /// Of the partition. It is node 1 or 2, and the other of those is the metadata's.
    primary: NodeId,
}

impl LateMove {
    const OLD: NodeId = 3;
    const NEW: NodeId = 4;

    async fn new(old_size: &str, new_size: &str) -> Self {
        let flags = &["--replicas=3", "--move-rate=8MiB", "--election-timeout=1.5"];
        let cluster = Plan { nodes: 2, spares: 2, flags, ..Plan::default() }.start().await;
        fill_large(&cluster, 1).await;
        add_node(&cluster, Self::OLD, old_size).await;
        cluster.has_replicas(3).await;
        fill_large(&cluster, 20).await;
        add_node(&cluster, Self::NEW, new_size).await;
        let primary = eventually("the primaries are nodes 1 and 2", async || {
            let planner = cluster.rests(|_| true).await.metadata_primary?;
            let primary = cluster.primary("large").await;
            if primary + planner != 3 {
                cluster.node(primary.max(planner)).restart().await;
            }
            (primary + planner == 3).then_some(primary)
        });
        Self { primary: primary.await, cluster }
    }

    fn planner(&self) -> Client {
        self.cluster
            .client_of([self.cluster.node(3 - self.primary).address], self.cluster.options())
    }

    /// The primary completes the move, and cannot tell the metadata. Its commits then need the new replica.
    async fn complete_unheard(&self) {
        let (cluster, primary) = (&self.cluster, self.primary);
        self.planner().set_draining(Self::OLD, true).await.unwrap();
        move_under_way(cluster).await;
        cluster.link(primary, 3 - primary).cut();
        cluster.link(3 - primary, primary).cut();
        until("the old replica is sent nothing more", async || {
            cluster.http(primary).append("large", "more").await;
            let end = async |id| cluster.replica(id, "large").await.unwrap().end;
            end(Self::NEW).await > end(Self::OLD).await + 20
        })
        .await;
    }
}

#[tokio::test]
async fn a_new_replica_that_has_its_vote_takes_entries_although_it_has_no_room_for_moves() {
    let late = LateMove::new("1GiB", "64MiB").await;
    let LateMove { cluster, primary } = &late;
    late.complete_unheard().await;

    crowd(cluster, *primary, LateMove::NEW).await;

    let offset = cluster.http(*primary).append("large", "last").served().await.offset();
    cluster.applies(LateMove::NEW, "large", 0..offset + 1).await;
}

#[tokio::test]
async fn a_late_turn_back_gives_the_old_replica_its_vote_again_although_it_has_no_room_for_moves() {
    let late = LateMove::new("64MiB", "1GiB").await;
    let (cluster, planner) = (&late.cluster, late.planner());
    crowd(cluster, late.primary, LateMove::OLD).await;
    late.complete_unheard().await;

    planner.set_draining(LateMove::OLD, false).await.unwrap();
    planner.set_draining(LateMove::NEW, true).await.unwrap();
    turned_back(&planner, LateMove::NEW).await;
    cluster.heal_network();

    cluster.rests(|now| now.nodes[LateMove::NEW as usize - 1].duty == "drained").await;
    assert_eq!(cluster.has_replicas(3).await["large"], [1, 2, LateMove::OLD]);
}
