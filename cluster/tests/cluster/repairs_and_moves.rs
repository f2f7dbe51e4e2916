//! Damage to replicas whose groups change their members, or have done so.

use std::collections::BTreeSet;

use barelog_client::{ErrorKind, Partition};

use crate::moves::{make_large, move_under_way};
use crate::placement::placed;
use crate::rig::{Cluster, NodeId, until};

fn text(number: u64) -> String {
    format!("record {number};")
}

async fn append(partition: &Partition, numbers: std::ops::Range<u64>) {
    for number in numbers {
        assert_eq!(partition.append(text(number)).await.unwrap(), number);
    }
}

async fn check(partition: &Partition, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        assert_eq!(partition.get(number).await.unwrap().unwrap(), text(number));
    }
}

async fn remove_by_force(cluster: &Cluster, id: NodeId) {
    until("it is removed", async || cluster.client().remove_member_by_force(id).await.is_ok())
        .await;
}

/// Kills all nodes, and damages an acknowledged group in the WAL of each of these, in a place of its own. A checkpoint
/// may empty a WAL at any time, so `write` is called until all have enough.
async fn crash_with_rotten_wals(cluster: &Cluster, ids: &[NodeId], mut write: impl AsyncFnMut()) {
    let groups = |id| cluster.node(id).places_of("group");
    until("the WALs have enough groups", async || {
        write().await;
        cluster.initial_nodes().for_each(|id| cluster.node(id).pause());
        let is_enough = ids.iter().all(|&id| groups(id).len() > 30);
        for node in cluster.initial_nodes().map(|id| cluster.node(id)) {
            if is_enough { node.kill() } else { node.resume() }
        }
        is_enough
    })
    .await;
    for (number, &id) in ids.iter().enumerate() {
        let groups = groups(id);
        cluster.node(id).flip(groups[groups.len() - 15 - 6 * number].start + 20);
    }
}

#[tokio::test]
async fn a_sole_voter_loses_only_the_damaged_entry_whether_its_learner_is_behind_or_gone() {
    for is_gone in [false, true] {
        let cluster = placed(3, &["--replicas=1", "--move-rate=1MiB"]).start().await;
        let (holders, _) = make_large(&cluster, 24).await;
        let (holder, large) =
            (cluster.node(holders[0]), cluster.client().partition("large").unwrap());
        cluster.client().set_draining(holder.id, true).await.unwrap();
        let learner = move_under_way(&cluster).await.to[0];
        append(&large, 24..29).await;
        cluster.scrub(holder.id).await;
        holder.kill();
        holder.rot(&text(25));
        if is_gone {
            cluster.node(learner).kill();
        }

        holder.start().await;
        if is_gone {
            holder.logs("not all of the peers").await;
            remove_by_force(&cluster, learner).await;
        }

        append(&large, 29..30).await;
        check(&large, [24, 26, 27, 28]).await;
        assert_eq!(large.get(25).await.unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[tokio::test]
async fn salvaged_nodes_do_not_wait_for_a_store_that_has_left() {
    let cluster = Cluster::of(3).await;
    let (orders, old_store) =
        (cluster.client().partition("orders").unwrap(), cluster.store_id(3).await);
    append(&orders, 0..50).await;
    cluster.node(3).kill();
    cluster.node(3).rot_in("group", &text(5));
    cluster.node(3).start().await;
    until("the store is replaced", async || cluster.store_id(3).await != old_store).await;
    cluster.settles_on(&[1, 2, 3]).await;
    let mut next = 50;
    crash_with_rotten_wals(&cluster, &[1, 2, 3], async || {
        append(&orders, next..next + 40).await;
        next += 40;
    })
    .await;

    cluster.launch().await;

    cluster.healthy().await;
    assert!(
        cluster.initial_nodes().all(|id| cluster.node(id).log().contains("the store is salvaged"))
    );
    append(&orders, next..next + 1).await;
    check(&orders, 0..=next).await;
}

#[tokio::test]
async fn a_store_is_not_given_up_while_its_group_has_a_quorum_only_with_a_fenced_replica() {
    let cluster = placed(5, &["--replicas=3"]).start().await;
    let orders = cluster.client().partition("orders").unwrap();
    append(&orders, 0..50).await;
    let (mut followers, primary) =
        (cluster.has_replicas(3).await.remove("orders").unwrap(), cluster.primary("orders").await);
    followers.retain(|&id| id != primary);
    for &id in &followers {
        cluster.applies(id, "orders", 0..50).await;
    }
    followers.iter().for_each(|&id| cluster.node(id).kill());
    followers.iter().for_each(|&id| cluster.node(id).rot_in("group", &text(id)));

    cluster.node(followers[0]).start().await;
    cluster.node(followers[0]).logs("waits for all other members").await;
    cluster.node(followers[1]).start().await;

    until("it takes writes", async || orders.append_at(50, &[text(50)]).await.is_ok()).await;
    check(&orders, 0..51).await;
}

#[tokio::test]
async fn the_metadata_is_salvaged_without_its_learners() {
    let cluster = placed(6, &["--replicas=3"]).start().await;
    let overview = cluster
        .rests(|now| now.nodes.iter().filter(|node| node.votes_on_metadata).count() == 5)
        .await;
    let (voters, learners): (Vec<_>, Vec<_>) =
        overview.nodes.iter().partition(|node| node.votes_on_metadata);
    let (salvaged, mut names) = (Vec::from_iter(voters[..3].iter().map(|voter| voter.node)), 0..);
    crash_with_rotten_wals(&cluster, &salvaged, async || {
        for number in names.by_ref().take(8) {
            cluster.client().partition(&text(number)).unwrap().create().await.unwrap();
        }
    })
    .await;

    for id in cluster.initial_nodes().filter(|&id| id != learners[0].node) {
        cluster.node(id).start().await;
    }

    let later = cluster.client().partition("later").unwrap();
    until("a partition can be made", async || later.create().await.is_ok()).await;
    assert!(salvaged.iter().all(|&id| cluster.node(id).log().contains("the store is salvaged")));
}

#[tokio::test]
async fn an_only_replica_that_has_moved_goes_on_whichever_entry_rots() {
    let cluster = placed(2, &["--replicas=1"]).start().await;
    let orders = cluster.client().partition("orders").unwrap();
    append(&orders, 0..1).await;
    let first = cluster.has_replicas(1).await["orders"][0];
    cluster.client().set_draining(first, true).await.unwrap();
    cluster.rests(|now| now.nodes[first as usize - 1].duty == "drained").await;
    let node = cluster.node(cluster.peers_of(first)[0]);
    cluster.node(first).stop().await;
    node.stop().await;
    let (intact, mut concerned) = (std::fs::read(&node.store).unwrap(), BTreeSet::new());

    let places =
        Vec::from_iter(node.places_of("span").into_iter().flat_map(|span| span.step_by(16)));
    for place in places.into_iter().rev() {
        if !node.flip_only(&intact, place).is_some_and(|entry| concerned.insert(entry)) {
            continue;
        }
        node.start().await;
        assert_eq!(orders.append("later").await.unwrap(), 1, "{concerned:?}");
        node.kill();
        // These are the end of the move, and what follows it.
        if concerned.len() == 4 {
            return;
        }
    }
    panic!("the log has too few entries: {concerned:?}");
}

#[tokio::test]
async fn a_replica_that_is_gone_is_made_again_although_the_others_have_lost_an_entry() {
    let cluster = placed(4, &["--replicas=3"]).start().await;
    let orders = cluster.client().partition("orders").unwrap();
    append(&orders, 0..5).await;
    let holders = cluster.has_replicas(3).await.remove("orders").unwrap();
    for &id in &holders {
        cluster.applies(id, "orders", 0..5).await;
    }
    for &id in &holders {
        cluster.node(id).stop().await;
    }
    for &id in &holders[1..] {
        cluster.node(id).rot(&text(2));
        cluster.node(id).start().await;
    }

    remove_by_force(&cluster, holders[0]).await;

    cluster.rests(|now| now.nodes.iter().all(|node| node.replicas == 1)).await;
    check(&orders, [0, 1, 3, 4]).await;
    assert_eq!(orders.get(2).await.unwrap_err().kind(), ErrorKind::Damaged);
}
