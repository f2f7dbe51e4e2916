//! Stores this node's generations, and those that it has heard of.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::persistent::PersistentState;
use crate::group::Context;

const PERIOD: Duration = Duration::from_millis(100);
/// In periods: how often the peers' generations are stored while they change.
const SEEN_EVERY: u64 = 10;

pub(super) async fn run(persistent: PersistentState, context: Arc<Context>) -> anyhow::Result<()> {
    let generations = context.peers.generations();
    let mut seen = generations.seen();
    for period in 0u64.. {
        tokio::time::sleep(PERIOD).await;
        if context.peers.nodes().is_empty() {
            continue;
        }
        if context.has_promised.swap(false, Ordering::Relaxed) {
            let mut history = generations.history();
            history.advance();
            persistent.set_history(&history).await?;
            generations.publish(history);
        }
        if period.is_multiple_of(SEEN_EVERY) && generations.seen() != seen {
            seen = generations.seen();
            persistent.set_seen(&seen).await?;
        }
    }
    Ok(())
}
