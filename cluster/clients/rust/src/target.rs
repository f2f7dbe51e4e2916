//! A partition as the target of calls: its path, and the route to its primary.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::call::{Call, add_query, segment};
use crate::router::{Deadline, Doubt, Primary, Router};

/// Clones share what they learn of the primary.
#[derive(Clone)]
pub(crate) struct Target {
    router: Arc<Router>,
    path: String,
    /// The id that the partition must have.
    id: Option<String>,
    primary: Arc<Primary>,
}

impl Target {
    pub(crate) fn new(router: &Arc<Router>, partition: &str) -> Result<Self> {
        let path = format!("/v1/partitions/{}", segment("partition", partition)?);
        Ok(Self { router: Arc::clone(router), path, id: None, primary: Arc::default() })
    }

    pub(crate) fn with_id(&self, id: &str) -> Self {
        Self {
            router: Arc::clone(&self.router),
            path: self.path.clone(),
            id: Some(id.into()),
            primary: Arc::default(),
        }
    }

    pub(crate) fn position_path(&self, consumer: &str) -> Result<String> {
        Ok(self.path(format_args!("/positions/{}", segment("consumer", consumer)?)))
    }

    /// The partition's path, followed by `rest`.
    pub(crate) fn path(&self, rest: impl fmt::Display) -> String {
        let mut path = format!("{}{rest}", self.path);
        self.id.iter().for_each(|id| add_query(&mut path, "partition_id", id));
        path
    }

    pub(crate) async fn send(&self, call: &Call, deadline: Deadline) -> Result<Bytes> {
        self.router.send(&self.primary, call, deadline).await
    }

    pub(crate) async fn send_once(
        &self,
        call: &Call,
        deadline: Deadline,
    ) -> std::result::Result<Bytes, Doubt> {
        self.router.send_once(&self.primary, call, deadline).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        call: &Call,
        deadline: Deadline,
    ) -> Result<T> {
        self.router.json(&self.primary, call, deadline).await
    }
}
