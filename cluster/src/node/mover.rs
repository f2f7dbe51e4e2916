//! Has the catalog begin the moves that the cluster needs. Only the metadata's primary acts.
//!
//! All that a move needs is then in the catalog and in the group's own log, so it goes on after any
//! crash: each node makes the replicas that the catalog gives it, and the group's primary does the rest.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::groups::Groups;
use super::presence::Observer;
use super::router::Router;
use crate::command::CatalogCommand;
use crate::ids::GroupId;
use crate::placement::Limits;

const PERIOD: Duration = Duration::from_millis(100);

pub(super) async fn run(
    groups: Arc<Groups>,
    observer: Arc<Observer>,
    router: Arc<Router>,
) -> anyhow::Result<()> {
    // What the last plan that came to nothing was made from.
    let mut at_rest = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let presences = observer.presences();
        if !groups.get(GroupId::METADATA).is_some_and(|metadata| metadata.is_primary())
            || router.publish_flags().await.is_err()
        {
            continue;
        }
        let commands = groups.catalog(|catalog| {
            let inputs =
                Some((catalog.layout.version(), catalog.partitions.len(), presences.clone()));
            let commands = if inputs == at_rest {
                Vec::new()
            } else {
                catalog.next_commands(&presences, Limits::USUAL)
            };
            at_rest = inputs.filter(|_| commands.is_empty());
            commands
        });
        let ask = |command| router.ask_catalog(CatalogCommand::Layout(command));
        join_all(commands.into_iter().flatten().map(ask)).await;
    }
}
