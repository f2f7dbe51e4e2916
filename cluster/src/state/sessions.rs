//! What each of a partition's clients last asked and was told, so that a retry stores nothing twice.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{AppendId, GroupId};
use crate::time::Time;

pub(super) const MAX_SESSIONS: usize = 1024;
/// For so many microseconds after its last use a session is not displaced: it may be retrying.
pub(super) const GRACE: u64 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sessions {
    open: BTreeMap<u64, Session>,
    next_serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Session {
    last: Option<(u64, Outcome)>,
    used: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Outcome {
    Stored(u64),
    WrongOffset(u64),
}

/// What a session knows of an append.
pub(super) enum Seen {
    New,
    Repeated(Outcome),
    /// What became of an earlier copy of the request is forgotten.
    Gone,
}

impl Sessions {
    pub(super) fn check(&self, group: GroupId, id: AppendId) -> Seen {
        let session = self.open.get(&id.session.serial);
        let Some(session) = session.filter(|_| id.session.group == group) else {
            return Seen::Gone;
        };
        session.last.map_or(Seen::New, |(number, outcome)| match id.number.cmp(&number) {
            Ordering::Greater => Seen::New,
            Ordering::Equal => Seen::Repeated(outcome),
            Ordering::Less => Seen::Gone,
        })
    }

    /// The serial that a new session would get, if there is room for one. A use that seems to lie
    /// far ahead was stamped by a wrong clock, and does not count as recent.
    pub(super) fn next_serial(&self, now: Time) -> Option<u64> {
        let fits = self.to_displace().is_none_or(|(_, used)| now.0.abs_diff(used.0) >= GRACE);
        fits.then_some(self.next_serial)
    }

    pub(super) fn has(&self, serial: u64) -> bool {
        self.open.contains_key(&serial)
    }

    pub(super) fn open(&mut self, time: Time) {
        if let Some((serial, _)) = self.to_displace() {
            self.close(serial);
        }
        self.open.insert(self.next_serial, Session { last: None, used: time });
        self.next_serial += 1;
    }

    pub(super) fn close(&mut self, serial: u64) {
        self.open.remove(&serial);
    }

    pub(super) fn remember(&mut self, id: AppendId, outcome: Outcome, time: Time) {
        if let Some(session) = self.open.get_mut(&id.session.serial) {
            *session = Session { last: Some((id.number, outcome)), used: time };
        }
    }

    fn to_displace(&self) -> Option<(u64, Time)> {
        let sessions = self.open.iter().map(|(&serial, session)| (serial, session.used));
        (self.open.len() >= MAX_SESSIONS).then(|| sessions.min_by_key(|&(_, used)| used))?
    }
}
