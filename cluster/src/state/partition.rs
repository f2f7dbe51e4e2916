//! All of a partition but its records, which stay in the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Decision;
use super::sessions::{Outcome, Sessions, Verdict};
use crate::names::{GroupId, SessionId, Time};
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Attempt, Reply, Write};

pub(super) const MAX_POSITIONS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub(crate) first: u64,
    pub(crate) next: u64,
    pub(crate) positions: BTreeMap<String, u64>,
    pub(crate) deleted: bool,
    sessions: Sessions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum PartitionChange {
    Append(Records, Option<Attempt>),
    /// A conditional append failed. Its session must remember that, or a copy of the request that
    /// arrives late could still be stored.
    Refuse(Attempt),
    OpenSession,
    CloseSession(SessionId),
    Trim(u64),
    SetPosition(String, Option<u64>),
    Delete,
}

impl Partition {
    pub(super) fn decide(
        &self,
        group: GroupId,
        write: Write,
        now: Time,
    ) -> Decision<PartitionChange> {
        use PartitionChange as Change;
        let (first, next) = (self.first, self.next);
        match write {
            _ if self.deleted => (None, Ok(Reply::Deleted)),
            Write::Append { records, expected, attempt } => {
                match attempt.and_then(|attempt| self.recall(group, attempt)) {
                    Some(answer) => (None, answer),
                    _ if expected.is_some_and(|expected| expected != next) => {
                        (attempt.map(Change::Refuse), Outcome::WrongOffset(next).into())
                    }
                    _ => (Some(Change::Append(records, attempt)), Outcome::Stored(next).into()),
                }
            }
            Write::OpenSession => match self.sessions.offer(now) {
                Some(serial) => {
                    (Some(Change::OpenSession), Ok(Reply::Session(SessionId { group, serial })))
                }
                None => {
                    let text = "the partition has all the sessions that it can keep, and all are \
                                in use; close one, or try again in 10 s";
                    (None, Err(Reason::Busy.because(text)))
                }
            },
            Write::CloseSession(session) => {
                let open = session.group == group && self.sessions.has(session.serial);
                (open.then_some(Change::CloseSession(session)), Ok(Reply::Done))
            }
            Write::Trim(offset) | Write::SetPosition(_, Some(offset)) if offset > next => {
                let text = format!("offset {offset} lies past the partition's end, {next}");
                (None, Err(Reason::OutOfRange { next }.because(text)))
            }
            Write::Trim(before) => {
                let reply = Reply::Offsets { first: first.max(before), next };
                ((before > first).then_some(Change::Trim(before)), Ok(reply))
            }
            Write::SetPosition(name, offset) => match self.positions.get(&name) {
                held if held == offset.as_ref() => (None, Ok(Reply::Done)),
                None if self.positions.len() >= MAX_POSITIONS => {
                    let text = format!("a partition keeps {MAX_POSITIONS} positions; delete one");
                    (None, Err(Reason::Conflict.because(text)))
                }
                _ => (Some(Change::SetPosition(name, offset)), Ok(Reply::Done)),
            },
            Write::Delete => (Some(Change::Delete), Ok(Reply::Done)),
        }
    }

    /// The answer to an append, unless it is new to its session.
    pub(super) fn recall(&self, group: GroupId, attempt: Attempt) -> Option<Answer> {
        match self.sessions.judge(group, attempt) {
            Verdict::New => None,
            Verdict::Repeated(outcome) => Some(outcome.into()),
            Verdict::Gone => Some(Err(Refusal::session_gone())),
        }
    }

    pub(super) fn apply(&mut self, change: &PartitionChange, time: Time) {
        match change {
            PartitionChange::Append(records, attempt) => {
                if let Some(attempt) = attempt {
                    self.sessions.remember(*attempt, Outcome::Stored(self.next), time);
                }
                self.next += records.count();
            }
            PartitionChange::Refuse(attempt) => {
                self.sessions.remember(*attempt, Outcome::WrongOffset(self.next), time);
            }
            PartitionChange::OpenSession => self.sessions.open(time),
            PartitionChange::CloseSession(session) => self.sessions.close(session.serial),
            PartitionChange::Trim(before) => self.first = *before,
            PartitionChange::SetPosition(name, Some(offset)) => {
                self.positions.insert(name.clone(), *offset);
            }
            PartitionChange::SetPosition(name, None) => drop(self.positions.remove(name)),
            PartitionChange::Delete => self.deleted = true,
        }
    }
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Stored(offset) => Ok(Reply::Offset(offset)),
            Outcome::WrongOffset(next) => Err(Reason::WrongOffset { next }
                .because(format_args!("not stored: the partition's next offset was {next}"))),
        }
    }
}
