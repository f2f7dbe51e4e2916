//! A handle on one partition. Its appends are in `append`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::call::{Call, Replay, segment};
use crate::router::{Deadline, Primary};
use crate::sessions::Pool;
use crate::{Client, Error, ErrorKind, Fetch, Fetched, PartitionInfo, Result, records};

/// A partition's name in a cluster, whether or not there is such a partition. Clones are cheap.
///
/// Reads are linearizable. A write other than an append is never sent again once its outcome is
/// unknown, since a late copy could undo what came after it.
#[derive(Clone)]
pub struct Partition {
    pub(crate) client: Client,
    pub(crate) state: Arc<State>,
}

/// What all handles of one name share.
pub(crate) struct State {
    name: String,
    path: String,
    primary: Primary,
    pub(crate) sessions: Pool,
}

#[derive(Deserialize)]
pub(crate) struct Offset {
    pub(crate) offset: u64,
}

impl State {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let path = format!("/v1/partitions/{}", segment("partition", name)?);
        Ok(Self { name: name.into(), path, primary: Primary::default(), sessions: Pool::default() })
    }
}

impl Partition {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The record at `offset`, or `None` if there is none yet.
    pub async fn get(&self, offset: u64) -> Result<Option<Bytes>> {
        let call = Call::read(self.path(format_args!("/records/{offset}")));
        none_if(ErrorKind::NoRecord, self.send(&call, self.client.deadline()).await)
    }

    /// Reads a run of records.
    pub async fn fetch(&self, fetch: Fetch) -> Result<Fetched> {
        let call = fetch.call(self.path("/records"));
        let body = self.send(&call, Deadline::after(self.client.time + call.wait())).await?;
        records::decode(body)
            .ok_or_else(|| Error::new(ErrorKind::Protocol, "the answer is not a range of records"))
    }

    /// Its primary and offsets.
    pub async fn info(&self) -> Result<PartitionInfo> {
        self.ask(Call::read(self.path(""))).await
    }

    /// Makes the partition if there is none.
    pub async fn create(&self) -> Result<PartitionInfo> {
        self.ask(Call::new(Method::PUT, self.path(""), Replay::Never)).await
    }

    /// Drops the records before this offset, which is at most the next.
    pub async fn trim(&self, before: u64) -> Result<PartitionInfo> {
        let call = Call::new(Method::POST, self.path("/trim"), Replay::Never);
        self.ask(call.json(json!({ "before": before }))).await
    }

    /// Drops the partition. A new one of its name starts at offset 0.
    pub async fn delete(&self) -> Result<()> {
        self.tell(Call::new(Method::DELETE, self.path(""), Replay::Never)).await
    }

    /// A consumer's position, if it has one.
    pub async fn position(&self, consumer: &str) -> Result<Option<u64>> {
        let found = self.ask(Call::read(self.position_path(consumer)?)).await;
        none_if(ErrorKind::NoPosition, found.map(|Offset { offset }| offset))
    }

    /// Every consumer's position.
    pub async fn positions(&self) -> Result<BTreeMap<String, u64>> {
        #[derive(Deserialize)]
        struct Listed {
            positions: BTreeMap<String, u64>,
        }
        self.ask(Call::read(self.path("/positions"))).await.map(|Listed { positions }| positions)
    }

    /// Stores a consumer's position, which is at most the next offset.
    pub async fn set_position(&self, consumer: &str, offset: u64) -> Result<()> {
        let call = Call::new(Method::PUT, self.position_path(consumer)?, Replay::Never);
        self.tell(call.json(json!({ "offset": offset }))).await
    }

    /// Drops a consumer's position, if it has one.
    pub async fn remove_position(&self, consumer: &str) -> Result<()> {
        let call = Call::new(Method::DELETE, self.position_path(consumer)?, Replay::Never);
        none_if(ErrorKind::NoPosition, self.tell(call).await).map(drop)
    }

    pub(crate) fn path(&self, rest: impl fmt::Display) -> String {
        format!("{}{rest}", self.state.path)
    }

    fn position_path(&self, consumer: &str) -> Result<String> {
        Ok(self.path(format_args!("/positions/{}", segment("consumer", consumer)?)))
    }

    pub(crate) async fn send(&self, call: &Call, deadline: Deadline) -> Result<Bytes> {
        self.client.router().send(&self.state.primary, call, deadline).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        call: &Call,
        deadline: Deadline,
    ) -> Result<T> {
        self.client.router().json(&self.state.primary, call, deadline).await
    }

    async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.json(&call, self.client.deadline()).await
    }

    async fn tell(&self, call: Call) -> Result<()> {
        #[derive(Deserialize)]
        struct Done {}
        self.ask(call).await.map(|Done {}| ())
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Partition").field(&self.name()).finish()
    }
}

fn none_if<T>(kind: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == kind && !error.is_unknown() => Ok(None),
        result => result.map(Some),
    }
}
