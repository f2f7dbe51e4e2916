//! Takes a request to its group: finds the group, checks that this node is its primary and that
//! there is space, and then proposes the command or reads.
//!
//! What an append does not pass through is boxed, which keeps the append's future small to move.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::forward::forward;
use super::groups::Groups;
use super::health::Health;
use super::space::Space;
use crate::command::{CatalogCommand, Command};
use crate::group::Group;
use crate::ids::GroupId;
use crate::peer::Peers;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Operation, Reply, Request};

/// A request is forwarded to each node only once, so it first waits out an election.
const ELECTION_WAIT: Duration = Duration::from_secs(2);
/// How long a group that the catalog lists may take to start here.
const GROUP_START_WAIT: Duration = Duration::from_secs(1);
/// How often a partition may turn out to be deleted under one request.
const MAX_INCARNATIONS: usize = 4;

pub(crate) struct Router {
    peers: Arc<Peers>,
    health: Arc<Health>,
    groups: Arc<Groups>,
    space: Arc<Space>,
}

impl Router {
    pub(super) fn new(
        peers: &Arc<Peers>,
        health: &Arc<Health>,
        groups: &Arc<Groups>,
        space: &Arc<Space>,
    ) -> Self {
        Self {
            peers: Arc::clone(peers),
            health: Arc::clone(health),
            groups: Arc::clone(groups),
            space: Arc::clone(space),
        }
    }

    /// This node's own answer.
    pub(crate) fn answer(&self, request: Request) -> BoxFuture<'_, Answer> {
        self.answer_within(request, Duration::ZERO).boxed()
    }

    /// The answer of whichever node is the primary.
    pub(crate) fn route(&self, request: Request) -> BoxFuture<'_, Answer> {
        async move {
            let own = self.answer_within(request.clone(), ELECTION_WAIT).await;
            forward(&self.peers, request, own).await
        }
        .boxed()
    }

    /// The answer of the metadata's primary.
    pub(super) fn ask_catalog(&self, command: CatalogCommand) -> BoxFuture<'_, Answer> {
        async move {
            let own = self.on_catalog(command.clone(), ELECTION_WAIT).await;
            forward(&self.peers, Request::Catalog(command), own).await
        }
        .boxed()
    }

    /// Takes a deleted partition out of the catalog, which frees its log on every node. The group's
    /// own last entry is what deleted it, so this can fail and be done later.
    pub(super) async fn unlist(&self, group: &Group) {
        let _ = self.find(group.name(), false, Some(group.id())).await;
    }

    /// Waits up to `wait` if the request's group has no primary.
    async fn answer_within(&self, request: Request, wait: Duration) -> Answer {
        match request {
            Request::Catalog(command) => self.on_catalog(command, wait).boxed().await,
            Request::Partition { name, creates, operation } => {
                self.on_partition(&name, creates, operation, wait).await
            }
        }
    }

    async fn on_catalog(&self, command: CatalogCommand, wait: Duration) -> Answer {
        self.health.check_available()?;
        let metadata =
            self.groups.get(GroupId::METADATA).ok_or_else(|| Refusal::not_primary(None))?;
        metadata.leadership().admit(wait).await?;
        if let CatalogCommand::Find { creates: true, .. } = command {
            self.space.check_small_write()?;
        }
        metadata.propose(Command::Catalog(command, metadata.membership().voters())).await
    }

    async fn on_partition(
        &self,
        name: &str,
        creates: bool,
        operation: Operation,
        wait: Duration,
    ) -> Answer {
        self.health.check_available()?;
        let mut known = self.groups.named(name);
        for _ in 0..MAX_INCARNATIONS {
            let group = match known {
                Some(group) if !group.is_deleted() => group,
                deleted => {
                    let found = self.find(name, creates, deleted.map(|group| group.id()));
                    found.boxed().await?.ok_or_else(|| absent(name, &operation))?
                }
            };
            group.leadership().admit(wait).await?;
            match self.perform(&group, operation.clone()).await? {
                Reply::Deleted => known = Some(group),
                Reply::Offsets { first, next } => {
                    return Ok(Reply::Described { primary: self.peers.me().node, first, next });
                }
                reply => return Ok(reply),
            }
        }
        Err(Reason::Busy.because("the partition is deleted again and again; try again later"))
    }

    async fn perform(&self, group: &Group, operation: Operation) -> Answer {
        match operation {
            Operation::Read(read) => group.read(read).await,
            Operation::Write(Command::Delete) => {
                let reply = group.propose(Command::Delete).await?;
                self.unlist(group).boxed().await;
                Ok(reply)
            }
            Operation::Write(command) => group.propose(self.check_space(command)?).await,
        }
    }

    /// Returns the command if there is space for it. Commands that free space always pass.
    fn check_space(&self, command: Command) -> Result<Command, Refusal> {
        match &command {
            Command::Append { records, id, .. } => {
                match (self.space.charge_append(records.size()), id) {
                    (Err(refusal), Some(id)) => return Ok(Command::RetryOnly(*id, refusal)),
                    (charged, _) => charged?,
                }
            }
            Command::OpenSession | Command::SetPosition(_, Some(_)) => {
                self.space.check_small_write()?
            }
            Command::CloseSession(_)
            | Command::SetPosition(_, None)
            | Command::Trim(_)
            | Command::Delete
            | Command::RetryOnly(..)
            | Command::Catalog(..) => {}
        }
        Ok(command)
    }

    /// The partition's group, as of now: only the metadata's primary can tell that there is none.
    async fn find(
        &self,
        name: &str,
        creates: bool,
        deleted: Option<GroupId>,
    ) -> Result<Option<Arc<Group>>, Refusal> {
        match self.ask_catalog(CatalogCommand::Find { name: name.into(), creates, deleted }).await {
            Ok(Reply::Group(Some(id))) => match self.groups.wait_for(id, GROUP_START_WAIT).await {
                Some(group) => Ok(Some(group)),
                None => Err(Refusal::not_primary(None)),
            },
            Ok(_) => Ok(None),
            // Whatever became of the lookup, the request that needed it has gone nowhere.
            Err(refusal) if refusal.reason.is_local() || refusal.reason.is_unknown() => {
                Err(Refusal::unavailable("this one cannot reach the metadata's primary"))
            }
            Err(refusal) => Err(refusal),
        }
    }
}

fn absent(name: &str, operation: &Operation) -> Refusal {
    match operation {
        Operation::Write(Command::Append { id: Some(_), .. }) => Refusal::session_gone(),
        _ => Reason::NoPartition
            .because(format_args!("there is no partition named {name:?}; an append makes it")),
    }
}
