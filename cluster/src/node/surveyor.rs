//! Gathers the [`Overview`] of the cluster. Any node can, also while the metadata has no primary.

use std::sync::Arc;

use super::flags;
use super::groups::Groups;
use super::presence::Observer;
use super::reporter::surveys_of;
use super::space::Space;
use crate::overview::Overview;
use crate::peer::Peers;
use crate::placement::Limits;
use crate::refusal::{Reason, Refusal};
use crate::report::Survey;

pub(crate) struct Surveyor {
    pub(super) peers: Arc<Peers>,
    pub(super) groups: Arc<Groups>,
    pub(super) space: Arc<Space>,
    pub(super) observer: Arc<Observer>,
}

impl Surveyor {
    pub(super) fn local(&self) -> Survey {
        let groups = self.groups.all();
        Survey {
            member: self.peers.me(),
            used_bytes: self.space.used(),
            room_bytes: self.space.headroom().bytes,
            fenced: groups
                .iter()
                .filter(|group| group.fence().is_some())
                .map(|group| group.id())
                .collect(),
            led: groups
                .iter()
                .filter_map(|group| Some((group.id(), group.replication()?)))
                .collect(),
        }
    }

    pub(crate) async fn overview(&self) -> Result<Overview, Refusal> {
        let peers = &self.peers;
        if let Some(node) = peers.old_node() {
            return Err(Reason::Conflict.because(format_args!(
                "node {node} is too old to tell of its replicas; upgrade it"
            )));
        }
        let others = surveys_of(peers).await.into_iter();
        let surveys = others.chain([self.local()]).filter(|survey| peers.reaches(survey.member));
        let (surveys, presences) =
            (surveys.map(|survey| (survey.member, survey)).collect(), self.observer.presences());
        let overview = self.groups.catalog(|catalog| {
            let planned = catalog.next_commands( &presences, Limits::NONE).len();
            let mut overview = Overview::new(catalog, &presences, &surveys, planned);
            if flags::is_pending(catalog, peers) {
                overview.warnings.push("a node has a --replicas that is not in effect; that needs all nodes to be up, \
                     and to have the same".into());
            }
            overview
        });
        overview.ok_or_else(|| Refusal::unavailable("this one is in no cluster"))
    }

    /// Whether the catalog needs no further move, and no node is on its way out.
    pub(crate) fn is_at_rest(&self) -> bool {
        let presences = self.observer.presences();
        let is_at_rest = self.groups.catalog(|catalog| {
            !catalog.layout.has_leaving_node()
                && catalog.next_commands(&presences, Limits::USUAL).is_empty()
        });
        is_at_rest == Some(true)
    }
}
