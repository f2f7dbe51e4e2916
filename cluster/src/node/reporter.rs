//! Reports on this node's replicas, and on those of the whole cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::groups::Groups;
use crate::group::Group;
use crate::ids::{GroupId, Member, NodeId};
use crate::peer::{Call, Peers, Response};
use crate::report::{GroupReport, Report, Survey};
use crate::roster::Roster;
use crate::state::Catalog;

/// For so long after a start, a report waits for the first elections and for the logs to be applied.
const WARM_UP: Duration = Duration::from_secs(2);
const PEER_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Reporter {
    peers: Arc<Peers>,
    groups: Arc<Groups>,
    roster: watch::Receiver<Roster>,
    started: Instant,
}

impl Reporter {
    pub(super) fn new(
        peers: &Arc<Peers>,
        groups: &Arc<Groups>,
        roster: &watch::Receiver<Roster>,
    ) -> Self {
        let (peers, groups) = (Arc::clone(peers), Arc::clone(groups));
        Self { peers, groups, roster: roster.clone(), started: Instant::now() }
    }

    /// This node's own replicas, as they are now.
    pub(crate) fn local_now(&self) -> Report {
        // In this order, a group that is missing from the list is deleted, and not about to start.
        let (next_group, groups) = (self.groups.next_group(), self.groups.all());
        let roster = self.roster.borrow().clone();
        let is_settled = self.peers.own_handshake().cluster.is_some()
            && groups.iter().all(|group| group.is_settled());
        let report_on = |group: &Group| GroupReport {
            name: group.name().into(),
            primary: group.primary().map(|primary| primary.node),
            first: group.offsets().start,
            next: group.offsets().end,
        };
        let living = groups.iter().filter(|group| !group.is_deleted());
        Report {
            member: self.peers.me(),
            next_group,
            settled_on: is_settled.then_some(roster.version),
            groups: living.map(|group| (group.id(), report_on(group))).collect(),
        }
    }

    /// This node's own replicas, once they have caught up after a start.
    pub(crate) async fn local(&self) -> Report {
        let is_warm = |group: &Arc<Group>| group.primary().is_some() && group.has_applied_all();
        while self.started.elapsed() < WARM_UP && !self.groups.all().iter().all(is_warm) {
            tokio::time::sleep(WARM_UP / 100).await;
        }
        self.local_now()
    }

    /// The sum of the reports of all nodes that answer.
    pub(crate) async fn cluster(&self) -> Report {
        let (mut report, others) = self.collect().await;
        let is_placed = self.groups.are_placed();
        let reporters: Vec<_> =
            others.iter().chain([&report]).map(|report| report.member).collect();
        for mut other in others {
            if !is_placed {
                report.intersect(&mut other);
            }
            report.merge(other);
        }
        self.groups
            .catalog(|catalog| is_placed.then(|| match_catalog(&mut report, catalog, &reporters)));
        report
    }

    /// Whether every member answers, has this roster, and has moved each of its groups to its placement.
    pub(crate) async fn has_settled_on(&self, roster: &Roster) -> bool {
        let (own, mut reports) = self.collect().await;
        reports.push(own);
        let next_group = reports.iter().map(|report| report.next_group).max();
        let has_settled = |report: &Report| {
            report.settled_on == Some(roster.version) && Some(report.next_group) == next_group
        };
        reports.retain(has_settled);
        roster.members().iter().all(|member| reports.iter().any(|report| report.member == *member))
    }

    /// For each other member: in how many of the groups that this node leads it lacks entries, and
    /// how many those are in all.
    pub(crate) fn lag(&self) -> BTreeMap<NodeId, (u64, u64)> {
        let mut all: BTreeMap<_, _> =
            self.roster.borrow().nodes.keys().map(|&node| (node, (0, 0))).collect();
        all.remove(&self.peers.me().node);
        for group in self.groups.all() {
            for (replica, entries) in group.lag().iter() {
                all.entry(replica.member.node)
                    .and_modify(|sum| *sum = (sum.0 + 1, sum.1 + entries));
            }
        }
        all
    }

    /// How many of the groups that this node leads have a move under way.
    pub(crate) fn count_moving(&self) -> usize {
        self.groups
            .all()
            .iter()
            .filter(|group| group.placement().is_moving() && group.is_primary())
            .count()
    }

    /// How many members the roster has, and how many of them are in reach.
    pub(crate) fn count_members(&self) -> (usize, usize) {
        let members = self.roster.borrow().members();
        (members.len(), self.peers.count_in_reach(&members))
    }

    /// This node's own report, and those of the peers that answer.
    async fn collect(&self) -> (Report, Vec<Report>) {
        tokio::join!(self.local(), reports_of(&self.peers))
    }
}

/// The reports of the peers that answer.
pub(super) async fn reports_of(peers: &Peers) -> Vec<Report> {
    let responses = peers.call_all(|| Call::Report, PEER_TIMEOUT).await.into_iter();
    responses
        .filter_map(
            |response| if let Response::Report(report) = response { Some(report) } else { None },
        )
        .collect()
}

/// Drops the partitions that are deleted, and adds those of which no replica has been heard from.
fn match_catalog(report: &mut Report, catalog: &Catalog, reporters: &[Member]) {
    report.groups.retain(|&id, group| {
        let is_listed = catalog.partitions.get(&group.name).is_some_and(|entry| entry.group == id);
        id == GroupId::METADATA || id >= catalog.next_group || is_listed
    });
    for (name, entry) in &catalog.partitions {
        let mut replicas = catalog
            .layout
            .placement(entry.group)
            .into_iter()
            .flat_map(|placement| placement.replicas());
        if !replicas.any(|replica| reporters.contains(&replica.member)) {
            let unknown = || GroupReport { name: name.clone(), primary: None, first: 0, next: 0 };
            report.groups.entry(entry.group).or_insert_with(unknown);
        }
    }
}

/// The surveys of the peers that answer.
pub(super) async fn surveys_of(peers: &Peers) -> Vec<Survey> {
    let responses = peers.call_all(|| Call::Survey, PEER_TIMEOUT).await.into_iter();
    responses
        .filter_map(
            |response| if let Response::Survey(survey) = response { Some(*survey) } else { None },
        )
        .collect()
}
