//! The conditions that a request may carry. A write either obeys one or refuses it.

use serde::Deserialize;
use utoipa::IntoParams;

use super::error::Problem;
use crate::command::{Command, Condition};
use crate::request::{Operation, Request};

#[derive(Default, Deserialize)]
pub(super) struct Conditions {
    partition_id: Option<String>,
    expected_offset: Option<u64>,
    expected_position: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes a parameter")]
pub(super) struct Identity {
    partition_id: Option<String>,
}

impl Conditions {
    pub(super) fn apply(&self, request: Request) -> Result<Request, Problem> {
        let request = match request {
            Request::Partition { name, creates, operation: Operation::Write(command) } => {
                Request::Partition {
                    name,
                    creates,
                    operation: Operation::Write(self.guard(command)?),
                }
            }
            Request::Partition { creates: true, .. } if self.expected_offset.is_some() => {
                return Err(misplaced_offset());
            }
            Request::Partition { creates: true, .. } if self.expected_position.is_some() => {
                return Err(misplaced_position());
            }
            other => other,
        };
        let Some(id) = &self.partition_id else { return Ok(request) };
        let id = id
            .parse()
            .map_err(|()| Problem::bad_request(format_args!("{id:?} is no partition's id")))?;
        Ok(request.only_for(id))
    }

    fn guard(&self, command: Command) -> Result<Command, Problem> {
        let position = self.expected_position.as_deref().map(|text| match text {
            "none" => Ok(None),
            _ => text.parse().map(Some).map_err(|_| {
                Problem::bad_request("expected_position must be an offset, or `none`")
            }),
        });
        match (command, self.expected_offset, position.transpose()?) {
            (Command::Append { records, id, .. }, expected, None) => {
                Ok(Command::Append { records, expected, id })
            }
            (command, None, None) => Ok(command),
            (command @ (Command::Delete | Command::Trim(_)), Some(next), None) => {
                Ok(Command::If(Condition::NextOffset(next), Box::new(command)))
            }
            (command @ Command::SetPosition(..), None, Some(position)) => {
                Ok(Command::If(Condition::Position(position), Box::new(command)))
            }
            (_, Some(_), None) | (Command::SetPosition(..), Some(_), _) => Err(misplaced_offset()),
            _ => Err(misplaced_position()),
        }
    }
}

fn misplaced_offset() -> Problem {
    Problem::bad_request(
        "expected_offset is only for an append, a trim or a deletion; a position takes expected_position",
    )
}

fn misplaced_position() -> Problem {
    Problem::bad_request("expected_position is only for a change of a position")
}
