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
use super::versions::Versions;
use crate::command::{CatalogCommand, Command};
use crate::group::Group;
use crate::ids::{GroupId, PartitionId};
use crate::peer::Peers;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Operation, Reply, Request};
use crate::version::Version;

/// A request is forwarded to each node only once, so it first waits out an election.
const ELECTION_WAIT: Duration = Duration::from_secs(2);
/// A request that is not forwarded waits only for an election that is quickly won.
const BRIEF_WAIT: Duration = Duration::from_millis(300);
/// How often a request is sent round again while the primary is moving, and the first pause.
const RETRIES: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How long a group that the catalog lists may take to start here.
const GROUP_START_WAIT: Duration = Duration::from_secs(1);
/// How often a partition may turn out to be deleted under one request.
const MAX_INCARNATIONS: usize = 4;

pub(crate) struct Router {
    peers: Arc<Peers>,
    health: Arc<Health>,
    groups: Arc<Groups>,
    space: Arc<Space>,
    versions: Versions,
}

impl Router {
    pub(super) fn new(
        peers: &Arc<Peers>,
        health: &Arc<Health>,
        groups: &Arc<Groups>,
        space: &Arc<Space>,
        versions: Versions,
    ) -> Self {
        Self {
            peers: Arc::clone(peers),
            health: Arc::clone(health),
            groups: Arc::clone(groups),
            space: Arc::clone(space),
            versions,
        }
    }

    pub(crate) fn versions(&self) -> &Versions {
        &self.versions
    }

    /// This node's own answer.
    pub(crate) fn answer(&self, request: Request) -> BoxFuture<'_, Answer> {
        self.answer_within(request, BRIEF_WAIT).boxed()
    }

    /// The answer of whichever node is the primary.
    pub(crate) fn route(&self, request: Request) -> BoxFuture<'_, Answer> {
        async move {
            let group = || request.name().and_then(|name| self.groups.id_of(name));
            for retry in 0.. {
                let (before, wait) = (group(), ELECTION_WAIT + 6 * self.peers.round_trip());
                let own = self
                    .answer_within(request.clone(), if retry == 0 { wait } else { BRIEF_WAIT })
                    .await;
                let refusal = match own {
                    Err(own) if own.reason.is_local() => {
                        match forward(&self.peers, request.clone(), Err(own)).await {
                            Err(refusal) if refusal.reason.is_local() => refusal,
                            answer => return answer,
                        }
                    }
                    answer => return answer,
                };
                let has_moved = matches!(refusal.reason, Reason::NotPrimary { primary: Some(_) })
                    || group() != before;
                if !has_moved || retry == RETRIES {
                    return Err(refusal);
                }
                tokio::time::sleep(RETRY_PAUSE * (1 << retry)).await;
            }
            Err(Refusal::not_primary(None))
        }
        .boxed()
    }

    /// The answer of the metadata's primary.
    pub(crate) fn ask_catalog(&self, command: CatalogCommand) -> BoxFuture<'_, Answer> {
        self.route(Request::Catalog(command))
    }

    /// Takes a deleted partition out of the catalog, which frees its log on every node. The group's
    /// own last entry is what deleted it, so this can fail and be done later.
    pub(super) async fn unlist(&self, group: &Group) -> bool {
        self.find(group.name(), false, Some(group.id())).await.is_ok()
    }

    /// Has the cluster adopt the current version once that takes nothing from an operator.
    pub(super) async fn adopt_when_free(self: Arc<Self>) -> anyhow::Result<()> {
        while self.versions.adopted() < Version::CURRENT {
            if self.groups.get(GroupId::METADATA).is_some_and(|metadata| metadata.is_primary())
                && self.versions.is_adoption_free()
            {
                drop(self.ask_catalog(CatalogCommand::Adopt(Version::CURRENT)).await);
            }
            tokio::time::sleep(BRIEF_WAIT).await;
        }
        Ok(())
    }

    /// Waits up to `wait` if the request's group has no primary.
    async fn answer_within(&self, request: Request, wait: Duration) -> Answer {
        self.health.check_available()?;
        match request {
            Request::Catalog(command) => self.on_catalog(command, wait).boxed().await,
            Request::Partition { name, creates, operation } => {
                self.on_partition(&name, creates, None, operation, wait).await
            }
            Request::Identified { name, id, operation } => {
                self.on_partition(&name, false, Some(id), operation, wait).await
            }
        }
    }

    async fn on_catalog(&self, command: CatalogCommand, wait: Duration) -> Answer {
        let metadata =
            self.groups.get(GroupId::METADATA).ok_or_else(|| Refusal::not_primary(None))?;
        metadata.admit(wait).await?;
        match command {
            CatalogCommand::Find { creates: true, .. } => self.space.check_small_write()?,
            CatalogCommand::Adopt(version) => self.versions.check_adoption(version)?,
            _ => {}
        }
        let mut reply = metadata.propose(Command::Catalog(command, metadata.voters())).await?;
        if let Reply::Listed(page, _) = &mut reply {
            page.iter_mut().for_each(|(_, id)| *id = self.id_of(id.group));
        }
        Ok(reply)
    }

    async fn on_partition(
        &self,
        name: &str,
        creates: bool,
        id: Option<PartitionId>,
        operation: Operation,
        wait: Duration,
    ) -> Answer {
        if let Operation::Write(command) = &operation
            && command.logged_version() > Version::FIRST
        {
            self.require(command.logged_version()).boxed().await?;
        }
        let is_wanted = |group: &Arc<Group>| id.is_none_or(|id| id == self.id_of(group.id()));
        // This node's group of that name may be out of date.
        let mut known = self.groups.named(name).filter(is_wanted);
        for _ in 0..MAX_INCARNATIONS {
            let group = match known {
                Some(group) if !group.is_deleted() => group,
                deleted => {
                    let found =
                        self.find(name, creates, deleted.map(|group| group.id())).boxed().await?;
                    found.filter(is_wanted).ok_or_else(|| absent(name, id, &operation))?
                }
            };
            let performed = async {
                group.admit(wait).await?;
                self.perform(&group, operation.clone()).await
            };
            match performed.await {
                Ok(Reply::Deleted) => known = Some(group),
                Err(refusal)
                    if refusal.reason.is_local() && self.groups.get(group.id()).is_none() =>
                {
                    known = None
                }
                Ok(Reply::Offsets { first, next }) => {
                    return Ok(Reply::Described { primary: self.peers.me().node, first, next });
                }
                answer => return answer,
            }
        }
        Err(Reason::Busy.because("the partition is deleted again and again; try again later"))
    }

    async fn require(&self, version: Version) -> Result<(), Refusal> {
        if self.versions.adopted() >= version {
            return Ok(());
        }
        self.versions.check_adoption(version)?;
        self.ask_catalog(CatalogCommand::Adopt(version)).await.map(drop).map_err(before_the_request)
    }

    fn id_of(&self, group: GroupId) -> PartitionId {
        PartitionId::new(self.peers.own_handshake().cluster, group)
    }

    async fn perform(&self, group: &Group, operation: Operation) -> Answer {
        match operation {
            Operation::Read(read) => group.read(read).await,
            Operation::Write(command) if matches!(command.unconditional(), Command::Delete) => {
                let reply = group.propose(command).await?;
                self.unlist(group).boxed().await;
                Ok(reply)
            }
            Operation::Write(command) => group.propose(self.check_space(command)?).await,
        }
    }

    /// Returns the command if there is space for it. Commands that free space always pass.
    fn check_space(&self, command: Command) -> Result<Command, Refusal> {
        match command.unconditional() {
            Command::Append { records, id, .. } => {
                match (self.space.charge_append(records.size()), id) {
                    (Err(refusal), Some(id)) => return Ok(Command::RetryOnly(*id, refusal)),
                    (charged, _) => charged?,
                }
            }
            Command::Import(_, records) => self.space.charge_append(records.size())?,
            Command::OpenSession | Command::SetPosition(_, Some(_)) => {
                self.space.check_small_write()?
            }
            _ => {}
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
            Err(refusal) => Err(before_the_request(refusal)),
        }
    }
}

/// Whatever became of a command for the catalog, the request that needed it has gone nowhere.
fn before_the_request(refusal: Refusal) -> Refusal {
    match refusal.reason.is_local() || refusal.reason.is_unknown() {
        true => Refusal::unavailable("this one cannot reach the metadata's primary"),
        false => refusal,
    }
}

fn absent(name: &str, id: Option<PartitionId>, operation: &Operation) -> Refusal {
    match (operation, id) {
        // An earlier attempt may have been stored in the partition that is gone.
        (Operation::Write(Command::Append { id: Some(_), .. }), _) => Refusal::session_gone(),
        (_, Some(id)) => Reason::WrongPartition.because(format_args!(
            "no partition named {name:?} has the id {id}; that one was deleted"
        )),
        _ => Reason::NoPartition
            .because(format_args!("there is no partition named {name:?}; an append makes it")),
    }
}
