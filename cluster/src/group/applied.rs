//! What the entries that a replica has applied add up to.

use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use super::index::Boundary;
use crate::entry::{Entry, LogId, Payload, StoredMembership};
use crate::state::State;

/// What an entry costs a restart beside its records, in bytes.
pub(super) const ENTRY_WEIGHT: usize = 2 << 10;

pub(super) struct Applied {
    pub(super) last: Option<LogId>,
    pub(super) membership: StoredMembership,
    pub(super) state: State,
    pub(super) last_snapshot: Option<Boundary>,
    /// The bytes of records since that snapshot, and [`ENTRY_WEIGHT`] for each entry.
    pub(super) weight_since_snapshot: usize,
    /// The most bytes of records in any one entry.
    pub(super) largest: usize,
    pub(super) needless: Needless,
}

/// The run of entries that the log ends with, all of one leader and with neither records nor members.
/// Those of them that lie before a snapshot are needless.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Needless {
    pub(super) from: u64,
    /// Those before this index are discarded already.
    pub(super) discarded: u64,
}

impl Applied {
    pub(super) fn new(state: State) -> Self {
        let (membership, needless) = Default::default();
        Self {
            last: None,
            membership,
            state,
            last_snapshot: None,
            weight_since_snapshot: 0,
            largest: 0,
            needless,
        }
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        let before = self.last.replace(entry.log_id);
        // After a jump to a snapshot, nothing is known of the entries between.
        let mut is_needed =
            before.is_none_or(|before| LogId { index: before.index + 1, ..before } != entry.log_id);
        self.weight_since_snapshot += ENTRY_WEIGHT;
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembership::new(self.last, membership.clone());
                is_needed = true;
            }
            EntryPayload::Normal(Payload::Round(round)) => {
                self.state.skip_to(round.first_offset);
                round.changes.iter().for_each(|change| self.state.apply(change, round.time));
                self.weight_since_snapshot += round.size();
                self.largest = self.largest.max(round.size());
                is_needed |= round.records().next().is_some();
            }
            EntryPayload::Normal(Payload::Snapshot(snapshot)) => {
                self.membership = snapshot.membership.clone();
                self.state = snapshot.state.clone();
                let (index, offset) = (entry.log_id.index, self.state.offsets().end);
                self.last_snapshot = Some(Boundary { index, offset });
                self.weight_since_snapshot = 0;
            }
        }
        if is_needed {
            self.needless.from = entry.log_id.index + 1;
        }
    }
}
