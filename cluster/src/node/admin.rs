//! An operator's changes of the roster. A change that would leave no live majority is refused.

use std::sync::Arc;

use super::health::Health;
use super::router::Router;
use crate::command::CatalogCommand;
use crate::ids::NodeId;
use crate::peer::{Handshake, Peer, Peers};
use crate::refusal::{Reason, Refusal};
use crate::request::Reply;
use crate::roster::{Roster, RosterEntry};

pub(crate) struct Admin {
    peers: Arc<Peers>,
    health: Arc<Health>,
    router: Arc<Router>,
}

impl Admin {
    pub(super) fn new(peers: &Arc<Peers>, health: &Arc<Health>, router: &Arc<Router>) -> Self {
        Self { peers: Arc::clone(peers), health: Arc::clone(health), router: Arc::clone(router) }
    }

    /// The roster, as the metadata's primary has it.
    pub(crate) async fn roster(&self) -> Result<Roster, Refusal> {
        self.ask(CatalogCommand::Roster).await
    }

    /// Makes the node that runs at `address` a member, in place of any earlier store of its number.
    pub(crate) async fn add_member(
        &self,
        node: NodeId,
        address: String,
    ) -> Result<Roster, Refusal> {
        let conflict = |cause| {
            Reason::Conflict.because(format_args!("node {node} at {address} is not added: {cause}"))
        };
        self.health.check_available()?;
        let Peer { handshake: Handshake { member, .. }, version, .. } =
            self.peers.identify(&address).await.map_err(conflict)?;
        if version < self.router.versions().adopted() {
            return Err(conflict("it is too old for what this cluster stores; upgrade it".into()));
        }
        if member.node != node {
            return Err(conflict(format!("that is node {}; check its --node", member.node)));
        }
        // The link moves to the new store, so the old one cannot vote on its own leaving.
        let members = self.roster().await?.members();
        let others = members.iter().copied().filter(|other| other.node != node).collect();
        let live = self.peers.count_in_reach(&others);
        if members.iter().any(|old| old.node == node && *old != member) && live <= members.len() / 2
        {
            return Err(conflict(
                "without its old store the members have no live majority; start the others, or add \
                 it under a new number"
                    .into(),
            ));
        }
        let entry = RosterEntry { store: member.store, address: address.clone() };
        self.ask(CatalogCommand::SetNode(node, Some(entry))).await
    }

    pub(crate) async fn remove_member(&self, node: NodeId) -> Result<Roster, Refusal> {
        self.health.check_available()?;
        let mut staying = self.roster().await?.members();
        staying.retain(|member| member.node != node);
        if !self.peers.reaches_majority(&staying) {
            return Err(Reason::Conflict.because(format_args!(
                "node {node} is not removed: the nodes that would stay have no live majority; start \
                 or add one first"
            )));
        }
        self.ask(CatalogCommand::SetNode(node, None)).await
    }

    async fn ask(&self, command: CatalogCommand) -> Result<Roster, Refusal> {
        match self.router.ask_catalog(command).await? {
            Reply::Roster(roster) => Ok(roster),
            _ => Err(Refusal::no_answer("the metadata's primary replied with something else")),
        }
    }
}
