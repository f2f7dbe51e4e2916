//! Begins moves just before the faults strike, and does not wait for them.

use barelog_client::Client;
use fastrand::Rng;

use crate::rig::{Cluster, NodeId, until};

pub(super) const REPLICAS: u64 = 3;

pub(super) struct Operator {
    client: Client,
    rng: Rng,
    drained: Option<NodeId>,
    replicas: u64,
}

impl Operator {
    pub(super) fn new(cluster: &Cluster, rng: Rng) -> Self {
        Self { client: cluster.client(), rng, drained: None, replicas: REPLICAS }
    }

    /// At most one node is drained, and no partition gets fewer replicas than outlive a fault.
    pub(super) async fn act(&mut self, busy: NodeId) -> String {
        match self.drained {
            _ if self.rng.u8(..4) == 0 => self.set_replicas(2 * REPLICAS + 1 - self.replicas).await,
            Some(node) => self.set_draining(node, false).await,
            None => self.set_draining(busy, true).await,
        }
    }

    /// Puts every node back to work, with the first number of replicas.
    pub(super) async fn restore(&mut self) {
        if let Some(node) = self.drained {
            self.set_draining(node, false).await;
        }
        self.set_replicas(REPLICAS).await;
    }

    async fn set_draining(&mut self, node: NodeId, drains: bool) -> String {
        until("the cluster takes the change", async || {
            self.client.set_draining(node, drains).await.is_ok()
        })
        .await;
        self.drained = drains.then_some(node);
        format!("node {node} is {}", if drains { "drained" } else { "put back to work" })
    }

    async fn set_replicas(&mut self, count: u64) -> String {
        until("the cluster takes the change", async || {
            self.client.set_replicas(count).await.is_ok()
        })
        .await;
        self.replicas = count;
        format!("{count} replicas")
    }
}
