//! Finds out whether the other members can do without this node's store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::forward::ask_others;
use super::reporter::{reports_of, surveys_of};
use crate::command::CatalogCommand;
use crate::ids::{GroupId, Member, NodeId};
use crate::peer::{Dialer, Generations, Handshake, Peers, Profile};
use crate::report::Survey;
use crate::request::Reply;
use crate::roster::Roster;
use crate::settings::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The roster, if it still has the old store, and every group has a primary and a quorum without it.
pub(super) async fn ask(
    settings: &Settings,
    addresses: &BTreeMap<NodeId, String>,
    store: u128,
) -> anyhow::Result<Roster> {
    let (stopped, member) = (CancellationToken::new(), Member { node: settings.node, store: 0 });
    let _hangs_up = stopped.clone().drop_guard();
    let blank = Handshake { member, cluster: None, bootstrap: None };
    let peers = Peers::new(
        blank,
        Profile::default(),
        Generations::default(),
        Dialer::new(&settings.security),
        stopped,
    );
    peers.connect_to(addresses);
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    while peers.nodes().into_iter().any(|node| peers.peer(node).is_none())
        && Instant::now() < deadline
    {
        sleep(CONNECT_TIMEOUT / 100).await;
    }
    let Ok(Reply::Roster(roster)) = ask_others(&peers, CatalogCommand::Roster).await else {
        bail!(
            "the other members have no quorum yet, so it is untouched; start them. If every store was put back from a copy, start all nodes once with --accept-old-store"
        );
    };
    ensure!(
        roster.nodes.get(&member.node).is_some_and(|entry| entry.store == store),
        "it is not that of this cluster's node {}, so it is untouched; give the node a blank store, and add it",
        member.node
    );
    let old = Member { store, ..member };
    let is_served = match peers.old_node() {
        Some(_) => have_primaries(&peers, old).await,
        None => match ask_others(&peers, CatalogCommand::HeldBy(old)).await {
            Ok(Reply::Groups(held)) => have_quorums(&surveys_of(&peers).await, held),
            _ => bail!("the metadata has no primary yet, so it is untouched"),
        },
    };
    ensure!(is_served, "some partitions have no primary or no quorum yet, so it is untouched");
    Ok(roster)
}

/// Whether each of these groups, and the metadata, is led by one of the surveyed nodes, and has a quorum among their
/// replicas that are not fenced. A leader does not notice that a follower is fenced.
fn have_quorums(surveys: &[Survey], groups: impl IntoIterator<Item = GroupId>) -> bool {
    groups.into_iter().chain([GroupId::METADATA]).all(|group| {
        let has_majority = |voters: &BTreeSet<Member>| {
            let votes = |survey: &&Survey| {
                voters.contains(&survey.member) && !survey.fenced.contains(&group)
            };
            surveys.iter().filter(votes).count() > voters.len() / 2
        };
        surveys
            .iter()
            .filter_map(|survey| survey.led.get(&group))
            .any(|led| led.quorums.iter().all(has_majority))
    })
}

/// A member of version 1 gives no survey. But then every node has every group, and names its primary.
async fn have_primaries(peers: &Peers, old: Member) -> bool {
    let reports = reports_of(peers).await;
    let mut groups = reports.iter().flat_map(|report| report.groups.values());
    !reports.is_empty() && groups.all(|group| group.primary.is_some_and(|node| node != old.node))
}
