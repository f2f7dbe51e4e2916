//! What a cluster tells of itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use barelog_client::{Fetch, Overview, Status};

use super::{Cluster, NodeId, TIMEOUT, eventually, until};

impl Cluster {
    /// What the node knows by itself, if it answers.
    pub(crate) async fn view(&self, id: NodeId) -> Option<Status> {
        serde_json::from_slice(&self.http(id).get("/v1/status?local=true").send().await.ok()?.body)
            .ok()
    }

    /// The offsets that the node's own replica has applied.
    pub(crate) async fn replica(&self, id: NodeId, partition: &str) -> Option<Range<u64>> {
        let found = self.view(id).await?.partitions.into_iter().find(|it| it.name == partition)?;
        Some(found.first_offset..found.next_offset)
    }

    pub(crate) async fn applies(&self, id: NodeId, partition: &str, offsets: Range<u64>) {
        let has = async || self.replica(id, partition).await.as_ref() == Some(&offsets);
        until(&format!("node {id} has {offsets:?} of {partition}"), has).await;
    }

    /// Whether a quorum has just confirmed it as the primary.
    pub(crate) async fn leads(&self, id: NodeId, partition: &str) -> bool {
        let asked = self.http(id).get(format_args!("/v1/partitions/{partition}")).unforwarded();
        asked.send().await.is_ok_and(|answer| answer.is_ok())
    }

    /// Waits for one. No node may be paused.
    pub(crate) async fn primary(&self, partition: &str) -> NodeId {
        self.primary_among(&self.running().collect::<Vec<_>>(), partition).await
    }

    pub(crate) async fn primary_among(&self, ids: &[NodeId], partition: &str) -> NodeId {
        eventually(&format!("one of {ids:?} leads {partition}"), async || {
            for &id in ids {
                if self.leads(id, partition).await {
                    return Some(id);
                }
            }
            None
        })
        .await
    }

    /// Makes one of three running nodes the primary: of the two that are left to elect one, it has
    /// the longer log. The network is whole afterwards.
    pub(crate) async fn promote(&self, id: NodeId, partition: &str) {
        until(&format!("node {id} is promoted"), async || {
            let primary = self.primary(partition).await;
            if primary == id {
                return true;
            }
            let third = self.others(id).into_iter().find(|&other| other != primary).unwrap();
            self.isolate(third);
            let entry =
                self.http(primary).post(format_args!("/v1/partitions/{partition}/sessions"), "");
            if entry.unforwarded().await.is_ok() {
                self.isolate(primary);
                self.link(id, third).release();
                self.link(third, id).release();
                self.primary_among(&[id, third], partition).await;
            }
            self.heal_network();
            false
        })
        .await;
    }

    /// Waits until every group has these voters.
    pub(crate) async fn settles_on(&self, ids: &[NodeId]) {
        until(&format!("the members are {ids:?}"), async || {
            let listed = self.http(ids[0]).get("/v1/members").await.json();
            let members = listed["members"].as_array().into_iter().flatten();
            listed["settled"] == true && members.map(|member| &member["node"]).eq(ids)
        })
        .await;
    }

    /// Waits until nothing moves and every partition is whole, and this holds too.
    pub(crate) async fn rests(&self, holds: impl Fn(&Overview) -> bool) -> Overview {
        let client = self.client();
        let is_whole = |now: &Overview| {
            now.settled && now.unavailable.is_empty() && now.under_replicated.is_empty()
        };
        let (mut last, began) = (None, Instant::now());
        eventually("the cluster is at rest", async || {
            let now = client.overview().await.ok();
            if began.elapsed() > TIMEOUT / 2 && now != last {
                println!("{now:?}");
            }
            last.clone_from(&now);
            now.filter(|now| is_whole(now) && holds(now))
        })
        .await
    }

    /// The running nodes whose own status lists each partition.
    pub(crate) async fn holders(&self) -> BTreeMap<String, Vec<NodeId>> {
        let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in self.running() {
            for partition in self.view(id).await.into_iter().flat_map(|view| view.partitions) {
                holders.entry(partition.name).or_default().push(id);
            }
        }
        holders
    }

    /// Waits until the running nodes have so many replicas of each partition, and returns them.
    pub(crate) async fn has_replicas(&self, count: usize) -> BTreeMap<String, Vec<NodeId>> {
        let has_all =
            |holders: &BTreeMap<_, Vec<_>>| holders.values().all(|nodes| nodes.len() == count);
        eventually(&format!("each partition has {count} replicas"), async || {
            Some(self.holders().await).filter(has_all)
        })
        .await
    }

    /// A sample of `/metrics`, named with its labels. One that is absent is 0.
    pub(crate) async fn metric(&self, id: NodeId, sample: &str) -> f64 {
        let answer = self.http(id).get("/metrics").await;
        let mut lines = str::from_utf8(answer.bytes()).unwrap().lines();
        let value = lines.find_map(|line| line.strip_prefix(sample)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// Has a node scrub its store until nothing is left to mend. Returns how much was mended.
    pub(crate) async fn scrub(&self, id: NodeId) -> usize {
        let mut mended = 0;
        until(&format!("node {id} is mended"), async || {
            let found = self.http(id).post("/v1/scrub", "").served().await.ok();
            mended += found["mended"].as_array().unwrap().len();
            found["unmended"].as_array().unwrap().is_empty()
        })
        .await;
        mended
    }

    /// The id of the store that the roster names for a node.
    pub(crate) async fn store_id(&self, id: NodeId) -> String {
        let members = self.client().members().await.unwrap().members;
        members.into_iter().find(|member| member.node == id).unwrap().store_id.unwrap()
    }

    /// All records that are kept, as text.
    pub(crate) async fn records(&self, partition: &str) -> Vec<String> {
        let partition = self.client().partition(partition).unwrap();
        let (mut records, mut fetch) = (Vec::new(), Fetch::first());
        loop {
            let fetched = partition.fetch(fetch).await.unwrap();
            records
                .extend(fetched.records.iter().map(|it| String::from_utf8_lossy(&it.data).into()));
            if fetched.next_offset >= fetched.end_offset {
                return records;
            }
            fetch = Fetch::from(fetched.next_offset);
        }
    }
}
