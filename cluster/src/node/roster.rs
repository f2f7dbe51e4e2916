//! Who the members are, where they listen, and how an operator changes that.

use std::collections::BTreeMap;

use super::Node;
use crate::names::NodeId;
use crate::refusal::{Reason, Refusal};
use crate::request::{CatalogWrite, Reply};
use crate::state::{Enrolment, Roster};

impl Node {
    /// An address on the command line goes before a stored one, so that a cluster can be moved.
    pub(super) fn connect(&self) -> anyhow::Result<()> {
        let mut addresses = self.memory.leavers()?;
        addresses.extend(addresses_in(&self.context.roster.borrow()));
        addresses.extend(self.settings.roster.clone());
        self.context.peers.connect_to(&addresses);
        Ok(())
    }

    pub(super) async fn adopt_roster(&self, roster: &Roster) -> anyhow::Result<()> {
        let old = self.context.roster.borrow().clone();
        if roster.version <= old.version {
            return Ok(());
        }
        let mut leavers = self.memory.leavers()?;
        leavers.extend(addresses_in(&old));
        leavers.retain(|node, _| !roster.nodes.contains_key(node));
        while leavers.len() > Roster::MAX_NODES {
            leavers.pop_first();
        }
        self.memory.set_roster(roster, &leavers).await?;
        self.context.roster.send_replace(roster.clone());
        tracing::info!("the members are now nodes {:?}", roster.nodes.keys());
        self.connect()
    }

    /// Stops calling the nodes that have left, if no group has a vote for them any more.
    pub(super) async fn forget_leavers(&self) -> anyhow::Result<()> {
        let roster = self.context.roster.borrow().clone();
        let members = roster.members();
        if self.memory.leavers()?.is_empty()
            || !self.groups.all().iter().all(|group| group.is_settled(&members))
        {
            return Ok(());
        }
        self.memory.set_roster(&roster, &BTreeMap::new()).await?;
        self.connect()
    }

    pub(crate) async fn roster(&self) -> Result<Roster, Refusal> {
        self.change_roster(CatalogWrite::Roster).await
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
        self.check_fit()?;
        let member = self.context.peers.greet(&address).await.map_err(conflict)?.member;
        if member.node != node {
            return Err(conflict(format!("that is node {}; check its --node", member.node)));
        }
        // The link moves to the new store, so the old one cannot vote on its own leaving.
        let members = self.roster().await?.members();
        let (me, peers) = (self.context.me, &self.context.peers);
        let others = members.iter().filter(|other| other.node != node);
        let live = others.filter(|&&other| other == me || peers.is_live(other)).count();
        if members.iter().any(|old| old.node == node && *old != member) && live <= members.len() / 2
        {
            return Err(conflict(
                "without its old store the members have no live majority; start the others, or add \
                 it under a new number"
                    .into(),
            ));
        }
        let enrolment = Enrolment { store: member.store, address: address.clone() };
        self.change_roster(CatalogWrite::SetNode(node, Some(enrolment))).await
    }

    pub(crate) async fn remove_member(&self, node: NodeId) -> Result<Roster, Refusal> {
        self.check_fit()?;
        let mut staying = self.roster().await?.members();
        staying.retain(|member| member.node != node);
        if !self.context.peers.reach_majority(self.context.me, &staying) {
            return Err(Reason::Conflict.because(format_args!(
                "node {node} is not removed: the nodes that would stay have no live majority; start \
                 or add one first"
            )));
        }
        self.change_roster(CatalogWrite::SetNode(node, None)).await
    }

    async fn change_roster(&self, write: CatalogWrite) -> Result<Roster, Refusal> {
        match self.ask_catalog(write).await? {
            Reply::Roster(roster) => Ok(roster),
            _ => Err(Refusal::no_answer("the metadata's primary replied with something else")),
        }
    }
}

fn addresses_in(roster: &Roster) -> impl Iterator<Item = (NodeId, String)> {
    roster.nodes.iter().map(|(&node, enrolment)| (node, enrolment.address.clone()))
}
