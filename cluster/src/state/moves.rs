//! The catalog's part in moves: which [`LayoutCommand`]s are due, which it accepts, and what they change.

use std::collections::BTreeMap;

use super::catalog::{Catalog, SET_REPLICAS};
use crate::command::LayoutCommand;
use crate::ids::{Member, NodeId};
use crate::placement::{Duty, Limits, Move, Placement, Presences, metadata_voters, plan};

use crate::version::Version;

impl Catalog {
    /// What should be done now, for the partitions and the metadata to be where they belong.
    pub(crate) fn next_commands(
        &self,
        presences: &Presences,
        limits: Limits,
    ) -> Vec<LayoutCommand> {
        let Catalog { layout, roster, .. } = self;
        let Some(replicas) = layout.replicas else {
            return Vec::new();
        };
        let everywhere = Placement::everywhere(roster);
        let partitions: BTreeMap<_, _> = self
            .placements(&everywhere)
            .map(|(name, group, placement)| (group, (name, placement)))
            .collect();
        let placements: Vec<_> =
            partitions.iter().map(|(&group, &(_, placement))| (group, placement)).collect();
        let as_command = |Move { group, to }| {
            let (name, placement) = partitions[&group];
            LayoutCommand::Move { name: name.into(), group, version: placement.version, to }
        };
        let mut commands: Vec<_> = plan(self.hosts(presences), replicas, &placements, limits)
            .into_iter()
            .map(as_command)
            .collect();

        let voters = metadata_voters(self.hosts(presences), &self.metadata_placement());
        commands.extend(voters.map(|voters| {
            LayoutCommand::SetMetadataVoters(voters.iter().map(|voter| voter.node).collect())
        }));
        let has_left = |member: &Member| self.has_left(*member);
        commands.extend(
            roster
                .members()
                .into_iter()
                .filter(has_left)
                .map(|member| LayoutCommand::Release(member.node)),
        );
        commands
    }

    fn has_left(&self, member: Member) -> bool {
        self.layout.duty(member.node) == Duty::Leaving
            && self.metadata_placement().replica_on(member).is_none()
            && self.held_by(member).is_empty()
    }

    /// Whether the command changes anything. One that has been overtaken does not.
    pub(super) fn check(&self, command: &LayoutCommand) -> Result<bool, String> {
        let (layout, nodes) = (&self.layout, &self.roster.nodes);
        let is_listed =
            |name: &str, group| self.partitions.get(name).is_some_and(|entry| entry.group == group);
        Ok(match *command {
            LayoutCommand::SetDuty(node, duty) => self.check_duty(node, duty)?,
            _ if self.version == Version::FIRST => {
                return Err("this needs version 2; adopt it first".into());
            }
            LayoutCommand::SetReplicas { count, by_flag: true } => layout.flag != Some(count),
            LayoutCommand::SetReplicas { count, .. } => layout.replicas != Some(count),
            LayoutCommand::SetZone(node, ref zone) => {
                nodes.contains_key(&node) && layout.zone(node) != zone.as_deref()
            }
            LayoutCommand::SetMetadataVoters(ref voters) => {
                !voters.is_empty() && voters.iter().all(|node| nodes.contains_key(node))
            }
            LayoutCommand::Move { ref name, group, version, ref to } => {
                let now = layout.placement(group).map_or(self.roster.version, |now| now.version);
                is_listed(name, group) && now == version && !to.is_empty()
            }
            LayoutCommand::Settle { group, version } => {
                layout.placement(group).is_some_and(|now| now.is_moving() && now.version == version)
            }
            LayoutCommand::Release(node) => nodes
                .get(&node)
                .is_some_and(|entry| self.has_left(Member { node, store: entry.store })),
            LayoutCommand::Evict(node) => nodes.len() > 1 && nodes.contains_key(&node),
            LayoutCommand::Discard { ref name, group } => {
                match layout.placement(group).filter(|_| is_listed(name, group)) {
                    Some(now) if !now.may_be_lost(&self.roster) => {
                        return Err("the partition has its members again; try again".into());
                    }
                    now => now.is_some(),
                }
            }
        })
    }

    fn check_duty(&self, node: NodeId, duty: Duty) -> Result<bool, String> {
        let (layout, nodes) = (&self.layout, self.roster.nodes.keys());
        let staying =
            nodes.filter(|&&other| other != node && layout.duty(other) == Duty::Active).count();
        if !self.roster.nodes.contains_key(&node) {
            return Err(format!("node {node} is not a member"));
        }
        let gives_up = duty != Duty::Active && layout.duty(node) == Duty::Active;
        match layout.replicas {
            None if gives_up => Err(format!("every node has every partition; {SET_REPLICAS}")),
            Some(replicas) if gives_up && staying < replicas => Err(format!(
                "a partition has {replicas} replicas, and only {staying} nodes would be left to \
                 hold them; add a node, or lower that number"
            )),
            _ => Ok(layout.duty(node) != duty),
        }
    }

    pub(super) fn rearrange(&mut self, command: LayoutCommand) {
        let layout = &mut self.layout;
        let version = layout.next_version();
        match command {
            LayoutCommand::SetReplicas { count, by_flag } => {
                if layout.replicas.replace(count).is_none() {
                    let voters = Placement::everywhere(&self.roster).voters;
                    layout.set_metadata_voters(
                        voters.iter().map(|voter| voter.member.node).collect(),
                    );
                }
                layout.flag = by_flag.then_some(count).or(layout.flag);
            }
            LayoutCommand::SetZone(node, Some(zone)) => drop(layout.zones.insert(node, zone)),
            LayoutCommand::SetZone(node, None) => drop(layout.zones.remove(&node)),
            LayoutCommand::SetDuty(node, Duty::Active) => drop(layout.duties.remove(&node)),
            LayoutCommand::SetDuty(node, duty) => drop(layout.duties.insert(node, duty)),
            LayoutCommand::SetMetadataVoters(voters) => layout.set_metadata_voters(voters),
            LayoutCommand::Move { group, to, .. } => {
                let everywhere = Placement::everywhere(&self.roster);
                let moved = layout.placement(group).unwrap_or(&everywhere).moved_to(version, &to);
                layout.set_placement(group, Some(moved));
            }
            LayoutCommand::Settle { group, .. } => {
                let settled = layout.placement(group).map(|moving| moving.settled(version));
                layout.set_placement(group, settled);
            }
            LayoutCommand::Release(node) | LayoutCommand::Evict(node) => self.set_node(node, None),
            LayoutCommand::Discard { name, .. } => self.remove(&name),
        }
    }
}
