//! All of a partition but its records, which stay in the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sessions::{Outcome, Seen, Sessions};
use crate::command::Command;
use crate::ids::{AppendId, GroupId, SessionId};
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Reply};
use crate::time::Time;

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
    Append(Records, Option<AppendId>),
    /// A conditional append failed. Its session must remember that, or a copy of the request that
    /// arrives late could still be stored.
    Refuse(AppendId),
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
        command: Command,
        now: Time,
    ) -> (Option<PartitionChange>, Answer) {
        use PartitionChange as Change;
        let (first, next) = (self.first, self.next);
        match command {
            Command::Catalog(..) => (None, Err(Refusal::wrong_group())),
            Command::RetryOnly(id, refusal) => {
                (None, self.earlier_answer(group, id).unwrap_or(Err(refusal)))
            }
            _ if self.deleted => (None, Ok(Reply::Deleted)),
            Command::Append { records, expected, id } => {
                match id.and_then(|id| self.earlier_answer(group, id)) {
                    Some(answer) => (None, answer),
                    _ if expected.is_some_and(|expected| expected != next) => {
                        (id.map(Change::Refuse), Outcome::WrongOffset(next).into())
                    }
                    _ => (Some(Change::Append(records, id)), Outcome::Stored(next).into()),
                }
            }
            Command::OpenSession => match self.sessions.next_serial(now) {
                Some(serial) => {
                    (Some(Change::OpenSession), Ok(Reply::Session(SessionId { group, serial })))
                }
                None => {
                    let text = "the partition has all the sessions that it can keep, and all are \
                                in use; close one, or try again in 10 s";
                    (None, Err(Reason::Busy.because(text)))
                }
            },
            Command::CloseSession(session) => {
                let open = session.group == group && self.sessions.has(session.serial);
                (open.then_some(Change::CloseSession(session)), Ok(Reply::Done))
            }
            Command::Trim(offset) | Command::SetPosition(_, Some(offset)) if offset > next => {
                let text = format!("offset {offset} lies past the partition's end, {next}");
                (None, Err(Reason::OutOfRange { next }.because(text)))
            }
            Command::Trim(before) => {
                let reply = Reply::Offsets { first: first.max(before), next };
                ((before > first).then_some(Change::Trim(before)), Ok(reply))
            }
            Command::SetPosition(name, offset) => match self.positions.get(&name) {
                held if held == offset.as_ref() => (None, Ok(Reply::Done)),
                None if self.positions.len() >= MAX_POSITIONS => {
                    let text = format!("a partition keeps {MAX_POSITIONS} positions; delete one");
                    (None, Err(Reason::Conflict.because(text)))
                }
                _ => (Some(Change::SetPosition(name, offset)), Ok(Reply::Done)),
            },
            Command::Delete => (Some(Change::Delete), Ok(Reply::Done)),
        }
    }

    /// The answer to an append, unless it is new to its session.
    fn earlier_answer(&self, group: GroupId, id: AppendId) -> Option<Answer> {
        match self.sessions.check(group, id) {
            Seen::New => None,
            Seen::Repeated(outcome) => Some(outcome.into()),
            Seen::Gone => Some(Err(Refusal::session_gone())),
        }
    }

    pub(super) fn apply(&mut self, change: &PartitionChange, time: Time) {
        match change {
            PartitionChange::Append(records, id) => {
                if let Some(id) = id {
                    self.sessions.remember(*id, Outcome::Stored(self.next), time);
                }
                self.next += records.count();
            }
            PartitionChange::Refuse(id) => {
                self.sessions.remember(*id, Outcome::WrongOffset(self.next), time);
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
