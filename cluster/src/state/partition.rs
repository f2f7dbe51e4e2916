//! All of a partition but its records, which stay in the log.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::sessions::{Outcome, Seen, Sessions};
use super::sizes::Sizes;
use crate::command::{Command, Condition};
use crate::ids::{AppendId, GroupId, SessionId};
use crate::policy::Policy;
use crate::records::Records;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Reply};
use crate::time::Time;

/// `barelog restore` checks a backup against this limit and the next, so neither may fall.
pub(super) const MAX_POSITIONS: usize = 1024;
/// A backup has to spell each offset of a gap out.
const MAX_GAP: u64 = 1 << 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub(crate) first: u64,
    pub(crate) next: u64,
    pub(crate) positions: BTreeMap<String, u64>,
    pub(crate) deleted: bool,
    pub(super) sessions: Sessions,
    /// A snapshot stores these two apart, and only if it needs version 2.
    #[serde(skip)]
    pub(crate) policy: Policy,
    #[serde(skip)]
    pub(super) sizes: Sizes,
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
    SetPolicy(Policy),
    /// The next record gets this offset. It is the last change of its round.
    Skip(u64),
    Measured(u64, Vec<(u64, u64)>),
    OpenOrderedSession,
}

impl Partition {
    pub(super) fn decide(
        &self,
        group: GroupId,
        command: Command,
        (last_time, now): (Time, Time),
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
            Command::OpenSession | Command::OpenOrderedSession => match self
                .sessions
                .next_serial(now)
            {
                Some(serial) => {
                    let is_ordered = matches!(command, Command::OpenOrderedSession);
                    let change =
                        if is_ordered { Change::OpenOrderedSession } else { Change::OpenSession };
                    (Some(change), Ok(Reply::Session(SessionId { group, serial })))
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
            Command::If(condition, command) => match self.check(condition, &command) {
                Ok(()) => self.decide(group, *command, (last_time, now)),
                Err(refusal) => (None, Err(refusal)),
            },
            Command::SetPolicy(policy) => {
                let change = (policy != self.policy).then_some(Change::SetPolicy(policy));
                (change, Ok(Reply::Done))
            }
            Command::Import(offset, records) => match records.times() {
                None if first < next && offset > next.saturating_add(MAX_GAP) => {
                    let text = format!(
                        "an import leaves out at most {MAX_GAP} offsets after other records"
                    );
                    (None, Err(Reason::Conflict.because(text)))
                }
                None if offset > next => (Some(Change::Skip(offset)), Ok(Reply::Offset(offset))),
                _ if offset != next => (None, Outcome::WrongOffset(next).into()),
                None => (None, Ok(Reply::Offset(offset))),
                Some((oldest, newest)) if oldest < last_time || newest > now => {
                    let text = "the records' times must lie between the partition's last change and now; import into a new partition";
                    (None, Err(Reason::Conflict.because(text)))
                }
                Some(_) => (Some(Change::Append(records, None)), Ok(Reply::Offset(offset))),
            },
            Command::Expire(before, policy) if policy == self.policy => {
                self.decide(group, Command::Trim(before), (last_time, now))
            }
            Command::Expire(..) => (None, Ok(Reply::Done)),
            Command::Measured(from, runs) => {
                let fits = self
                    .unmeasured()
                    .is_some_and(|rest| Some(rest.end) == runs.last().map(|run| run.0));
                (fits.then_some(Change::Measured(from, runs)), Ok(Reply::Done))
            }
        }
    }

    fn check(&self, condition: Condition, command: &Command) -> Result<(), Refusal> {
        match (condition, command.unconditional()) {
            (Condition::NextOffset(expected), _) if expected != self.next => {
                Answer::from(Outcome::WrongOffset(self.next)).map(drop)
            }
            (Condition::Position(expected), Command::SetPosition(name, _)) => {
                let position = self.positions.get(name).copied();
                let wrong = || {
                    Reason::WrongPosition { position }
                        .because("not stored: the position does not have the expected value")
                };
                (position == expected).then_some(()).ok_or_else(wrong)
            }
            _ => Ok(()),
        }
    }

    /// The kept records that count towards the limit of size, and whose size is not yet known.
    pub(crate) fn unmeasured(&self) -> Option<Range<u64>> {
        self.policy
            .max_bytes
            .map(|_| self.first..self.sizes.start())
            .filter(|rest| !rest.is_empty())
    }

    /// Passes over offsets whose records are lost or were never here.
    pub(super) fn skip_to(&mut self, next: u64) {
        self.next = self.next.max(next);
    }

    /// The answer to an append, unless it is new to its session.
    fn earlier_answer(&self, group: GroupId, id: AppendId) -> Option<Answer> {
        match self.sessions.check(group, id) {
            Seen::New => None,
            Seen::Repeated(outcome) => Some(outcome.into()),
            Seen::Early => Some(Err(Reason::Busy.because(
                "not stored: the append before it in its session has not come; send that first",
            ))),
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
                if let Some(limit) = self.policy.max_bytes {
                    self.sizes.add(self.next, records.size().max(1) as u64, limit.get());
                    self.enforce_size();
                }
            }
            PartitionChange::Refuse(id) => {
                self.sessions.remember(*id, Outcome::WrongOffset(self.next), time);
            }
            PartitionChange::OpenSession => self.sessions.open(time, false),
            PartitionChange::OpenOrderedSession => self.sessions.open(time, true),
            PartitionChange::CloseSession(session) => self.sessions.close(session.serial),
            PartitionChange::Trim(before) => {
                self.first = *before;
                self.sizes.trim(*before);
            }
            PartitionChange::SetPosition(name, Some(offset)) => {
                self.positions.insert(name.clone(), *offset);
            }
            PartitionChange::SetPosition(name, None) => drop(self.positions.remove(name)),
            PartitionChange::Delete => self.deleted = true,
            PartitionChange::SetPolicy(policy) => {
                if policy.max_bytes != self.policy.max_bytes {
                    self.sizes = Sizes::from_offset(self.next);
                }
                self.policy = *policy;
            }
            PartitionChange::Skip(next) if self.first == self.next => {
                (self.first, self.next) = (*next, *next)
            }
            PartitionChange::Skip(next) => self.skip_to(*next),
            PartitionChange::Measured(from, runs) => {
                // The primary has left out the runs before `from`, since the others reach the limit.
                self.sizes.prepend(*from, runs);
                self.enforce_size();
            }
        }
    }

    fn enforce_size(&mut self) {
        let first = self.policy.max_bytes.and_then(|limit| self.sizes.enforce(limit.get()));
        self.first = self.first.max(first.unwrap_or(0));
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
