//! How a node with a blank store comes to be in a cluster.
//!
//! Only the lowest node of a roster founds one, and only if every node of it is blank and was told
//! to. So a node that is wiped and started with its old flags cannot begin a second cluster. All
//! others wait for an invitation that names their store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Cluster, End, Node};
use crate::names::{Member, NodeId};
use crate::peer::{Call, Lane, Response};
use crate::state::{Enrolment, Roster};

const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// An obstacle is logged once it has lasted so long. Every founder passes through some: until its
/// invitation comes, it looks like a node that was wiped.
const LASTING: Duration = Duration::from_secs(2);
const INVITATION: Duration = Duration::from_secs(1);

impl Node {
    pub(super) async fn found(self: Arc<Self>) -> anyhow::Result<()> {
        let (me, mut standing, mut unreported_since) = (self.context.me, String::new(), None);
        let is_founder =
            self.settings.bootstrap && self.settings.roster.keys().next() == Some(&me.node);
        loop {
            match self.founders() {
                Ok(nodes) if is_founder => {
                    return self.join(Cluster::new(me.store, Roster { version: 0, nodes })).await;
                }
                Err(obstacle) if obstacle != standing => {
                    (standing, unreported_since) = (obstacle, Some(Instant::now()));
                }
                Err(_) if unreported_since.take_if(|since| since.elapsed() > LASTING).is_some() => {
                    tracing::info!("{standing}");
                }
                _ => tokio::time::sleep(LOOK_AGAIN).await,
            }
        }
    }

    /// The nodes of a new cluster, or what stands in its way.
    pub(super) fn founders(&self) -> Result<BTreeMap<NodeId, Enrolment>, String> {
        let (me, peers) = (self.context.me, &self.context.peers);
        let greetings: BTreeMap<_, _> = (self.settings.roster.iter())
            .map(|(&node, address)| {
                let own = (node == me.node).then(|| peers.greeting().clone());
                (node, (own.or_else(|| peers.greeting_of(node)), address))
            })
            .collect();
        let exists = greetings
            .values()
            .any(|(greeting, _)| greeting.as_ref().is_some_and(|other| other.cluster.is_some()));
        if exists || !self.settings.bootstrap {
            return Err(format!(
                "{me} is not a member, and has no vote until it is added: send PUT /v1/members/{} \
                 with its address to a node of the cluster",
                me.node
            ));
        }
        let enrol =
            |(node, (greeting, address)): (NodeId, (Option<crate::peer::Greeting>, &String))| {
                match greeting {
                    Some(greeting) if greeting.bootstrap == peers.greeting().bootstrap => Ok((
                        node,
                        Enrolment { store: greeting.member.store, address: address.clone() },
                    )),
                    Some(_) => Err(format!(
                        "node {node} must be started with --bootstrap and the same roster"
                    )),
                    None => Err(format!(
                        "waiting for node {node}: a cluster's first start needs all its nodes"
                    )),
                }
            };
        greetings.into_iter().map(enrol).collect()
    }

    async fn join(&self, cluster: Cluster) -> anyhow::Result<()> {
        self.memory.join(self.context.me, cluster).await?;
        self.end(End::Joined);
        Ok(())
    }

    pub(super) fn accept_invitation(
        self: &Arc<Self>,
        invited: Member,
        cluster: Cluster,
    ) -> Response {
        if invited != self.context.me || self.cluster.is_some() {
            return Response::Refused("the invitation is not for this node".into());
        }
        if self.invited.set(()).is_ok() {
            let node = Arc::clone(self);
            self.spawn(async move { node.join(cluster).await });
        }
        Response::Done
    }

    /// Invites each member of the roster that is still blank.
    pub(super) async fn invite(&self, cluster: &Cluster) {
        let (peers, members) = (&self.context.peers, self.context.roster.borrow().members());
        for member in members {
            let greeting = peers.greeting_of(member.node);
            if greeting
                .is_some_and(|greeting| greeting.member == member && greeting.cluster.is_none())
            {
                let invitation = Call::Invite(member, cluster.clone());
                // If it is lost, the next look at the peers sends another.
                let _ = peers.call(member.node, Lane::Control, &invitation, INVITATION).await;
            }
        }
    }
}
