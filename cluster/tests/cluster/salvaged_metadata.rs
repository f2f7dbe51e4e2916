//! A node whose store was salvaged, while its copy of the metadata catches up.

use std::time::{Duration, Instant};

use crate::placement::{placed, shares};
use crate::rig::{Cluster, Node, Plan, until};

/// Node 3 had the only replicas of two partitions, and the later one is deleted. After a crash, the
/// node's catalog begins in a state that lists both.
struct Deletion {
    cluster: Cluster,
    kept: String,
    deleted: String,
}

impl Deletion {
    async fn new() -> Self {
        let cluster = Plan { flags: &["--replicas=1"], ..Plan::default() }.start().await;
        for name in ["a", "b", "c", "d", "e", "f"] {
            cluster.client().partition(name).unwrap().create().await.unwrap();
        }
        cluster.rests(|now| shares(now) == [2; 3]).await;
        let held = cluster.has_replicas(1).await.into_iter().filter(|(_, nodes)| nodes == &[3]);
        let [kept, deleted] = Vec::from_iter(held.map(|(name, _)| name)).try_into().unwrap();
        cluster.node(3).stop().await;
        cluster.node(3).start().await;
        cluster.client().partition(&deleted).unwrap().delete().await.unwrap();
        until("its log is gone", async || incarnations(cluster.node(3)).len() == 1).await;
        Self { cluster, kept, deleted }
    }

    /// The node can ask its peers, and does not hear from them what is committed. Meanwhile the
    /// deleted name is written to.
    async fn start_behind_and_lose_nothing(&self) {
        let Self { cluster, kept, deleted } = self;
        cluster.client().members().await.unwrap();
        cluster.others(3).iter().for_each(|&peer| cluster.link(peer, 3).hold());
        cluster.node(3).start().await;
        until("it serves", async || cluster.leads(3, kept).await).await;
        let (began, mut acknowledged) = (Instant::now(), Vec::new());
        while began.elapsed() < Duration::from_secs(3) {
            let record = acknowledged.len().to_string();
            if cluster.http(3).append(deleted, record.clone()).await.is_ok() {
                acknowledged.push(record);
            }
        }
        cluster.heal_network();
        cluster.healthy().await;
        cluster.client().partition(deleted).unwrap().append("last").await.unwrap();
        acknowledged.push("last".into());
        cluster.rests(|_| true).await;
        let left = cluster.records(deleted).await;
        assert!(acknowledged.iter().all(|record| left.contains(record)), "{left:?} are left");
    }
}

/// Those of the replicas of partitions that its store has.
fn incarnations(node: &Node) -> Vec<u64> {
    let logs = node.read_only().partitions().unwrap();
    logs.iter().filter_map(|log| log.name().split_once('.')?.1.parse().ok()).collect()
}

#[tokio::test]
async fn a_salvaged_node_does_not_bring_back_the_only_replica_of_a_deleted_partition() {
    let deletion = Deletion::new().await;
    let kept = deletion.cluster.client().partition(&deletion.kept).unwrap();
    let node = deletion.cluster.node(3);
    let groups = node.kill_with_a_long_wal(async || drop(kept.append("filler").await)).await;
    node.flip(groups[groups.len() - 15].start + 20);

    deletion.start_behind_and_lose_nothing().await;

    assert!(node.log().contains("the store is salvaged"));
}

#[tokio::test]
async fn a_replica_that_a_salvage_did_not_count_is_not_brought_back_after_a_later_crash() {
    let deletion = Deletion::new().await;
    let node = deletion.cluster.node(3);
    node.kill();
    // A salvage leaves this if a hole has taken the count of the later replica.
    let kept = incarnations(node)[0];
    node.edit("node", "incarnation", |_| postcard::to_allocvec(&kept).unwrap());
    node.edit("node", "salvaged", |_| vec![1]);
    node.start().await;
    let has_caught_up = || {
        let store = node.read_only();
        store.existing_partition("node").unwrap().metadata(b"salvaged").unwrap() == Some(vec![0])
    };
    until("its catalog is current", async || has_caught_up()).await;
    node.kill();

    deletion.start_behind_and_lose_nothing().await;
}

#[tokio::test]
async fn a_replica_that_a_salvaged_node_was_making_again_when_it_crashed_gives_no_vote() {
    for entries in [1, 0] {
        let cluster = Cluster::of(3).await;
        let orders = cluster.client().partition("orders").unwrap();
        orders.append("first").await.unwrap();
        cluster.applies(2, "orders", 0..1).await;
        cluster.node(2).kill();
        orders.append("second").await.unwrap();
        cluster.node(3).stop().await;
        cluster.node(1).kill();
        cluster.node(3).blank_log(entries);
        cluster.node(3).edit("node", "salvaged", |_| vec![1]);

        cluster.node(2).start().await;
        cluster.node(3).start().await;

        let hasty = cluster.client().with_deadline(Duration::from_secs(4));
        assert!(hasty.partition("orders").unwrap().append("too soon").await.is_err());
        cluster.node(1).start().await;
        cluster.applies(3, "orders", 0..2).await;
        assert_eq!(cluster.records("orders").await, ["first", "second"]);
    }
}

#[tokio::test]
async fn a_learner_that_has_forgotten_the_primary_finds_it_in_an_idle_cluster() {
    let cluster = placed(6, &["--replicas=3", "--election-timeout=1.5"]).start().await;
    let overview = cluster
        .rests(|now| now.nodes.iter().filter(|node| node.votes_on_metadata).count() == 5)
        .await;
    let learner = overview.nodes.iter().find(|node| !node.votes_on_metadata).unwrap();
    let learner = cluster.node(learner.node);
    // Any entry would tell it, and a new cluster goes on writing some for a while.
    tokio::time::sleep(Duration::from_secs(6)).await;
    learner.stop().await;
    // The vote that a salvaged log takes from its peers is not a committed one.
    learner.edit("group-0", "raft/vote", |mut vote| {
        assert_eq!(vote.pop(), Some(1));
        [vote, vec![0]].concat()
    });

    learner.start().await;

    cluster.healthy().await;
}
