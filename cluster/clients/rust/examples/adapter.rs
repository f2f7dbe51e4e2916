//! The Rust client's adapter for the conformance suite. `cluster/clients/README.md` lists its calls.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use barelog_client::{
    Client, Consumer, ConsumerOptions, Error, ErrorKind, Fetch, Options, Partition, Policy,
    Producer, ProducerOptions, Receipt, Record, Result, Start,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

/// A read has nothing to be in doubt about when it is cancelled.
const READS: [&str; 4] = ["info", "fetch", "get", "consume"];

#[derive(Default)]
struct Adapter {
    client: Mutex<Option<Client>>,
    producing: tokio::sync::Mutex<Producing>,
    consumer: tokio::sync::Mutex<Option<Consumer>>,
}

#[derive(Default)]
struct Producing {
    producer: Option<Producer>,
    sent: u32,
    receipts: VecDeque<Receipt>,
    /// The first outcome of each run of records that have like ones, and their count.
    runs: Vec<(Result<u64>, u64)>,
}

struct Arguments(Value);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(std::io::Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let (adapter, mut cancels) = (Arc::new(Adapter::default()), HashMap::<u64, Arc<Notify>>::new());
    while let Some(line) = lines.recv().await {
        let call = Arguments(serde_json::from_str(&line).expect("a call is JSON"));
        let id = call.number("id").expect("a call has an id");
        call.number("call")
            .and_then(|other| cancels.get(&other))
            .inspect(|other| other.notify_one());
        let (adapter, cancel) = (Arc::clone(&adapter), Arc::clone(cancels.entry(id).or_default()));
        tokio::spawn(async move {
            let answer = tokio::select! {
                outcome = adapter.perform(&call) => match outcome {
                    Ok(value) => json!({ "id": id, "ok": value }),
                    Err(error) => json!({ "id": id, "error": describe(&error) }),
                },
                () = cancel.notified() => {
                    let is_unknown = !READS.contains(&call.text("op"));
                    json!({ "id": id, "error": { "kind": "cancelled", "unknown": is_unknown, "message": "it was dropped" } })
                }
            };
            drop(writeln!(std::io::stdout().lock(), "{answer}"));
        });
    }
}

impl Adapter {
    async fn perform(&self, call: &Arguments) -> Result<Value> {
        let client = match call.text("op") {
            "cancel" => return Ok(Value::Null),
            "open" => {
                *self.client.lock().unwrap() =
                    Some(Client::new(call.text("roster"), call.options())?);
                return Ok(Value::Null);
            }
            _ => self.client.lock().unwrap().clone().expect("a client is open"),
        };
        let client = call
            .millis("deadline_ms")
            .map_or(client.clone(), |deadline| client.with_deadline(deadline));
        let node = || call.required("node");
        Ok(match call.text("op") {
            "close" => json!(client.close().await),
            "ping" => json!(client.ping().await?),
            "status" => json!(client.status().await?),
            "overview" => json!(client.overview().await?),
            "members" => json!(client.members().await?),
            "list" => {
                let page = client.list(call.0["after"].as_str()).await?;
                let partitions = Vec::from_iter(
                    page.partitions.iter().map(|it| json!({ "name": it.name, "id": it.id })),
                );
                json!({ "partitions": partitions, "next": page.next })
            }
            "add_member" => json!(client.add_member(node(), call.text("address")).await?),
            "remove_member" if call.0["force"] == true => {
                json!(client.remove_member_by_force(node()).await?)
            }
            "remove_member" => json!(client.remove_member(node()).await?),
            "set_draining" => json!(client.set_draining(node(), call.0["drains"] == true).await?),
            "set_replicas" => json!(client.set_replicas(call.required("replicas")).await?),
            "adopt_version" => json!(client.adopt_version(call.required("version") as u32).await?),
            operation => {
                let partition = client.partition(call.text("partition"))?;
                let partition = call.0["partition_id"]
                    .as_str()
                    .map_or(partition.clone(), |id| partition.with_id(id));
                match operation {
                    "producer" | "produce" | "flush" | "outcomes" | "close_producer" => {
                        self.producing.lock().await.perform(&partition, call).await?
                    }
                    "consumer" | "consume" | "consumer_position" | "commit" | "close_consumer" => {
                        consume(&mut *self.consumer.lock().await, &partition, call).await?
                    }
                    _ => on_partition(&partition, call).await?,
                }
            }
        })
    }
}

async fn on_partition(partition: &Partition, call: &Arguments) -> Result<Value> {
    let (consumer, offset) = (|| call.text("consumer"), || call.required("offset"));
    let records = || call.0["records"].as_array().into_iter().flatten();
    Ok(match call.text("op") {
        "append" => json!(partition.append(bytes(&call.0["record"])).await?),
        "append_many" => {
            match (call.number("expected_offset"), Vec::from_iter(records().map(bytes))) {
                (Some(expected), batch) => {
                    json!(partition.append_at(expected, &batch).await?.start)
                }
                (None, batch) => json!(partition.append_many(&batch).await?.start),
            }
        }
        "import" => {
            let timed = |record: &Value| {
                (time(Arguments(record.clone()).required("time")), bytes(&record["data"]))
            };
            json!(partition.import(offset(), &Vec::from_iter(records().map(timed))).await?)
        }
        "get" => json!(partition.get(offset()).await?.map(|record| BASE64_STANDARD.encode(record))),
        "fetch" => {
            let fetched = partition.fetch(call.fetch()).await?;
            let records = Vec::from_iter(fetched.records.iter().map(show));
            json!({ "records": records, "next_offset": fetched.next_offset, "end_offset": fetched.end_offset })
        }
        "info" => json!(partition.info().await?),
        "details" => {
            let all = partition.details().await?;
            json!({ "id": all.id, "first_offset": all.first_offset, "next_offset": all.next_offset, "policy": all.policy, "positions": all.positions })
        }
        "create" => json!(partition.create().await?),
        "trim" => json!(partition.trim(call.required("before")).await?),
        "delete" => json!(partition.delete().await?),
        "set_policy" => {
            let mut policy = Policy::default();
            policy.max_age = call.number("max_age_ms").map(Duration::from_millis);
            policy.max_bytes = call.number("max_bytes");
            policy.compression =
                serde_json::from_value(call.0["compression"].clone()).unwrap_or_default();
            json!(partition.set_policy(policy).await?)
        }
        "position" => json!(partition.position(consumer()).await?),
        "positions" => json!(partition.positions().await?),
        "set_position" if call.0["expected"].is_null() => {
            json!(partition.set_position(consumer(), offset()).await?)
        }
        "set_position" => {
            json!(partition.set_position_if(consumer(), call.number("expected"), offset()).await?)
        }
        "remove_position" => json!(partition.remove_position(consumer()).await?),
        other => panic!("there is no call {other:?}"),
    })
}

async fn consume(
    slot: &mut Option<Consumer>,
    partition: &Partition,
    call: &Arguments,
) -> Result<Value> {
    match (call.text("op"), &mut *slot) {
        ("consumer", _) => {
            let start = call
                .number("from")
                .map(Start::Offset)
                .or(call.number("since").map(|since| Start::Since(time(since))));
            let options =
                ConsumerOptions::default().start(start.unwrap_or(if call.0["end"] == true {
                    Start::End
                } else {
                    Start::First
                }));
            *slot = Some(
                partition
                    .consumer(
                        call.0["name"].as_str().into_iter().fold(options, ConsumerOptions::name),
                    )
                    .await?,
            );
        }
        ("consume", Some(consumer)) => {
            let mut records = Vec::new();
            for _ in 0..call.required("count") {
                records.push(show(&consumer.next().await?));
            }
            return Ok(records.into());
        }
        ("consumer_position", Some(consumer)) => return Ok(consumer.position().into()),
        ("commit", Some(consumer)) => consumer.commit().await?,
        _ => *slot = None,
    }
    Ok(Value::Null)
}

impl Producing {
    async fn perform(&mut self, partition: &Partition, call: &Arguments) -> Result<Value> {
        match call.text("op") {
            "producer" => {
                let options = call
                    .number("buffer_bytes")
                    .map(|bytes| bytes as usize)
                    .into_iter()
                    .fold(ProducerOptions::default(), ProducerOptions::buffer_bytes);
                *self = Self { producer: Some(partition.producer(options)), ..Self::default() };
            }
            "produce" => {
                let mut record = vec![0; call.required("size") as usize];
                for _ in 0..call.required("count") {
                    record[..4].copy_from_slice(&self.sent.to_be_bytes());
                    let receipt = self.producer().send(&record).await?;
                    self.receipts.push_back(receipt);
                    self.sent += 1;
                    if self.sent.is_multiple_of(1024) {
                        while let Some(outcome) =
                            self.receipts.front_mut().and_then(FutureExt::now_or_never)
                        {
                            self.note(outcome);
                        }
                    }
                }
                return Ok(call.0["count"].clone());
            }
            "outcomes" => {
                while let Some(receipt) = self.receipts.front_mut() {
                    let outcome = receipt.await;
                    self.note(outcome);
                }
                let show = |(first, count): &(Result<u64>, u64)| match first {
                    Ok(offset) => json!({ "count": count, "offset": offset }),
                    Err(error) => {
                        json!({ "count": count, "kind": kind_of(error), "unknown": error.is_unknown() })
                    }
                };
                return Ok(self.runs.iter().map(show).collect());
            }
            "flush" => self.producer().flush().await?,
            _ => self.producer.take().expect("a producer is open").close().await?,
        }
        Ok(Value::Null)
    }

    fn producer(&mut self) -> &mut Producer {
        self.producer.as_mut().expect("a producer is open")
    }

    /// It is that of the oldest receipt.
    fn note(&mut self, outcome: Result<u64>) {
        self.receipts.pop_front();
        match (self.runs.last_mut(), &outcome) {
            (Some((Ok(first), count)), Ok(offset)) if *first + *count == *offset => *count += 1,
            (Some((Err(first), count)), Err(error))
                if (first.kind(), first.is_unknown()) == (error.kind(), error.is_unknown()) =>
            {
                *count += 1
            }
            _ => self.runs.push((outcome, 1)),
        }
    }
}

impl Arguments {
    fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.0[name].as_u64().or_else(|| self.text(name).parse().ok())
    }

    fn required(&self, name: &str) -> u64 {
        self.number(name).unwrap_or_else(|| panic!("{} has no {name}", self.0))
    }

    fn millis(&self, name: &str) -> Option<Duration> {
        self.number(name).map(Duration::from_millis)
    }

    fn options(&self) -> Options {
        let options = self.0["token"].as_str().into_iter().fold(Options::default(), Options::token);
        let options = self.0["ca"].as_str().into_iter().fold(options, Options::ca);
        let options = self.millis("deadline_ms").into_iter().fold(options, Options::deadline);
        let options =
            self.millis("attempt_timeout_ms").into_iter().fold(options, Options::attempt_timeout);
        self.millis("connect_timeout_ms").into_iter().fold(options, Options::connect_timeout)
    }

    fn fetch(&self) -> Fetch {
        let fetch = self
            .number("from")
            .map(Fetch::from)
            .or(self.number("since").map(|since| Fetch::since(time(since))));
        let fetch = self.number("count").into_iter().fold(fetch.unwrap_or_default(), Fetch::count);
        let fetch = self.number("max_bytes").into_iter().fold(fetch, Fetch::max_bytes);
        self.millis("wait_ms").into_iter().fold(fetch, Fetch::wait)
    }
}

fn bytes(encoded: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).expect("a record is base64")
}

fn time(micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros)
}

fn show(record: &Record) -> Value {
    let time = record.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    json!({ "offset": record.offset, "time": time, "data": BASE64_STANDARD.encode(&record.data) })
}

/// The name of its variant, in snake case.
fn kind_of(error: &Error) -> String {
    let name = format!("{:?}", error.kind());
    let spell = |(place, letter): (usize, char)| match letter.is_uppercase() && place > 0 {
        true => format!("_{}", letter.to_ascii_lowercase()),
        false => letter.to_ascii_lowercase().into(),
    };
    name.chars().take_while(char::is_ascii_alphabetic).enumerate().map(spell).collect()
}

fn describe(error: &Error) -> Value {
    let mut described = json!({ "kind": kind_of(error), "unknown": error.is_unknown(), "message": error.to_string(), "lost_until": error.lost_until() });
    match error.kind() {
        ErrorKind::WrongOffset { next_offset } | ErrorKind::OutOfRange { next_offset } => {
            described["next_offset"] = next_offset.into()
        }
        ErrorKind::Trimmed { first_offset } => described["first_offset"] = first_offset.into(),
        ErrorKind::WrongPosition { position } => described["position"] = position.into(),
        _ => {}
    }
    described
}
