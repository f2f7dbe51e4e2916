//! Parks the groups that are idle, and those that were used the longest ago when too many run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::groups::Groups;
use crate::group::Context;
use crate::ids::GroupId;
use crate::task;

const PERIOD: Duration = Duration::from_millis(500);
const IDLE_AFTER: Duration = Duration::from_secs(5);
/// One barrier serves all that are parked together.
const AT_ONCE: usize = 64;

pub(super) async fn run(groups: Arc<Groups>, context: Arc<Context>) -> anyhow::Result<()> {
    let limit = context.budget.groups;
    loop {
        drop(timeout(PERIOD, context.crowded.notified()).await);
        let partitions = groups.all().into_iter().filter(|group| group.id() != GroupId::METADATA);
        let mut idle: Vec<_> =
            partitions.filter_map(|group| Some((group.idle_since()?, group))).collect();
        idle.sort_by_key(|(since, _)| *since);
        let free = context.running.available_permits();
        let surplus = if free < limit / 8 { limit / 4 - free } else { 0 };
        let expired = idle.partition_point(|(since, _)| since.elapsed() > IDLE_AFTER);
        idle.truncate(expired.max(surplus));
        let parks: Vec<_> = idle
            .into_iter()
            .map(|(_, group)| task::complete(async move { group.park().await }))
            .collect();
        stream::iter(parks).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    }
}
