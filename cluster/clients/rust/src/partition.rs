//! A handle on one partition.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::call::{Call, Replay};
use crate::reports::Offset;
use crate::router::{Deadline, Router};
use crate::sessions::Pool;
use crate::target::Target;
use crate::{
    Consumer, ConsumerOptions, Details, ErrorKind, Fetch, Fetched, PartitionInfo, Policy, Producer,
    ProducerOptions, Result, append, positions, records,
};

/// A partition's name in a cluster, whether or not there is such a partition. Clones are cheap.
///
/// Reads are linearizable. A write other than an append is never sent again once its outcome is
/// unknown, since a late copy could undo what came after it.
#[derive(Clone)]
pub struct Partition {
    state: Arc<State>,
    /// What each call may take.
    timeout: Duration,
}

/// What all handles of one name share.
pub(crate) struct State {
    name: String,
    target: Target,
    sessions: Pool,
}

impl State {
    pub(crate) fn new(router: &Arc<Router>, name: &str) -> Result<Self> {
        let target = Target::new(router, name)?;
        Ok(Self { name: name.into(), target, sessions: Pool::default() })
    }

    /// Takes an idle session out of the pool, and returns the call that ends it.
    pub(crate) fn end_idle_session(
        self: &Arc<Self>,
        deadline: Deadline,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (session, state) = (self.sessions.take()?, Arc::clone(self));
        Some(async move { append::end_session(&state.target, session, deadline).await })
    }
}

impl Partition {
    pub(crate) fn new(state: Arc<State>, timeout: Duration) -> Self {
        Self { state, timeout }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// A handle on the partition that has this name and this [id](Details::id). Once that one is
    /// deleted, its calls fail with [`ErrorKind::WrongPartition`], and make no new partition. Keep the
    /// handle, since it has sessions of its own. A server of release 0.1 ignores the id in all but
    /// appends and fetches, so use it only once every node is upgraded.
    #[must_use]
    pub fn with_id(&self, id: &str) -> Self {
        let state = State {
            name: self.state.name.clone(),
            target: self.state.target.with_id(id),
            sessions: Pool::default(),
        };
        Self::new(Arc::new(state), self.timeout)
    }

    /// Appends a record, and returns its offset once a quorum has it durably. It makes the
    /// partition if there is none.
    ///
    /// The record is stored at most once. Appends that are in flight together are stored in any
    /// order; use a [producer](Self::producer) to keep one.
    pub async fn append(&self, record: impl AsRef<[u8]>) -> Result<u64> {
        let call = Call::new(Method::POST, self.path("/records"), Replay::Guarded);
        let record = Bytes::copy_from_slice(record.as_ref());
        self.store(call.body("application/octet-stream", record)).await
    }

    /// Appends one or more records, all or none, and returns their offsets.
    pub async fn append_many(&self, records: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        self.store_batch(None, records).await
    }

    /// Appends the records only if the first gets `offset`, and otherwise fails with
    /// [`ErrorKind::WrongOffset`].
    pub async fn append_at(&self, offset: u64, records: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        self.store_batch(Some(offset), records).await
    }

    /// Appends records with their own times, only if the first gets `offset`. The times must not
    /// decrease, and must lie between the partition's last change and now. With no records, the next
    /// offset moves up to `offset`.
    pub async fn import(
        &self,
        offset: u64,
        records: &[(SystemTime, impl AsRef<[u8]>)],
    ) -> Result<()> {
        let call = Call::new(Method::POST, self.path("/imports"), Replay::Never)
            .query("offset", Some(offset));
        self.tell(call.body(records::MEDIA_TYPE, records::encode_timed(records)?)).await
    }

    /// The record at `offset`, or `None` if there is none yet.
    pub async fn get(&self, offset: u64) -> Result<Option<Bytes>> {
        let call = Call::read(self.path(format_args!("/records/{offset}")));
        none_if(ErrorKind::NoRecord, self.state.target.send(&call, self.deadline()).await)
    }

    /// Reads a run of records.
    pub async fn fetch(&self, fetch: Fetch) -> Result<Fetched> {
        fetch.send(&self.state.target, self.timeout).await
    }

    /// A producer, which stores records in the order in which it is given them, with many in flight.
    /// It makes the partition if there is none.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn producer(&self, options: ProducerOptions) -> Producer {
        Producer::start(self.state.target.clone(), self.timeout, options)
    }

    /// A consumer, which reads the partition in order and waits at its end.
    pub async fn consumer(&self, options: ConsumerOptions) -> Result<Consumer> {
        Consumer::start(&self.state.target, self.timeout, options).await
    }

    /// Its primary and offsets.
    pub async fn info(&self) -> Result<PartitionInfo> {
        self.ask(Call::read(self.path(""))).await
    }

    /// Its id, offsets, policy and positions. A server of release 0.1 has none to give.
    pub async fn details(&self) -> Result<Details> {
        self.ask(Call::read(self.path("")).query("details", Some(true))).await
    }

    /// Replaces its limits and its compression. It makes the partition if there is none.
    pub async fn set_policy(&self, policy: Policy) -> Result<()> {
        self.tell(Call::new(Method::PUT, self.path("/policy"), Replay::Never).json(json!(policy)))
            .await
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

    /// Stores a consumer's position only if `expected` is the one that it has, and otherwise fails with
    /// [`ErrorKind::WrongPosition`]. A server of release 0.1 ignores the condition.
    pub async fn set_position_if(
        &self,
        consumer: &str,
        expected: Option<u64>,
        offset: u64,
    ) -> Result<()> {
        self.tell(positions::set_if(self.position_path(consumer)?, expected, offset, Replay::Never))
            .await
    }

    /// Drops a consumer's position, if it has one.
    pub async fn remove_position(&self, consumer: &str) -> Result<()> {
        let call = Call::new(Method::DELETE, self.position_path(consumer)?, Replay::Never);
        none_if(ErrorKind::NoPosition, self.tell(call).await).map(drop)
    }

    async fn store_batch(
        &self,
        expected: Option<u64>,
        batch: &[impl AsRef<[u8]>],
    ) -> Result<Range<u64>> {
        let call = Call::new(Method::POST, self.path("/batches"), Replay::Guarded)
            .query("expected_offset", expected)
            .body(records::MEDIA_TYPE, records::encode(batch)?);
        let first = self.store(call).await?;
        Ok(first..first.saturating_add(batch.len() as u64))
    }

    async fn store(&self, call: Call) -> Result<u64> {
        append::store(&self.state.target, &self.state.sessions, call, self.deadline()).await
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    fn path(&self, rest: impl fmt::Display) -> String {
        self.state.target.path(rest)
    }

    fn position_path(&self, consumer: &str) -> Result<String> {
        self.state.target.position_path(consumer)
    }

    async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.state.target.json(&call, self.deadline()).await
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
