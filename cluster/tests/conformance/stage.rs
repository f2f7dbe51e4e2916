//! What a scenario plays on: a cluster, proxies in front of it, and one client.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::adapter::{Adapter, Call};
use crate::proxy::Proxies;
use crate::rig::{Cluster, NodeId, Plan, until};

pub(crate) struct Stage {
    pub(crate) client: Adapter,
    pub(crate) proxies: Proxies,
    pub(crate) cluster: Cluster,
}

/// Timeouts that a loaded machine does not reach, with these options on top.
pub(crate) fn patient(mut options: Value) -> Value {
    for name in ["attempt_timeout_ms", "connect_timeout_ms"] {
        options.as_object_mut().unwrap().entry(name).or_insert(20_000.into());
    }
    options
}

pub(crate) fn encode(record: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(record)
}

pub(crate) fn decode(record: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(record.as_str().unwrap()).unwrap()
}

impl Stage {
    /// One node, with a proxy in front.
    pub(crate) async fn plain(language: &str) -> Self {
        Self::of_one(language, 1, patient(json!({}))).await
    }

    /// One node, which so many proxies make look like several.
    pub(crate) async fn of_one(language: &str, proxies: usize, options: Value) -> Self {
        Self::start(language, Plan { nodes: 1, ..Plan::default() }, &vec![1; proxies], options)
            .await
    }

    /// The client's roster has a proxy for each of these nodes. The cluster has the empty partition `p`.
    pub(crate) async fn start(
        language: &str,
        plan: Plan,
        nodes: &[NodeId],
        options: Value,
    ) -> Self {
        let client = Adapter::start(language, &[]);
        let cluster = start_cluster(plan).await;
        let proxies =
            Proxies::start(nodes.iter().map(|&id| cluster.node(id).address).collect(), None).await;
        let stage = Self { client, proxies, cluster };
        stage.open(0..nodes.len(), options).await;
        stage
    }

    /// Gives the adapter a new client, of these proxies.
    pub(crate) async fn open(&self, proxies: impl IntoIterator<Item = usize>, mut options: Value) {
        let addresses = Vec::from_iter(
            proxies.into_iter().map(|node| self.proxies.link(node).address.to_string()),
        );
        options["roster"] = format!("http://{}", addresses.join(",")).into();
        self.call("open", options).await.ok();
    }

    pub(crate) fn call(&self, operation: &str, arguments: Value) -> Call {
        self.client.call(operation, arguments)
    }

    pub(crate) fn ask(&self, operation: &str) -> Call {
        self.call(operation, json!({}))
    }

    pub(crate) fn append(&self, record: &str) -> Call {
        self.call("append", json!({ "record": encode(record) }))
    }

    /// A write that must not be sent again.
    pub(crate) fn trim(&self) -> Call {
        self.call("trim", json!({ "before": "0" }))
    }

    /// Those of `p`, asked of the cluster directly.
    pub(crate) async fn records(&self) -> Vec<String> {
        self.cluster.records("p").await
    }

    pub(crate) async fn next_offset(&self) -> u64 {
        self.cluster.client().partition("p").unwrap().info().await.unwrap().next_offset
    }
}

/// It has adopted the current version, and has the empty partition `p`.
pub(crate) async fn start_cluster(plan: Plan) -> Cluster {
    let cluster = Plan { relayed: false, ..plan }.start().await;
    for id in cluster.initial_nodes() {
        until("version 2 is adopted", async || {
            cluster.http(id).get("/v1/version").await.json()["version"] == 2
        })
        .await;
    }
    cluster.http(1).put("/v1/partitions/p", "").served().await.ok();
    cluster
}
