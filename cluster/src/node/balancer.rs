//! Spreads the primaries evenly again, once a node that was away has been back for a while.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::groups::Groups;
use crate::counters::COUNTERS;
use crate::group::{Context, Group};
use crate::ids::GroupId;

const PERIOD: Duration = Duration::from_secs(1);
/// A node that keeps failing is given nothing.
const STEADY_AFTER: Duration = Duration::from_secs(10);
const MOST_IN_A_PERIOD: usize = 256;
const AT_ONCE: usize = 8;

pub(super) async fn run(groups: Arc<Groups>, context: Arc<Context>) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(PERIOD).await;
        let members = context.roster.borrow().members();
        let counts = members.iter().enumerate().filter_map(|(place, &member)| {
            Some((context.peers.partitions_led_by(member, STEADY_AFTER)?, place, member))
        });
        let Some((least, place, successor)) = counts.min() else { continue };
        let mut led = groups.all();
        led.retain(|group| group.id() != GroupId::METADATA && group.is_primary());
        if led.len() < least + 2 || context.draining.is_cancelled() {
            continue;
        }
        // Every node may be giving to the same one.
        let count = ((led.len() - least) / members.len()).clamp(1, MOST_IN_A_PERIOD);
        led.retain(|group| {
            group.is_settled(&members)
                && group.lag().get(&successor).is_none_or(|&entries| entries <= 2)
        });
        // Those that it had at first go back to it, which spreads the busy ones as they were.
        led.sort_by_key(|group| group.id().0 as usize % members.len() != place);
        led.truncate(count);
        let transfer = async |group: Arc<Group>| {
            COUNTERS.transfers.inc_by(group.transfer(Some(successor)).await.into())
        };
        stream::iter(led).for_each_concurrent(AT_ONCE, transfer).await;
    }
}
