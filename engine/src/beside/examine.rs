//! Reads a whole store as of one moment, while its owner may go on.

use barelog_nvme::Queue;

use super::view::{Freshness, Probe, View};
use crate::open::Opened;
use crate::{Damage, Error, Options, Part, Result};

/// A pin gives way only when the store is full or its owner restarts, so few tries are needed.
const TRIES: usize = 5;

/// An outcome that may report damage.
pub(crate) trait Examined {
    /// The damage that reused space could have been mistaken for.
    fn damage(&self) -> &[Damage];
}

/// Runs `work` on a view of the store, and asks the owner to leave that view's space alone
/// meanwhile. If `work` meets damage although the store has changed since, it runs again on a newer
/// view. It fails with [`Error::Overtaken`] if no two runs agree.
pub(crate) fn examine<T: Examined>(
    queue: Queue,
    options: &Options,
    mut work: impl FnMut(Opened) -> Result<T>,
) -> Result<T> {
    let (mut probe, mut earlier) = (Probe::new(queue, options), Vec::new());
    for _ in 0..TRIES {
        // The pin comes first, so any checkpoint that frees a part of the view comes after it.
        let pin = probe.queue.pin();
        let View { opened, copies, .. } = probe.view(Freshness::Settled)?;
        pin.iter().for_each(|pin| pin.narrow(opened.writes.proven().sequence.0));
        let outcome = work(opened);
        let found = match &outcome {
            Ok(examined) => examined.damage().to_vec(),
            Err(Error::Damaged(damage)) => vec![(**damage).clone()],
            Err(Error::Unreadable { cause, .. }) => vec![Damage::new(Part::Records, cause.extent)],
            Err(_) => Vec::new(),
        };
        let is_known = |damage: &Damage| earlier.iter().any(|known| damage.is_same_as(known));
        if found.iter().all(is_known) || probe.is_unchanged(&copies) {
            return outcome;
        }
        earlier.extend(found);
    }
    Err(Error::Overtaken)
}
