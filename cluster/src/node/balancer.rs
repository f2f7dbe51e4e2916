//! Spreads the primaries evenly again, once a node that was away has been back for a while.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::groups::Groups;
use crate::counters::COUNTERS;
use crate::group::{Context, Group};
use crate::ids::{GroupId, Member};
use crate::placement::Duty;

const PERIOD: Duration = Duration::from_secs(1);
/// A node that keeps failing is given nothing.
const STEADY_AFTER: Duration = Duration::from_secs(10);
const MOST_IN_A_PERIOD: usize = 256;
const AT_ONCE: usize = 8;
/// In entries: what a follower lacks only because they are in flight.
const NEARLY_IN_SYNC: u64 = 8;

pub(super) async fn run(groups: Arc<Groups>, context: Arc<Context>) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(PERIOD).await;
        if context.draining.is_cancelled() {
            continue;
        }
        let transfer = async |(group, successor): (Arc<Group>, Option<Member>)| {
            COUNTERS.transfers.inc_by(group.transfer(successor).await.into())
        };
        stream::iter(transfers(&groups, &context)).for_each_concurrent(AT_ONCE, transfer).await;
    }
}

/// The groups to give away, and to whom.
fn transfers(groups: &Groups, context: &Context) -> Vec<(Arc<Group>, Option<Member>)> {
    let (mut led, members) = (groups.all(), context.roster.borrow().members());
    led.retain(|group| group.id() != GroupId::METADATA && group.is_primary());
    if !members.contains(&context.peers.me()) {
        // A node that was removed hears of no further placement.
        return led.into_iter().map(|group| (group, None)).collect();
    }
    let is_active = |member: &Member| {
        groups.catalog(|catalog| catalog.layout.duty(member.node)) == Some(Duty::Active)
    };
    let count_of = |member| Some((member, context.peers.partitions_led_by(member, STEADY_AFTER)?));
    let mut counts: BTreeMap<_, _> =
        members.iter().copied().filter(is_active).filter_map(count_of).collect();
    counts.retain(|_, count| *count + 2 <= led.len());
    if counts.is_empty() {
        return Vec::new();
    }
    // Every node may be giving to the same one.
    let share = |count: usize| ((led.len() - count) / members.len()).max(1);
    let mut shares: BTreeMap<_, _> =
        counts.iter().map(|(&member, &count)| (member, share(count))).collect();

    // First those go back that a member had at the start, which spreads the busy ones as they were.
    let (mut transfers, mut given) = (Vec::new(), vec![false; led.len()]);
    for only_back in [true, false] {
        for (group, is_given) in
            led.iter().zip(&mut given).filter(|(group, is_given)| !**is_given && group.is_settled())
        {
            let (placement, lag, kept) =
                (group.placement(), group.lag(), led.len() - transfers.len());
            let first = group.id().0 as usize % placement.voters.len();
            let candidates = placement.voters.iter().enumerate().filter(|&(place, voter)| {
                (place == first || !only_back)
                    && shares.get(&voter.member) > Some(&0)
                    && lag.get(voter).is_none_or(|&entries| entries <= NEARLY_IN_SYNC)
            });
            let successor =
                candidates.map(|(_, voter)| (counts[&voter.member], voter.member)).min();
            if let Some((count, successor)) = successor
                .filter(|&(count, _)| count + 2 <= kept && transfers.len() < MOST_IN_A_PERIOD)
            {
                counts.insert(successor, count + 1);
                shares.entry(successor).and_modify(|share| *share -= 1);
                transfers.push((Arc::clone(group), Some(successor)));
                *is_given = true;
            }
        }
    }
    transfers
}
