//! Follows a change of a cluster until it is carried out.

use std::collections::BTreeSet;
use std::time::Duration;

use barelog_client::Overview;

use crate::output::{self, counted, note};
use crate::remote::Remote;

const POLL_EVERY: Duration = Duration::from_millis(300);

/// Returns the first overview that is done. It tells each of the cluster's warnings once, since one may
/// say why the change gets no further.
pub(super) fn wait(
    remote: &Remote,
    is_done: impl Fn(&Overview) -> bool,
) -> anyhow::Result<Overview> {
    let (bar, mut most, mut told) = (output::steps("moving"), 0, BTreeSet::new());
    loop {
        let now = remote.run(remote.client.overview())?;
        if is_done(&now) {
            return Ok(now);
        }
        for warning in now.warnings.iter().filter(|&warning| told.insert(warning.clone())) {
            bar.suspend(|| note(warning));
        }
        let left = 100 * now.planned_moves
            + now.moves.iter().map(|one| 100 - u64::from(one.percent.min(99))).sum::<u64>();
        most = left.max(most);
        bar.set_length(most);
        bar.set_position(most - left);
        bar.set_message(format!(
            "{} under way, {} planned",
            counted(now.moves.len() as u64, "move"),
            now.planned_moves
        ));
        std::thread::sleep(POLL_EVERY);
    }
}
