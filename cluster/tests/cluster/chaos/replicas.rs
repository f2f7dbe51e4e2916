//! Compares the nodes' Raft logs, byte for byte, with no server in between.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::load::PARTITIONS;
use super::operator::REPLICAS;
use crate::rig::{Cluster, Node, eventually, until};

/// The digest of each entry that is kept.
type Log = BTreeMap<u64, u64>;

/// Leaves the nodes down, and returns how many entries it found the same in all of a group's logs. Each
/// partition must have three.
///
/// A snapshot or an election can add an entry at any time, so the logs get further chances to end at
/// the same one. They may begin at different ones, since each node purges its own.
pub(super) async fn compare(cluster: &Cluster) -> usize {
    let nodes: Vec<_> = cluster.running().map(|id| cluster.node(id)).collect();
    eventually("the replicas end at the same entries", async || {
        delete_all_but_the_loads(cluster).await;
        cluster.rests(|_| true).await;
        until("each replica has applied all", async || have_applied_all(cluster).await).await;
        nodes.iter().for_each(|node| node.pause());
        nodes.iter().for_each(|node| node.kill());
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        nodes
            .iter()
            .flat_map(|node| logs_of(node))
            .for_each(|(group, log)| groups.entry(group).or_default().push(log));
        let ends =
            |logs: &Vec<Log>| Vec::from_iter(logs.iter().map(|log| log.keys().last().copied()));
        let is_whole = |(&group, logs): (&u64, &Vec<Log>)| {
            let count = if group == 0 { nodes.len() } else { REPLICAS as usize };
            ends(logs) == vec![ends(logs)[0]; count]
        };
        // There is one group for each partition, and the metadata.
        if groups.len() == PARTITIONS.len() + 1 && groups.iter().all(is_whole) {
            return Some(groups.iter().map(|(&group, logs)| compare_group(group, logs)).sum());
        }
        println!("the logs end at {:?}", Vec::from_iter(groups.values().map(ends)));
        nodes.iter().for_each(|node| node.spawn());
        cluster.healthy().await;
        None
    })
    .await
}

async fn delete_all_but_the_loads(cluster: &Cluster) {
    for listed in cluster.client().list(None).await.unwrap().partitions {
        if PARTITIONS.iter().all(|(name, _)| *name != listed.name) {
            drop(cluster.client().partition(&listed.name).unwrap().delete().await);
        }
    }
}

/// It looks anew each time, since a move may begin or a late append may arrive.
async fn have_applied_all(cluster: &Cluster) -> bool {
    let holders = cluster.has_replicas(REPLICAS as usize).await;
    for (name, _) in PARTITIONS {
        let info = cluster.client().partition(name).unwrap().info().await.unwrap();
        for &id in &holders[name] {
            if cluster.replica(id, name).await != Some(info.first_offset..info.next_offset) {
                return false;
            }
        }
    }
    true
}

fn compare_group(group: u64, logs: &[Log]) -> usize {
    let mut copies: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (&index, &digest) in logs.iter().flatten() {
        copies.entry(index).or_default().push(digest);
    }
    for (index, digests) in &copies {
        assert!(
            digests.iter().all(|&it| it == digests[0]),
            "group {group} differs at entry {index}"
        );
    }
    copies.values().filter(|digests| digests.len() == logs.len()).count()
}

/// With the number of each one's group.
fn logs_of(node: &Node) -> Vec<(u64, Log)> {
    let store = node.read_only();
    let digest = |entry: barelog::Record| {
        let mut hasher = DefaultHasher::new();
        entry[..].hash(&mut hasher);
        (entry.offset(), hasher.finish())
    };
    let is_kept = |read: &barelog::Result<_>| !matches!(read, Err(barelog::Error::Damaged(gone)) if gone.part == barelog::Part::Lost);
    let groups =
        store.partitions().unwrap().into_iter().filter(|it| it.name().starts_with("group-"));
    let logs = groups
        .map(|log| {
            (
                log.name().split(['-', '.']).nth(1).unwrap().parse().unwrap(),
                log.read(..).filter(is_kept).map(Result::unwrap).map(digest).collect(),
            )
        })
        .collect();
    store.close().unwrap();
    logs
}
