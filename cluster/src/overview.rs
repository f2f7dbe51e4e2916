//! The state of a cluster at a glance, from the catalog and from what each node tells of itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use crate::ids::{GroupId, Member, NodeId, ReplicaId};
use crate::placement::{Duty, Placement, Presence, Presences};
use crate::report::{Replication, Survey};
use crate::state::Catalog;

#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Overview {
    /// How many replicas a partition is to have. Null if every node has every partition.
    #[schema(required)]
    replicas: Option<usize>,
    partitions: usize,
    /// Null if there is none.
    #[schema(required)]
    metadata_primary: Option<NodeId>,
    /// Whether any one more node may be stopped, with every partition keeping its quorum.
    can_stop_one: bool,
    /// Whether no move is under way or planned, and no node has yet to give up its replicas.
    pub(crate) settled: bool,
    nodes: Vec<NodeOverview>,
    /// The names of the partitions that have no primary.
    unavailable: Vec<String>,
    under_replicated: Vec<UnderReplicated>,
    moves: Vec<MoveOverview>,
    /// How many further moves are planned. Some of them may lead to others.
    planned_moves: usize,
    /// What needs an operator.
    pub(crate) warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct NodeOverview {
    node: NodeId,
    address: String,
    #[schema(required)]
    zone: Option<String>,
    /// `up`, `down`, or `dead` once it has been down for `--replace-after`.
    state: &'static str,
    /// `active`, `draining`, `drained` or `leaving`.
    duty: &'static str,
    votes_on_metadata: bool,
    /// How many partitions it has, is getting, or has yet to give up.
    replicas: usize,
    primaries: usize,
    /// Null if it has not answered.
    #[schema(required)]
    used_bytes: Option<u64>,
    /// What it can take before its partitions refuse appends. Null if it has not answered.
    #[schema(required)]
    room_bytes: Option<u64>,
    /// Whether every partition, and the metadata, has a quorum without it.
    can_stop: bool,
}

#[derive(Serialize, ToSchema)]
struct UnderReplicated {
    name: String,
    /// The voters that are up and have caught up.
    in_sync: Vec<NodeId>,
    wanted: usize,
}

#[derive(Serialize, ToSchema)]
struct MoveOverview {
    name: String,
    /// The nodes that give their replicas up.
    from: Vec<NodeId>,
    /// The nodes that get one.
    to: Vec<NodeId>,
    /// How many of a hundred entries those have.
    percent: u8,
}

/// What the nodes have told.
struct Surveys<'a>(&'a BTreeMap<Member, Survey>);

impl Surveys<'_> {
    fn primary_of(&self, group: GroupId) -> Option<(Member, &Replication)> {
        self.0.iter().find_map(|(&member, survey)| Some((member, survey.led.get(&group)?)))
    }

    fn in_sync(
        &self,
        group: GroupId,
        replication: &Replication,
        voters: &BTreeSet<Member>,
    ) -> Vec<Member> {
        let works = |member: &Member| {
            self.0.get(member).is_some_and(|survey| !survey.fenced.contains(&group))
        };
        voters
            .iter()
            .copied()
            .filter(|member| works(member) && !replication.behind.contains_key(member))
            .collect()
    }

    /// The members without any one of which some group that is served would have no quorum.
    fn indispensable(&self) -> BTreeSet<Member> {
        let mut members = BTreeSet::new();
        for (&group, replication) in self.0.values().flat_map(|survey| &survey.led) {
            for voters in &replication.quorums {
                let in_sync = self.in_sync(group, replication, voters);
                if in_sync.len() <= voters.len() / 2 + 1 {
                    members.extend(in_sync);
                }
            }
        }
        members
    }

    /// The members that a group without a primary needs to get one.
    fn needed_to_elect(&self, group: GroupId, placement: &Placement) -> Vec<Member> {
        let members = placement.replicas().map(|replica| replica.member);
        members
            .filter(|member| self.0.contains_key(member) && self.primary_of(group).is_none())
            .collect()
    }
}

impl Overview {
    pub(crate) fn new(
        catalog: &Catalog,
        presences: &Presences,
        surveys: &BTreeMap<Member, Survey>,
        planned_moves: usize,
    ) -> Self {
        let (Catalog { layout, roster, .. }, surveys) = (catalog, Surveys(surveys));
        let everywhere = Placement::everywhere(roster);
        let metadata = catalog.metadata_placement();
        let mut overview = Self {
            replicas: layout.replicas,
            partitions: catalog.partitions.len(),
            metadata_primary: surveys.primary_of(GroupId::METADATA).map(|(member, _)| member.node),
            planned_moves,
            ..Self::default()
        };
        let mut indispensable = surveys.indispensable();
        indispensable.extend(surveys.needed_to_elect(GroupId::METADATA, &metadata));
        let mut held: BTreeMap<Member, usize> = BTreeMap::new();
        for (name, group, placement) in catalog.placements(&everywhere) {
            indispensable.extend(surveys.needed_to_elect(group, placement));
            BTreeSet::from_iter(placement.replicas())
                .iter()
                .for_each(|replica| *held.entry(replica.member).or_default() += 1);
            overview.add_partition(name, group, placement, &surveys);
        }
        let count = |holds: &dyn Fn(GroupId, &Placement) -> bool| {
            catalog
                .placements(&everywhere)
                .filter(|&(_, group, placement)| holds(group, placement))
                .count()
        };
        let lost = count(&|group, placement| {
            placement.may_be_lost(roster) && surveys.primary_of(group).is_none()
        });
        if lost > 0 {
            overview.warnings.push(format!(
                "{lost} partitions have lost their quorum with stores that are no longer members; \
                 delete them, and restore them from a backup"
            ));
        }
        let is_down = |replica: ReplicaId| presences.get(&replica.member) >= Some(&Presence::Down);
        let waiting = count(&|group, placement| {
            let is_needed = |replica: &ReplicaId| {
                placement.voters.contains(replica) || surveys.primary_of(group).is_none()
            };
            placement.is_moving() && placement.replicas().filter(is_needed).any(is_down)
        });
        if waiting > 0 {
            overview.warnings.push(format!(
                "{waiting} moves may be waiting for a node that is down; start it, or remove it"
            ));
        }
        let active = roster.nodes.keys().filter(|&&node| layout.duty(node) == Duty::Active).count();
        if let Some(replicas) = layout.replicas.filter(|&replicas| replicas > active) {
            overview.warnings.push(format!(
                "a partition is to have {replicas} replicas, and only {active} nodes are active; add a node, or lower that number"
            ));
        }
        let needs_third_vote = active == 2;
        for (&node, entry) in &roster.nodes {
            let member = Member { node, store: entry.store };
            let (survey, replicas) =
                (surveys.0.get(&member), held.get(&member).copied().unwrap_or(0));
            let votes_on_metadata = metadata.replica_on(member).is_some();
            overview.nodes.push(NodeOverview {
                node,
                address: entry.address.clone(),
                zone: layout.zone(node).map(Into::into),
                state: match presences.get(&member) {
                    _ if survey.is_some() => "up",
                    Some(Presence::Dead) => "dead",
                    _ => "down",
                },
                duty: match layout.duty(node) {
                    Duty::Active => "active",
                    Duty::Draining if replicas == 0 && (needs_third_vote || !votes_on_metadata) => {
                        "drained"
                    }
                    Duty::Draining => "draining",
                    Duty::Leaving => "leaving",
                },
                votes_on_metadata,
                replicas,
                primaries: survey.map_or(0, |survey| {
                    survey.led.keys().filter(|&&group| group != GroupId::METADATA).count()
                }),
                used_bytes: survey.map(|survey| survey.used_bytes),
                room_bytes: survey.map(|survey| survey.room_bytes),
                can_stop: !indispensable.contains(&member),
            });
        }
        overview.conclude(waiting);
        overview
    }

    fn add_partition(
        &mut self,
        name: &str,
        group: GroupId,
        placement: &Placement,
        surveys: &Surveys<'_>,
    ) {
        let replication = surveys.primary_of(group).map(|(_, replication)| replication);
        match replication {
            None => self.unavailable.push(name.into()),
            Some(replication) => {
                let voters = replication.quorums.iter().flatten().copied().collect();
                let (in_sync, wanted) = (
                    surveys.in_sync(group, replication, &voters),
                    self.replicas.unwrap_or(placement.voters.len()),
                );
                if in_sync.len() < wanted {
                    let in_sync = in_sync.iter().map(|member| member.node).collect();
                    self.under_replicated.push(UnderReplicated {
                        name: name.into(),
                        in_sync,
                        wanted,
                    });
                }
            }
        }
        // A group that follows the roster has no move in the catalog.
        let before = match replication.and_then(|now| now.quorums.first()) {
            Some(voters) if !placement.is_moving() => voters.clone(),
            _ => placement.established().iter().map(|replica| replica.member).collect(),
        };
        let after = placement.members();
        if placement.is_moving() || before != after {
            let progress =
                |&member| replication.map_or(0, |replication| replication.percent_of(member));
            self.moves.push(MoveOverview {
                name: name.into(),
                from: before.difference(&after).map(|member| member.node).collect(),
                to: after.difference(&before).map(|member| member.node).collect(),
                percent: after.difference(&before).map(progress).min().unwrap_or(100),
            });
        }
    }

    /// So many moves are `waiting`.
    fn conclude(&mut self, waiting: usize) {
        let is_at_rest = self.moves.is_empty() && self.planned_moves == 0;
        let is_giving_up = |node: &&NodeOverview| ["draining", "leaving"].contains(&node.duty);
        self.can_stop_one = self.nodes.iter().all(|node| node.can_stop);
        self.settled = is_at_rest && !self.nodes.iter().any(|node| is_giving_up(&node));
        let is_idle =
            self.moves.len() == waiting && self.planned_moves == 0 && self.replicas.is_some();
        let is_stuck = |node: &&NodeOverview| {
            is_idle && (is_giving_up(node) || (node.state == "dead" && node.replicas > 0))
        };
        self.warnings.extend(self.nodes.iter().filter(is_stuck).map(
            |NodeOverview { node, .. }| {
                format!(
                    "the replicas of node {node} cannot move: no other node is up and has room, or \
                 their partitions have no quorum"
                )
            },
        ));
    }
}
