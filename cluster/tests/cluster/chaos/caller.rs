//! The two ways to ask a cluster, and what their answers mean for the history.

use std::io;

use barelog_client::{Client, ErrorKind, Fetch, Partition};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::history::{Outcome, Request, Tag};
use crate::rig;

#[derive(Clone)]
pub(super) enum Caller {
    /// It finds the primary, and retries appends in their sessions.
    Routing(Client),
    /// It asks one node once, and has no session.
    Plain(rig::Caller),
}

impl Caller {
    /// A refusal that no fault explains is a panic.
    pub(super) async fn ask(&self, partition: &str, request: &Request) -> Outcome {
        match self {
            Self::Routing(client) => {
                let asked = ask_client(client.partition(partition).unwrap(), request).await;
                asked.unwrap_or_else(|error| failure(&error))
            }
            Self::Plain(node) => match over_http(node, partition, request).send().await {
                Ok(answer) if answer.is_ok() => success(request, &answer.json()),
                Ok(answer) => refusal(&answer),
                Err(error) if never_left(&error) => Outcome::NotStored,
                Err(_) => Outcome::Unknown,
            },
        }
    }
}

async fn ask_client(partition: Partition, request: &Request) -> barelog_client::Result<Outcome> {
    let offsets = |info: barelog_client::PartitionInfo| Outcome::Offsets {
        first: info.first_offset,
        next: info.next_offset,
    };
    Ok(match *request {
        Request::Append { ref records, expected } => {
            let records: Vec<_> = records.iter().map(|tag| tag.bytes()).collect();
            let offset = match (expected, &records[..]) {
                (None, [record]) => partition.append(record).await?,
                (None, _) => partition.append_many(&records).await?.start,
                (Some(offset), _) => partition.append_at(offset, &records).await?.start,
            };
            Outcome::Stored { offset }
        }
        Request::Read { from } => {
            let fetched = partition.fetch(Fetch::from(from)).await?;
            let records = fetched.records.iter().map(|record| Tag::of(&record.data)).collect();
            Outcome::Records { records, next: fetched.end_offset }
        }
        Request::Describe => offsets(partition.info().await?),
        Request::Trim { before } => offsets(partition.trim(before).await?),
        Request::SetPosition { consumer, offset } => {
            partition.set_position(&consumer.to_string(), offset).await?;
            Outcome::Position(Some(offset))
        }
        Request::Position { consumer } => {
            Outcome::Position(partition.position(&consumer.to_string()).await?)
        }
    })
}

fn failure(error: &barelog_client::Error) -> Outcome {
    match error.kind() {
        _ if error.is_unknown() => Outcome::Unknown,
        ErrorKind::WrongOffset { next_offset } => Outcome::WrongOffset { next: next_offset },
        ErrorKind::OutOfRange { next_offset } => Outcome::OutOfRange { next: next_offset },
        ErrorKind::Trimmed { first_offset } => Outcome::Trimmed { first: first_offset },
        ErrorKind::Unreachable
        | ErrorKind::Unavailable
        | ErrorKind::NoAnswer
        | ErrorKind::Busy
        | ErrorKind::Full
        | ErrorKind::Damaged => Outcome::NotStored,
        _ => panic!("no fault explains {error:?}"),
    }
}

fn over_http(node: &rig::Caller, partition: &str, request: &Request) -> rig::Request {
    let path = format!("/v1/partitions/{partition}");
    match request {
        Request::Append { records, expected } => {
            let query = expected.map(|offset| format!("?expected_offset={offset}"));
            let encode = |tag: &Tag| BASE64_STANDARD.encode(tag.bytes());
            let (route, body) = match &records[..] {
                [record] => ("records", record.bytes()),
                _ => {
                    let records: Vec<_> = records.iter().map(encode).collect();
                    ("batches", json!({ "records": records }).to_string().into())
                }
            };
            node.post(format!("{path}/{route}{}", query.unwrap_or_default()), body)
        }
        Request::Read { from } => node.get(format!("{path}/records?from={from}&max_bytes=65536")),
        Request::Describe => node.get(path),
        Request::Trim { before } => {
            node.post(format!("{path}/trim"), json!({ "before": before }).to_string())
        }
        Request::SetPosition { consumer, offset } => {
            let body = json!({ "offset": offset }).to_string();
            node.put(format!("{path}/positions/{consumer}"), body)
        }
        Request::Position { consumer } => node.get(format!("{path}/positions/{consumer}")),
    }
}

fn never_left(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::ConnectionRefused)
}

fn number(body: &Value, field: &str) -> u64 {
    body[field].as_u64().unwrap_or_else(|| panic!("{body} has no {field}"))
}

fn success(request: &Request, body: &Value) -> Outcome {
    match request {
        Request::Append { .. } => Outcome::Stored { offset: number(body, "offset") },
        Request::Read { .. } => {
            let decode = |record: &Value| {
                Tag::of(&BASE64_STANDARD.decode(record["data"].as_str().unwrap()).unwrap())
            };
            let records = body["records"].as_array().unwrap().iter().map(decode).collect();
            Outcome::Records { records, next: number(body, "end_offset") }
        }
        Request::Describe | Request::Trim { .. } => Outcome::Offsets {
            first: number(body, "first_offset"),
            next: number(body, "next_offset"),
        },
        Request::SetPosition { .. } | Request::Position { .. } => {
            Outcome::Position(Some(number(body, "offset")))
        }
    }
}

fn refusal(answer: &rig::Answer) -> Outcome {
    let body = answer.json();
    match body["code"].as_str().unwrap_or_default() {
        "no_answer" if !answer.is_not_stored() => Outcome::Unknown,
        "wrong_offset" => Outcome::WrongOffset { next: number(&body, "next_offset") },
        "out_of_range" => Outcome::OutOfRange { next: number(&body, "next_offset") },
        "trimmed" => Outcome::Trimmed { first: number(&body, "first_offset") },
        "no_position" => Outcome::Position(None),
        "not_primary" | "unavailable" | "busy" | "full" | "damaged" if answer.is_not_stored() => {
            Outcome::NotStored
        }
        _ => panic!("no fault explains {answer:?}"),
    }
}
