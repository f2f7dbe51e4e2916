//! The routes of docs/http.md, on one copy of the data in memory.

use std::collections::{BTreeMap, HashMap};

use hyper::body::{Buf, Bytes};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Seen;

pub(crate) type Reply = (u16, Vec<u8>);

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) partitions: BTreeMap<String, Log>,
    /// Each session's last number, and its answer.
    pub(crate) sessions: HashMap<String, (u64, Reply)>,
    pub(crate) opened: u64,
    members: BTreeMap<u64, Value>,
}

/// The record at offset N has the time of N seconds after 1970.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) records: Vec<Bytes>,
    first: usize,
    positions: BTreeMap<String, Value>,
}

pub(crate) fn ok(value: Value) -> Reply {
    (200, value.to_string().into())
}

pub(crate) fn refusal(code: &str, mut fields: Value) -> Reply {
    let unknown = ["no_answer", "session_gone"].contains(&code);
    fields["outcome"] = if unknown { "unknown" } else { "not_stored" }.into();
    (fields["code"], fields["message"]) = (code.into(), code.replace('_', " ").into());
    fields["a_later_field"] = true.into();
    (409, fields.to_string().into())
}

impl Model {
    pub(crate) fn serve(&mut self, seen: &Seen) -> Reply {
        let decode = |part| percent_decode_str(part).decode_utf8().unwrap();
        let parts: Vec<_> = seen.path().split('/').skip(2).map(decode).collect();
        match (seen.method(), &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..]) {
            ("GET", ["status"]) => {
                let rows: Vec<_> =
                    self.partitions.iter().map(|(name, log)| log.info(name)).collect();
                ok(json!({
                    "node": seen.node, "metadata_primary": null, "backend": "uring",
                    "format_version": 1, "partitions": rows, "a_later_field": 1,
                }))
            }
            (method, ["members", node @ ..]) => self.serve_members(method, node, seen),
            ("POST", ["partitions", name, "sessions"]) => {
                self.partitions.entry(name.to_string()).or_default();
                self.opened += 1;
                self.sessions.insert(self.opened.to_string(), (0, Reply::default()));
                ok(json!({ "session": self.opened.to_string() }))
            }
            ("DELETE", ["partitions", _, "sessions", session]) => {
                self.sessions.remove(*session);
                ok(json!({}))
            }
            ("PUT", ["partitions", name]) => {
                ok(self.partitions.entry(name.to_string()).or_default().info(name))
            }
            (_, ["partitions", name, ..]) if !self.partitions.contains_key(*name) => {
                refusal("no_partition", json!({}))
            }
            ("DELETE", ["partitions", name]) => {
                self.partitions.remove(*name);
                ok(json!({}))
            }
            ("POST", ["partitions", name, "records" | "batches"]) => {
                let number = seen.header("barelog-request").unwrap().parse().unwrap();
                match self.sessions.get_mut(seen.header("barelog-session").unwrap()) {
                    Some((last, reply)) if number >= *last => {
                        if number > *last {
                            *reply = self.partitions.get_mut(*name).unwrap().append(seen);
                            *last = number;
                        }
                        reply.clone()
                    }
                    _ => refusal("session_gone", json!({})),
                }
            }
            (_, ["partitions", name, rest @ ..]) => {
                self.partitions.get_mut(*name).unwrap().serve(name, rest, seen)
            }
            _ => refusal("no_route", json!({})),
        }
    }

    fn serve_members(&mut self, method: &str, node: &[&str], seen: &Seen) -> Reply {
        match (method, node.first().map(|node| node.parse().unwrap())) {
            ("PUT", Some(node)) => {
                let member =
                    json!({"node": node, "address": seen.json()["address"], "store_id": "5"});
                self.members.insert(node, member);
            }
            ("DELETE", Some(node)) => drop(self.members.remove(&node)),
            _ => {}
        }
        ok(json!({ "members": self.members.values().collect::<Vec<_>>(), "settled": true }))
    }
}

impl Log {
    fn info(&self, name: &str) -> Value {
        json!({"name": name, "primary": 1, "first_offset": self.first, "next_offset": self.records.len()})
    }

    fn append(&mut self, seen: &Seen) -> Reply {
        let offset = self.records.len();
        if seen.query("expected_offset").is_some_and(|expected| expected != offset) {
            return refusal("wrong_offset", json!({ "next_offset": offset }));
        }
        let mut body = seen.body.clone();
        if seen.path().ends_with("/records") {
            self.records.push(body);
            return ok(json!({ "offset": offset }));
        }
        assert_eq!(seen.header("content-type"), Some("application/vnd.barelog.records"));
        while !body.is_empty() {
            let length = body.get_u32() as usize;
            self.records.push(body.split_to(length));
        }
        assert!(self.records.len() - offset <= 65_536);
        ok(json!({ "offset": offset, "count": self.records.len() - offset }))
    }

    fn serve(&mut self, name: &str, rest: &[&str], seen: &Seen) -> Reply {
        match (seen.method(), rest) {
            ("GET", []) => ok(self.info(name)),
            ("GET", ["records"]) => self.range(seen),
            ("GET", ["records", offset]) => {
                match self.records.get(offset.parse::<usize>().unwrap()) {
                    Some(record) => (200, record.to_vec()),
                    None => refusal("no_record", json!({})),
                }
            }
            ("POST", ["trim"]) => {
                self.first = seen.json()["before"].as_u64().unwrap() as usize;
                ok(self.info(name))
            }
            ("GET", ["positions"]) => ok(json!({ "positions": self.positions })),
            ("GET", ["positions", consumer]) => match self.positions.get(*consumer) {
                Some(offset) => ok(json!({ "offset": offset })),
                None => refusal("no_position", json!({})),
            },
            ("PUT", ["positions", consumer]) => {
                self.positions.insert(consumer.to_string(), seen.json()["offset"].clone());
                ok(seen.json())
            }
            ("DELETE", ["positions", consumer]) => {
                self.positions.remove(*consumer);
                ok(json!({}))
            }
            _ => refusal("no_route", json!({})),
        }
    }

    /// At most 1,000 records, so that short tests need several.
    fn range(&self, seen: &Seen) -> Reply {
        assert_eq!(seen.header("accept"), Some("application/vnd.barelog.records"));
        let end = self.records.len();
        let since = seen.query("since").map(|time| time.div_ceil(1_000_000).clamp(self.first, end));
        let from = seen.query("from").or(since).unwrap_or(self.first);
        if from < self.first {
            return refusal("trimmed", json!({ "first_offset": self.first }));
        }
        let next = end.min(from + seen.query("count").unwrap_or(1000).min(1000)).max(from);
        let mut body = [next as u64, end as u64].map(u64::to_be_bytes).concat();
        for offset in from..next {
            body.extend((offset as u64 * 1_000_000).to_be_bytes());
            body.extend((self.records[offset].len() as u32).to_be_bytes());
            body.extend_from_slice(&self.records[offset]);
        }
        (200, body)
    }
}
