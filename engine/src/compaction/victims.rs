//! Chooses the bytes that a compaction moves to free the blocks that they share with dead ones.

use barelog_nvme::Address;
use barelog_segments::{Space, Usage};

/// The runs of used bytes from `from` on that are at most `ratio` times as long as the dead bytes
/// beside them, up to about `budget` bytes, and the address at which to go on.
///
/// Neighbours are taken together, since a block is free only once all that it holds has moved.
pub(super) fn sparse_runs(
    space: &Space,
    from: Address,
    ratio: u64,
    budget: u64,
) -> (Usage, Option<Address>) {
    let (mut victims, mut bytes) = (Usage::default(), 0);
    for (run, dead) in space.used_runs(from).filter(|(run, _)| run.start >= from) {
        if run.length <= dead * ratio {
            if bytes > 0 && bytes + run.length > budget {
                return (victims, Some(run.start));
            }
            victims.add(run);
            bytes += run.length;
        }
    }
    (victims, None)
}
