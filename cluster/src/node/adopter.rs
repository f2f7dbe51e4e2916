//! Has the cluster adopt the current version, once that takes nothing from an operator.

use std::sync::Arc;
use std::time::Duration;

use super::groups::Groups;
use super::router::Router;
use crate::command::CatalogCommand;
use crate::ids::GroupId;
use crate::version::Version;

const PERIOD: Duration = Duration::from_millis(300);

pub(super) async fn run(groups: Arc<Groups>, router: Arc<Router>) -> anyhow::Result<()> {
    while router.versions().adopted() < Version::CURRENT {
        if groups.get(GroupId::METADATA).is_some_and(|metadata| metadata.is_primary())
            && router.versions().is_adoption_free()
        {
            drop(router.ask_catalog(CatalogCommand::Adopt(Version::CURRENT)).await);
        }
        tokio::time::sleep(PERIOD).await;
    }
    Ok(())
}
