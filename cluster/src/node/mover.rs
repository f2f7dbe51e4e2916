//! Has the catalog begin the moves that the cluster needs. Only the metadata's primary acts.
//!
//! All that a move needs is then in the catalog and in the group's own log, so it goes on after any
//! crash: each node makes the replicas that the catalog gives it, and the group's primary does the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::groups::Groups;
use super::presence::Observer;
use super::router::Router;
use crate::command::{CatalogCommand, LayoutCommand};
use crate::ids::{GroupId, Member};
use crate::placement::{Duty, Limits, Move, Placement, Presences, metadata_voters, plan};
use crate::state::Catalog;

const PERIOD: Duration = Duration::from_millis(100);

pub(super) async fn run(groups: Arc<Groups>, observer: Arc<Observer>, router: Arc<Router>) -> anyhow::Result<()> {
    // What the last plan that came to nothing was made from.
    let mut at_rest = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let presences = observer.presences();
        if !groups.get(GroupId::METADATA).is_some_and(|metadata| metadata.is_primary()) || router.publish_flags().await.is_err() {
            continue;
        }
        let commands = groups.catalog(|catalog| {
            let inputs = Some((catalog.layout.version(), catalog.partitions.len(), presences.clone()));
            let commands = if inputs == at_rest { Vec::new() } else { commands(catalog, &presences, Limits::USUAL) };
            at_rest = inputs.filter(|_| commands.is_empty());
            commands
        });
        let ask = |command| router.ask_catalog(CatalogCommand::Layout(command));
        join_all(commands.into_iter().flatten().map(ask)).await;
    }
}

/// What the catalog should be asked to do now.
pub(super) fn commands(catalog: &Catalog, presences: &Presences, limits: Limits) -> Vec<LayoutCommand> {
    let Catalog { layout, roster, .. } = catalog;
    let Some((replicas, metadata)) = layout.replicas.zip(layout.metadata_placement(roster)) else { return Vec::new() };
    let everywhere = Placement::everywhere(roster);
    let partitions: BTreeMap<_, _> = catalog.placements(&everywhere).map(|(name, group, placement)| (group, (name, placement))).collect();
    let placements: Vec<_> = partitions.iter().map(|(&group, &(_, placement))| (group, placement)).collect();
    let as_command = |Move { group, to }| {
        let (name, placement) = partitions[&group];
        LayoutCommand::Move { name: name.into(), group, version: placement.version, to }
    };
    let mut commands: Vec<_> = plan(catalog.hosts(presences), replicas, &placements, limits).into_iter().map(as_command).collect();

    let voters = metadata_voters(catalog.hosts(presences), &metadata);
    commands.extend(voters.map(|voters| LayoutCommand::SetMetadataVoters(voters.iter().map(|voter| voter.node).collect())));
    let has_left = |member: &Member| {
        layout.duty(member.node) == Duty::Leaving && metadata.replica_on(*member).is_none() && catalog.held_by(*member).is_empty()
    };
    commands.extend(roster.members().into_iter().filter(has_left).map(|member| LayoutCommand::Release(member.node)));
    commands
}
