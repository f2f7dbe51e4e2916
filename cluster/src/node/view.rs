//! What a node can tell of its replicas, and the report that all nodes' views add up to.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Node;
use crate::group::Group;
use crate::names::{GroupId, Member, NodeId};
use crate::peer::{Call, Lane, Response};
use crate::request::Read;
use crate::state::Roster;

/// For so long after a start, a view waits for the first elections and for the logs to be applied.
const STARTING: Duration = Duration::from_secs(2);
const ASKING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct View {
    member: Member,
    planted: GroupId,
    /// The version of the roster that all its groups have the members of.
    settled_on: Option<u64>,
    pub(crate) groups: BTreeMap<GroupId, GroupView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupView {
    pub(crate) name: String,
    pub(crate) primary: Option<NodeId>,
    pub(crate) first: u64,
    pub(crate) next: u64,
}

impl View {
    /// Of two replicas the further one is right, and of a primary the node that says so of itself.
    fn merge(&mut self, mut other: Self) {
        let known_to_both = self.planted.min(other.planted);
        self.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || other.groups.contains_key(id)
        });
        other.groups.retain(|id, _| {
            *id == GroupId::METADATA || *id >= known_to_both || self.groups.contains_key(id)
        });
        self.planted = self.planted.max(other.planted);
        for (id, theirs) in other.groups {
            let ours = self.groups.entry(id).or_insert_with(|| theirs.clone());
            (ours.first, ours.next) = (ours.first.max(theirs.first), ours.next.max(theirs.next));
            if theirs.primary == Some(other.member.node) || ours.primary.is_none() {
                ours.primary = theirs.primary;
            }
        }
    }
}

impl Node {
    pub(crate) fn is_ready(&self) -> bool {
        let has_primary =
            self.groups.get(GroupId::METADATA).is_some_and(|metadata| metadata.primary().is_some());
        self.check_fit().is_ok()
            && has_primary
            && self.context.roster.borrow().members().contains(&self.context.me)
    }

    /// This node's own replicas, as they are now.
    pub(crate) fn view_now(&self) -> View {
        // In this order, a group that is missing from the list is deleted, and not about to start.
        let (planted, groups) = (self.groups.planted(), self.groups.all());
        let roster = self.context.roster.borrow().clone();
        let members = roster.members();
        let is_settled =
            self.cluster.is_some() && groups.iter().all(|group| group.is_settled(&members));
        let view_of = |group: &Group| GroupView {
            name: group.name.clone(),
            primary: group.primary().map(|primary| primary.node),
            first: group.offsets().start,
            next: group.offsets().end,
        };
        let living = groups.iter().filter(|group| !group.is_deleted());
        View {
            member: self.context.me,
            planted,
            settled_on: is_settled.then_some(roster.version),
            groups: living.map(|group| (group.id(), view_of(group))).collect(),
        }
    }

    pub(crate) async fn view(&self) -> View {
        if self.started.elapsed() < STARTING {
            let catch_up = async |group: &Group| {
                group.admit(Duration::ZERO).await?;
                group.read(Read::Describe).await
            };
            join_all(self.groups.all().iter().map(|group| catch_up(group))).await;
        }
        self.view_now()
    }

    /// Its own view, and those of the peers that answer.
    async fn views(&self) -> (View, Vec<View>) {
        let peers = &self.context.peers;
        let ask = async |node| match peers.call(node, Lane::Bulk, &Call::View, ASKING).await {
            Ok(Response::View(view)) => Some(view),
            _ => None,
        };
        let (own, others) = tokio::join!(self.view(), join_all(peers.nodes().into_iter().map(ask)));
        (own, others.into_iter().flatten().collect())
    }

    pub(crate) async fn report(&self) -> View {
        let (mut report, others) = self.views().await;
        others.into_iter().for_each(|other| report.merge(other));
        report
    }

    /// Whether every member answers, has every group, and has moved each to this roster.
    pub(crate) async fn has_settled_on(&self, roster: &Roster) -> bool {
        let (own, mut views) = self.views().await;
        views.push(own);
        let planted = views.iter().map(|view| view.planted).max();
        let has_settled =
            |view: &View| view.settled_on == Some(roster.version) && Some(view.planted) == planted;
        roster
            .members()
            .iter()
            .all(|member| views.iter().any(|view| view.member == *member && has_settled(view)))
    }
}
