//! An operator's changes of the roster and of the layout. A change that would leave no live majority is refused.

use std::sync::Arc;

use super::groups::Groups;
use super::health::Health;
use super::router::Router;
use crate::command::{CatalogCommand, LayoutCommand};
use crate::ids::{Member, NodeId};
use crate::peer::{Handshake, Peer, Peers};
use crate::placement::{Duty, Placement, has_majority};
use crate::refusal::{Reason, Refusal};
use crate::request::Reply;
use crate::roster::{Roster, RosterEntry};
use crate::version::Version;

pub(crate) struct Admin {
    peers: Arc<Peers>,
    health: Arc<Health>,
    groups: Arc<Groups>,
    router: Arc<Router>,
}

impl Admin {
    pub(super) fn new(
        peers: &Arc<Peers>,
        health: &Arc<Health>,
        groups: &Arc<Groups>,
        router: &Arc<Router>,
    ) -> Self {
        Self {
            peers: Arc::clone(peers),
            health: Arc::clone(health),
            groups: Arc::clone(groups),
            router: Arc::clone(router),
        }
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
        let roster = self.roster().await?;
        let replaced = roster.members().into_iter().find(|old| old.node == node && *old != member);
        if let Some(old) = replaced.filter(|&old| {
            !self.metadata_survives(&roster, old)
                || (self.peers.reaches(old) && self.needed_by(old) > 0)
        }) {
            let state = if self.peers.reaches(old) { "still runs" } else { "is gone" };
            return Err(conflict(format!(
                "its old store {state}, and without that the members have no live majority; start the others, or add it under a new number"
            )));
        }
        let entry = RosterEntry { store: member.store, address: address.clone() };
        let roster = self.ask(CatalogCommand::SetNode(node, Some(entry))).await?;
        if self.groups.are_placed() {
            self.rearrange(LayoutCommand::SetDuty(node, Duty::Active)).await?;
        }
        Ok(roster)
    }

    /// Where partitions are placed, the node leaves the roster once its replicas have moved. With `force`,
    /// one that is out of reach leaves at once, although partitions may then never have a quorum again.
    pub(crate) async fn remove_member(&self, node: NodeId, force: bool) -> Result<Roster, Refusal> {
        let conflict = |cause: String| {
            Reason::Conflict.because(format_args!("node {node} is not removed: {cause}"))
        };
        self.health.check_available()?;
        let roster = self.roster().await?;
        let Some(leaving) = roster.members().into_iter().find(|member| member.node == node) else {
            return Ok(roster);
        };
        let staying = roster
            .members()
            .into_iter()
            .filter(|&member| member != leaving)
            .map(Into::into)
            .collect();
        match (self.groups.are_placed(), self.peers.reaches(leaving)) {
            (false, _) if !self.peers.reaches_majority(&staying) => Err(conflict(
                "the nodes that would stay have no live majority; start or add one first".into(),
            )),
            (true, true) if force => Err(conflict(
                "it is running, so its replicas can be moved; do without force".into(),
            )),
            (true, false) if !force && self.needed_by(leaving) > 0 => Err(conflict(format!(
                "it is down, and {} partitions have no quorum without it; start it or their other nodes, or give them up by force",
                self.needed_by(leaving)
            ))),
            (true, _) if !force => {
                self.rearrange(LayoutCommand::SetDuty(node, Duty::Leaving)).await.map(|()| roster)
            }
            (true, _) => {
                self.rearrange(LayoutCommand::Evict(node)).await?;
                self.roster().await
            }
            (false, _) => self.ask(CatalogCommand::SetNode(node, None)).await,
        }
    }

    pub(crate) async fn set_draining(&self, node: NodeId, drains: bool) -> Result<(), Refusal> {
        self.rearrange(LayoutCommand::SetDuty(
            node,
            if drains { Duty::Draining } else { Duty::Active },
        ))
        .await
    }

    pub(crate) async fn set_replicas(&self, count: usize) -> Result<(), Refusal> {
        self.rearrange(LayoutCommand::SetReplicas { count, by_flag: false }).await
    }

    fn survives(&self, placement: &Placement, without: Member) -> bool {
        has_majority(placement.established(), |member| {
            member != without && self.peers.reaches(member)
        })
    }

    fn metadata_survives(&self, roster: &Roster, without: Member) -> bool {
        let placement =
            self.groups.catalog(|catalog| catalog.layout.metadata_placement(roster)).flatten();
        self.survives(&placement.unwrap_or_else(|| Placement::everywhere(roster)), without)
    }

    /// How many of a member's placed partitions have no live majority without it.
    fn needed_by(&self, member: Member) -> usize {
        let count = self.groups.catalog(|catalog| {
            let held = catalog
                .held_by(member)
                .into_iter()
                .filter_map(|group| catalog.layout.placement(group));
            held.filter(|placement| !self.survives(placement, member)).count()
        });
        count.unwrap_or(0)
    }

    async fn rearrange(&self, command: LayoutCommand) -> Result<(), Refusal> {
        self.health.check_available()?;
        if matches!(command, LayoutCommand::SetReplicas { .. }) {
            self.router.require(Version::CURRENT).await?;
        }
        self.router.ask_catalog(CatalogCommand::Layout(command)).await.map(drop)
    }

    async fn ask(&self, command: CatalogCommand) -> Result<Roster, Refusal> {
        match self.router.ask_catalog(command).await? {
            Reply::Roster(roster) => Ok(roster),
            _ => Err(Refusal::no_answer("the metadata's primary replied with something else")),
        }
    }
}
