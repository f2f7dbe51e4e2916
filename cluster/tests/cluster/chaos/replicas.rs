//! Compares the nodes' Raft logs, byte for byte, with no server in between.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use barelog::{Options, Store};

use super::load::PARTITIONS;
use crate::rig::{Cluster, Node, eventually};

/// For each group, the digest of each entry that is kept.
type Logs = BTreeMap<String, BTreeMap<u64, u64>>;

/// Leaves the nodes down, and returns how many entries it found the same on all three.
///
/// A snapshot or an election can add an entry at any time, so the logs get further chances to end at
/// the same one. They may begin at different ones, since each node purges its own.
pub(super) async fn compare(cluster: &Cluster) -> usize {
    eventually("the replicas end at the same entries", async || {
        for listed in cluster.client().list(None).await.unwrap().partitions {
            if PARTITIONS.iter().all(|(name, _)| *name != listed.name) {
                drop(cluster.client().partition(&listed.name).unwrap().delete().await);
            }
        }
        for (name, _) in PARTITIONS {
            let info = cluster.client().partition(name).unwrap().info().await.unwrap();
            for id in cluster.initial_nodes() {
                cluster.applies(id, name, info.first_offset..info.next_offset).await;
            }
        }
        cluster.initial_nodes().for_each(|id| cluster.node(id).pause());
        cluster.initial_nodes().for_each(|id| cluster.node(id).kill());
        let all: Vec<_> = cluster.initial_nodes().map(|id| logs_of(cluster.node(id))).collect();
        // There is one log for each partition, and the metadata's.
        if all.iter().all(|logs| logs.len() == PARTITIONS.len() + 1 && ends(logs) == ends(&all[0]))
        {
            return Some(all[0].keys().map(|group| compare_group(&all, group)).sum());
        }
        println!("the logs end at {:?}", all.iter().map(ends).collect::<Vec<_>>());
        cluster.launch().await;
        cluster.healthy().await;
        None
    })
    .await
}

fn compare_group(all: &[Logs], group: &str) -> usize {
    let mut copies: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (&index, &digest) in all.iter().flat_map(|logs| &logs[group]) {
        copies.entry(index).or_default().push(digest);
    }
    for (index, digests) in &copies {
        assert!(digests.iter().all(|&it| it == digests[0]), "{group} differs at entry {index}");
    }
    copies.values().filter(|digests| digests.len() == all.len()).count()
}

fn ends(logs: &Logs) -> Vec<(&String, Option<&u64>)> {
    logs.iter().map(|(group, log)| (group, log.keys().last())).collect()
}

fn logs_of(node: &Node) -> Logs {
    let store = Store::open(&node.store, Options::default().read_only(true)).unwrap();
    let digest = |entry: barelog::Record| {
        let mut hasher = DefaultHasher::new();
        entry[..].hash(&mut hasher);
        (entry.offset(), hasher.finish())
    };
    let is_kept = |read: &barelog::Result<_>| !matches!(read, Err(barelog::Error::Damaged(gone)) if gone.part == barelog::Part::Lost);
    let groups =
        store.partitions().unwrap().into_iter().filter(|it| it.name().starts_with("group-"));
    let logs: Logs = groups
        .map(|log| {
            (
                log.name().into(),
                log.read(..).filter(is_kept).map(Result::unwrap).map(digest).collect(),
            )
        })
        .collect();
    store.close().unwrap();
    logs
}
