//! The way of a request: find its group, admit it, do it; or walk the roster for a node that will.
//!
//! What an append does not pass through is boxed, which keeps its future small to move.

use std::sync::Arc;
use std::time::Duration;

use super::Node;
use crate::group::Group;
use crate::names::{GroupId, NodeId};
use crate::peer::{Call, Failure, Lane, Response};
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, CatalogWrite, Operation, Reply, Request, Write};
use crate::state::Order;

/// A caller who does not route has one walk, so that waits out an election.
const ELECTION: Duration = Duration::from_secs(2);
/// How long a group that the catalog lists may take to start here.
const PLANTING: Duration = Duration::from_secs(1);
/// Longer than a node takes to answer, so that its own answer is what the caller gets.
const FORWARDING: Duration = Duration::from_secs(12);
/// How often a partition may turn out to be deleted under one request.
const INCARNATIONS: usize = 4;

impl Node {
    /// This node's own answer.
    pub(crate) async fn answer(&self, request: Request) -> Answer {
        self.answer_within(request, Duration::ZERO).await
    }

    /// The answer of whichever node is the primary.
    pub(crate) async fn route(&self, request: Request) -> Answer {
        let own = self.answer_within(request.clone(), ELECTION).await;
        self.walk(request, own).await
    }

    pub(super) async fn ask_catalog(&self, write: CatalogWrite) -> Answer {
        let own = self.on_catalog(write.clone(), ELECTION).await;
        self.walk(Request::Catalog(write), own).await
    }

    /// Asks each other node at most once, for as long as the request is certain not to be stored.
    async fn walk(&self, request: Request, own: Answer) -> Answer {
        let mut refusal = match own {
            Err(refusal) if refusal.reason.is_local() => refusal,
            answer => return answer,
        };
        let (is_repeatable, patience) = (request.is_repeatable(), FORWARDING + request.wait());
        let (call, mut untried) = (Call::Request(request), self.context.peers.nodes());
        while let Some(node) = take_next(&mut untried, refusal.reason) {
            match self.context.peers.call(node, Lane::Bulk, &call, patience).await {
                Ok(Response::Answer(Err(other))) if other.reason.is_local() => {
                    // Why another node is unfit tells the caller less than what is known already.
                    if matches!(other.reason, Reason::NotPrimary { .. }) {
                        refusal = other;
                    }
                }
                Ok(Response::Answer(answer)) => return answer,
                Err(Failure::NoResponse) if !is_repeatable => {
                    return Err(Refusal::no_answer(format_args!(
                        "node {node} took the request and did not answer"
                    )));
                }
                _ => {}
            }
        }
        Err(refusal)
    }

    async fn answer_within(&self, request: Request, patience: Duration) -> Answer {
        match request {
            Request::Catalog(write) => Box::pin(self.on_catalog(write, patience)).await,
            Request::Partition { name, creates, operation } => {
                self.on_partition(&name, creates, operation, patience).await
            }
        }
    }

    /// Why this node can be nobody's primary, if that is so.
    pub(crate) fn check_fit(&self) -> Result<(), Refusal> {
        if self.cluster.is_none() {
            let obstacle = self.founders().err().unwrap_or("the cluster is being founded".into());
            return Err(Refusal::unavailable(obstacle));
        }
        match self.context.is_stalled() {
            true => Err(Refusal::unavailable("this one's disk has stalled")),
            false => Ok(()),
        }
    }

    async fn on_catalog(&self, write: CatalogWrite, patience: Duration) -> Answer {
        self.check_fit()?;
        let metadata =
            self.groups.get(GroupId::METADATA).ok_or_else(|| Refusal::not_primary(None))?;
        metadata.admit(patience).await?;
        if let CatalogWrite::Find { creates: true, .. } = write {
            self.space.take_little()?;
        }
        metadata.write(Order::Catalog(write, metadata.voters())).await
    }

    async fn on_partition(
        &self,
        name: &str,
        creates: bool,
        operation: Operation,
        patience: Duration,
    ) -> Answer {
        self.check_fit()?;
        let mut known = self.groups.named(name);
        for _ in 0..INCARNATIONS {
            let group = match known {
                Some(group) if !group.is_deleted() => group,
                deleted => {
                    let found = self.find(name, creates, deleted.map(|group| group.id()));
                    Box::pin(found).await?.ok_or_else(|| absent(name, &operation))?
                }
            };
            group.admit(patience).await?;
            match self.perform(&group, operation.clone()).await? {
                Reply::Deleted => known = Some(group),
                Reply::Offsets { first, next } => {
                    return Ok(Reply::Described { primary: self.context.me.node, first, next });
                }
                reply => return Ok(reply),
            }
        }
        Err(Reason::Busy.because("the partition is deleted again and again; try again later"))
    }

    async fn perform(&self, group: &Group, operation: Operation) -> Answer {
        match operation {
            Operation::Read(read) => Box::pin(group.read(read)).await,
            Operation::Write(Write::Delete) => {
                let reply = group.write(Order::Partition(Write::Delete)).await?;
                Box::pin(self.unlist(group)).await;
                Ok(reply)
            }
            Operation::Write(write) => group.write(self.order_for(write)?).await,
        }
    }

    /// What there is space to do of a write.
    fn order_for(&self, write: Write) -> Result<Order, Refusal> {
        match &write {
            Write::Append { records, attempt, .. } => {
                match (self.space.take(records.size()), attempt) {
                    (Err(refusal), Some(attempt)) => return Ok(Order::Recall(*attempt, refusal)),
                    (taken, _) => taken?,
                }
            }
            Write::OpenSession | Write::SetPosition(_, Some(_)) => self.space.take_little()?,
            Write::CloseSession(_)
            | Write::SetPosition(_, None)
            | Write::Trim(_)
            | Write::Delete => {}
        }
        Ok(Order::Partition(write))
    }

    /// Takes a deleted partition out of the catalog, which frees its log on every node. The group's
    /// own last entry is what deleted it, so this can fail and be done later.
    pub(super) async fn unlist(&self, group: &Group) {
        let _ = self.find(&group.name, false, Some(group.id())).await;
    }

    /// The partition's group, as of now: only the metadata's primary can tell that there is none.
    async fn find(
        &self,
        name: &str,
        creates: bool,
        deleted: Option<GroupId>,
    ) -> Result<Option<Arc<Group>>, Refusal> {
        match self.ask_catalog(CatalogWrite::Find { name: name.into(), creates, deleted }).await {
            Ok(Reply::Group(Some(id))) => self
                .groups
                .awaited(id, PLANTING)
                .await
                .map(Some)
                .ok_or_else(|| Refusal::not_primary(None)),
            Ok(_) => Ok(None),
            // Whatever became of the lookup, the request that needed it has gone nowhere.
            Err(refusal) if refusal.reason.is_local() || refusal.reason.is_unknown() => {
                Err(Refusal::unavailable("this one cannot reach the metadata's primary"))
            }
            Err(refusal) => Err(refusal),
        }
    }
}

/// The node that the last refusal names, if that is untried, or else any that is.
fn take_next(untried: &mut Vec<NodeId>, last: Reason) -> Option<NodeId> {
    let named = untried.iter().position(|&node| last == Reason::NotPrimary { primary: Some(node) });
    (!untried.is_empty()).then(|| untried.remove(named.unwrap_or(0)))
}

fn absent(name: &str, operation: &Operation) -> Refusal {
    match operation {
        Operation::Write(Write::Append { attempt: Some(_), .. }) => Refusal::session_gone(),
        _ => Reason::NoPartition
            .because(format_args!("there is no partition named {name:?}; an append makes it")),
    }
}
