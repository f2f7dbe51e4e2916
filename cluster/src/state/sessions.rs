//! What each of a partition's clients last asked and was told, so that a retry stores nothing twice.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::ids::{AppendId, GroupId};
use crate::time::Time;

pub(super) const MAX_SESSIONS: usize = 1024;
/// For so many microseconds after its last use a session is not displaced: it may be retrying.
pub(super) const GRACE: u64 = 10_000_000;
/// How many answers an ordered session remembers, and so how many appends it may have in flight.
pub(crate) const WINDOW: usize = 64;

/// For each ordered session, the outcomes before its last, newest first.
pub(super) type Windows = BTreeMap<u64, VecDeque<Outcome>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sessions {
    open: BTreeMap<u64, Session>,
    next_serial: u64,
    /// A snapshot stores them apart, and only if there are any.
    #[serde(skip)]
    pub(super) windows: Windows,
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
    /// The session is ordered, and has yet to see the number before it.
    Early,
    /// What became of an earlier copy of the request is forgotten.
    Gone,
}

impl Sessions {
    pub(super) fn check(&self, group: GroupId, id: AppendId) -> Seen {
        let session = self.open.get(&id.session.serial);
        let Some(session) = session.filter(|_| id.session.group == group) else {
            return Seen::Gone;
        };
        let (window, last) =
            (self.windows.get(&id.session.serial), session.last.map_or(0, |(number, _)| number));
        match last.checked_sub(id.number).zip(session.last) {
            None if window.is_some() && id.number == 0 => Seen::Gone,
            None if window.is_some() && id.number > last + 1 => Seen::Early,
            None => Seen::New,
            Some((0, (_, outcome))) => Seen::Repeated(outcome),
            Some((age, _)) => window
                .and_then(|window| window.get(age as usize - 1))
                .map_or(Seen::Gone, |&outcome| Seen::Repeated(outcome)),
        }
    }

    pub(super) fn is_early(&self, group: GroupId, id: AppendId) -> bool {
        self.windows.contains_key(&id.session.serial)
            && matches!(self.check(group, id), Seen::Early)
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

    pub(super) fn open(&mut self, time: Time, is_ordered: bool) {
        if let Some((serial, _)) = self.to_displace() {
            self.close(serial);
        }
        self.open.insert(self.next_serial, Session { last: None, used: time });
        if is_ordered {
            self.windows.insert(self.next_serial, VecDeque::new());
        }
        self.next_serial += 1;
    }

    pub(super) fn close(&mut self, serial: u64) {
        self.open.remove(&serial);
        self.windows.remove(&serial);
    }

    pub(super) fn remember(&mut self, id: AppendId, outcome: Outcome, time: Time) {
        if let Some(session) = self.open.get_mut(&id.session.serial) {
            if let Some((window, (_, before))) =
                self.windows.get_mut(&id.session.serial).zip(session.last)
            {
                window.truncate(WINDOW - 2);
                window.push_front(before);
            }
            *session = Session { last: Some((id.number, outcome)), used: time };
        }
    }

    fn to_displace(&self) -> Option<(u64, Time)> {
        let sessions = self.open.iter().map(|(&serial, session)| (serial, session.used));
        (self.open.len() >= MAX_SESSIONS).then(|| sessions.min_by_key(|&(_, used)| used))?
    }
}
