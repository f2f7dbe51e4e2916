//! How a node with a blank store comes to be in a cluster.
//!
//! Only the lowest node of a roster begins a cluster, and only if every node of that roster is blank
//! and was started with `--bootstrap`. So a node that is wiped and started with its old flags cannot
//! begin a second cluster. All other nodes wait for an invitation that names their store.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::forward::ask_others;
use super::persistent::{PersistentState, Rejoin};
use super::tasks::{End, Tasks};
use crate::command::CatalogCommand;
use crate::ids::{Member, NodeId};
use crate::peer::{Call, Channel, Handshake, Peers, Response};

use crate::request::Reply;
use crate::roster::{Cluster, Roster, RosterEntry};

const POLL_EVERY: Duration = Duration::from_millis(20);
/// An obstacle is logged once it has lasted so long. Every node of a new cluster meets some: until
/// its invitation comes, it looks like a node that was wiped.
const LOG_AFTER: Duration = Duration::from_secs(2);
const INVITE_EVERY: Duration = Duration::from_millis(100);
const INVITE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Bootstrap {
    /// `None` while the store is blank. The node then has no groups, and only forwards.
    cluster: Option<Cluster>,
    /// The roster on the command line.
    configured: BTreeMap<NodeId, String>,
    /// Set by the one invitation that a blank node accepts.
    invited: OnceLock<()>,
    persistent: PersistentState,
    peers: Arc<Peers>,
    tasks: Arc<Tasks>,
}

impl Bootstrap {
    pub(super) fn new(
        cluster: Option<Cluster>,
        configured: &BTreeMap<NodeId, String>,
        persistent: &PersistentState,
        peers: &Arc<Peers>,
        tasks: &Arc<Tasks>,
    ) -> Self {
        Self {
            cluster,
            configured: configured.clone(),
            invited: OnceLock::new(),
            persistent: persistent.clone(),
            peers: Arc::clone(peers),
            tasks: Arc::clone(tasks),
        }
    }

    /// Why this node is in no cluster, or `None` if it is in one.
    pub(super) fn obstacle(&self) -> Option<String> {
        let pending = || match self.persistent.rejoin() {
            Ok(Some(_)) => "this one is being rebuilt from its peers".into(),
            _ => self.initial_roster().err().unwrap_or("the cluster is being founded".into()),
        };
        self.cluster.is_none().then(pending)
    }

    /// On a blank node: begins the cluster if that falls to this node, and logs what is in the way.
    pub(super) async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        if let Some(rejoin) = self.persistent.rejoin()? {
            return self.rejoin(rejoin).await;
        }
        let (me, mut standing, mut unlogged_since) = (self.peers.me(), String::new(), None);
        let is_lowest = self.configured.keys().next() == Some(&me.node);
        loop {
            match self.initial_roster() {
                Ok(initial_roster) if is_lowest => {
                    return self.join(Cluster { id: me.store, initial_roster }).await;
                }
                Err(obstacle) if obstacle != standing => {
                    (standing, unlogged_since) = (obstacle, Some(Instant::now()));
                }
                Err(_) if unlogged_since.take_if(|since| since.elapsed() > LOG_AFTER).is_some() => {
                    tracing::info!("{standing}");
                }
                _ => tokio::time::sleep(POLL_EVERY).await,
            }
        }
    }

    /// After a rebuild: asks to take the old store's place, unless an operator has changed that.
    async fn rejoin(&self, Rejoin { replaces }: Rejoin) -> anyhow::Result<()> {
        let me = self.peers.me();
        let ask = |command| ask_others(&self.peers, command);
        loop {
            if let Ok(Reply::Roster(mut roster)) = ask(CatalogCommand::Roster).await {
                let Some(old) =
                    roster.nodes.remove(&me.node).filter(|entry| entry.store == replaces)
                else {
                    return Ok(());
                };
                drop(
                    ask(CatalogCommand::SetNode(
                        me.node,
                        Some(RosterEntry { store: me.store, ..old }),
                    ))
                    .await,
                );
            }
            tokio::time::sleep(INVITE_EVERY).await;
        }
    }

    /// On a member: keeps inviting each of the other members that is still blank.
    pub(super) async fn invite(
        self: Arc<Self>,
        roster: watch::Receiver<Roster>,
    ) -> anyhow::Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        loop {
            let members = roster.borrow().members();
            for member in members {
                let peer = self.peers.peer(member.node);
                if peer.is_some_and(|peer| {
                    peer.handshake.member == member && peer.handshake.cluster.is_none()
                }) {
                    let invitation = Call::Invite(member, cluster.clone());
                    let _ = self
                        .peers
                        .call(member.node, Channel::Control, invitation, INVITE_TIMEOUT)
                        .await;
                }
            }
            tokio::time::sleep(INVITE_EVERY).await;
        }
    }

    pub(super) fn accept_invitation(
        self: &Arc<Self>,
        invited: Member,
        cluster: Cluster,
    ) -> Response {
        if invited != self.peers.me() || self.cluster.is_some() {
            return Response::Refused("the invitation is not for this node".into());
        }
        if self.invited.set(()).is_ok() {
            let bootstrap = Arc::clone(self);
            self.tasks.spawn(async move { bootstrap.join(cluster).await });
        }
        Response::Done
    }

    /// The roster of a new cluster, or what stands in its way.
    fn initial_roster(&self) -> Result<Roster, String> {
        let own = self.peers.own_handshake();
        let me = own.member;
        let handshake_of = |node: NodeId| match node == me.node {
            true => Some(own.clone()),
            false => self.peers.handshake_of(node),
        };
        let handshakes: Vec<Option<Handshake>> =
            self.configured.keys().copied().map(handshake_of).collect();
        let cluster_exists = handshakes.iter().flatten().any(|peer| peer.cluster.is_some());
        if cluster_exists || own.bootstrap.is_none() {
            return Err(format!(
                "{me} is not a member, and has no vote until it is added: send PUT /v1/members/{} \
                 with its address to a node of the cluster",
                me.node
            ));
        }
        let mut nodes = BTreeMap::new();
        for ((&node, address), peer) in self.configured.iter().zip(handshakes) {
            let peer = peer.ok_or_else(|| {
                format!("waiting for node {node}: a cluster's first start needs all its nodes")
            })?;
            if peer.bootstrap != own.bootstrap {
                return Err(format!(
                    "node {node} must be started with --bootstrap and the same roster"
                ));
            }
            nodes.insert(node, RosterEntry { store: peer.member.store, address: address.clone() });
        }
        Ok(Roster { version: 0, nodes })
    }

    async fn join(&self, cluster: Cluster) -> anyhow::Result<()> {
        self.persistent.join(self.peers.me(), cluster).await?;
        self.tasks.end(End::Joined);
        Ok(())
    }
}
