//! What the members' `--zone` and `--replicas` ask of the catalog.

use std::collections::BTreeSet;

use crate::command::LayoutCommand;
use crate::peer::Peers;
use crate::state::Catalog;

/// A zone is taken from any member in reach. The number of replicas is taken only when all members are
/// in reach and agree on a new one, so that one mistyped flag drops no replica.
pub(super) fn commands(catalog: &Catalog, peers: &Peers) -> Vec<LayoutCommand> {
    let (mut commands, mut counts) = (Vec::new(), BTreeSet::new());
    for member in catalog.roster.members() {
        let profile = peers.profile_of(member);
        counts.insert(profile.as_ref().and_then(|profile| profile.replicas));
        let zone = profile
            .map(|profile| profile.zone)
            .filter(|zone| zone.as_deref() != catalog.layout.zone(member.node));
        commands.extend(zone.map(|zone| LayoutCommand::SetZone(member.node, zone)));
    }
    if let [Some(count)] = Vec::from_iter(counts)[..]
        && catalog.layout.flag != Some(count)
    {
        commands.push(LayoutCommand::SetReplicas { count, by_flag: true });
    }
    commands
}

/// Whether a member in reach has a `--replicas` that waits for the others to have it too.
pub(super) fn is_pending(catalog: &Catalog, peers: &Peers) -> bool {
    let mut counts = catalog
        .roster
        .members()
        .into_iter()
        .filter_map(|member| peers.profile_of(member)?.replicas);
    counts.any(|count| ![catalog.layout.flag, catalog.layout.replicas].contains(&Some(count)))
}
