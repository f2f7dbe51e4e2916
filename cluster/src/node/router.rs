//! Takes a request to its group: finds the group, checks that this node is its primary and that
//! there is space, and then proposes the command or reads.
//!
//! What an append does not pass through is boxed, which keeps the append's future small to move.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::directory::Directory;
use super::flags;
use super::forward::forward;
use super::groups::Groups;
use super::health::Health;
use super::presence::Observer;
use super::space::Space;
use super::versions::Versions;
use crate::command::{CatalogCommand, Command, LayoutCommand, Outlook};
use crate::group::Group;
use crate::ids::{GroupId, PartitionId};
use crate::peer::Peers;
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Operation, Reply, Request};
use crate::version::Version;

/// A request is forwarded to each node only once in a round, so it first waits out an election.
const ELECTION_WAIT: Duration = Duration::from_secs(2);
/// A request that is not forwarded waits only for an election that is quickly won.
const BRIEF_WAIT: Duration = Duration::from_millis(300);
/// How often a request is sent round again while the primary is moving, and the first pause.
const RETRIES: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How long a group that the catalog lists may take to start here.
const GROUP_START_WAIT: Duration = Duration::from_secs(1);
/// For so long after a start, the members of a new cluster may still be finding each other.
const FOUNDING: Duration = Duration::from_secs(5);
/// How often a partition may turn out to be deleted under one request.
const MAX_DELETIONS: usize = 4;

/// How long a request waits while its group has no primary.
#[derive(Clone, Copy)]
enum Wait {
    Election,
    Brief,
}

pub(crate) struct Router {
    peers: Arc<Peers>,
    health: Arc<Health>,
    groups: Arc<Groups>,
    space: Arc<Space>,
    observer: Arc<Observer>,
    directory: Directory,
    versions: Versions,
    started: Instant,
}

impl Router {
    pub(super) fn new(
        peers: &Arc<Peers>,
        health: &Arc<Health>,
        groups: &Arc<Groups>,
        space: &Arc<Space>,
        observer: &Arc<Observer>,
        versions: Versions,
    ) -> Self {
        Self {
            peers: Arc::clone(peers),
            health: Arc::clone(health),
            groups: Arc::clone(groups),
            space: Arc::clone(space),
            observer: Arc::clone(observer),
            directory: Directory { peers: Arc::clone(peers), groups: Arc::clone(groups) },
            versions,
            started: Instant::now(),
        }
    }

    pub(crate) fn versions(&self) -> &Versions {
        &self.versions
    }

    /// This node's own answer.
    pub(crate) fn answer(&self, request: Request) -> BoxFuture<'_, Answer> {
        self.answer_within(request, Wait::Brief).boxed()
    }

    /// The answer of whichever node is the primary.
    pub(crate) fn route(&self, request: Request) -> BoxFuture<'_, Answer> {
        async move {
            let group = || request.name().and_then(|name| self.groups.id_of(name));
            let (mut began, mut retry) = (None, 0);
            loop {
                let before = group();
                let own = match self
                    .answer_within(
                        request.clone(),
                        if retry == 0 { Wait::Election } else { Wait::Brief },
                    )
                    .await
                {
                    Err(own) if own.reason.is_local() => own,
                    answer => return answer,
                };
                let holders = request.name().and_then(|name| self.directory.holders(name));
                // With no replica here, it has not yet waited for an election.
                let waits = holders.is_some()
                    && before.is_none()
                    && began.get_or_insert_with(Instant::now).elapsed()
                        < self.duration_of(Wait::Election);
                let nodes = holders.unwrap_or_else(|| self.peers.nodes());
                let refusal = match forward(&self.peers, nodes, request.clone(), Err(own)).await {
                    Err(refusal) if refusal.reason.is_local() => refusal,
                    answer => return answer,
                };
                let has_moved = matches!(refusal.reason, Reason::NotPrimary { primary: Some(_) })
                    || group() != before;
                if !waits && (!has_moved || retry >= RETRIES) {
                    return Err(refusal);
                }
                tokio::time::sleep(RETRY_PAUSE * (1 << retry.min(RETRIES))).await;
                retry += 1;
            }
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

    /// Tells the catalog what the members' flags say. Only `--replicas` makes the cluster adopt a version.
    pub(super) fn publish_flags(&self) -> BoxFuture<'_, Result<(), Refusal>> {
        async move {
            let commands = self
                .groups
                .catalog(|catalog| flags::commands(catalog, &self.peers))
                .unwrap_or_default();
            if commands.iter().any(|command| matches!(command, LayoutCommand::SetReplicas { .. })) {
                self.require(Version::CURRENT).await?;
            }
            for command in
                commands.into_iter().filter(|_| self.versions.adopted() == Version::CURRENT)
            {
                self.ask_catalog(CatalogCommand::Layout(command)).await?;
            }
            Ok(())
        }
        .boxed()
    }

    /// A new cluster's first partition must not come before its `--replicas`.
    async fn await_flags(&self) {
        let is_early = || {
            self.peers.own_profile().replicas.is_some()
                && !self.groups.are_placed()
                && self.started.elapsed() < FOUNDING
        };
        while is_early() {
            drop(self.publish_flags().await);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn duration_of(&self, wait: Wait) -> Duration {
        match wait {
            Wait::Election => ELECTION_WAIT + 6 * self.peers.round_trip(),
            Wait::Brief => BRIEF_WAIT,
        }
    }

    /// Waits up to `wait` if the request's group has no primary.
    async fn answer_within(&self, request: Request, wait: Wait) -> Answer {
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

    async fn on_catalog(&self, command: CatalogCommand, wait: Wait) -> Answer {
        let metadata =
            self.groups.get(GroupId::METADATA).ok_or_else(|| Refusal::not_primary(None))?;
        metadata.admit(|| self.duration_of(wait)).await?;
        let mut outlook = Outlook::default();
        match command {
            CatalogCommand::Find { creates: true, .. } => {
                self.await_flags().await;
                if !self.groups.are_placed() {
                    self.space.check_small_write(&metadata.members())?;
                }
                outlook =
                    Outlook { voters: metadata.voters(), presences: self.observer.presences() };
            }
            CatalogCommand::Adopt(version) => self.versions.check_adoption(version)?,
            _ => {}
        }
        let mut reply = metadata.propose(Command::Catalog(command, outlook)).await?;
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
        wait: Wait,
    ) -> Answer {
        if let Operation::Write(command) = &operation
            && command.logged_version() > Version::FIRST
        {
            self.require(command.logged_version()).boxed().await?;
        }
        let is_wanted = |group: GroupId| id.is_none_or(|id| id == self.id_of(group));
        if matches!(operation, Operation::Write(Command::Delete))
            && let Some(group) = self.directory.lost(name).filter(|&group| is_wanted(group))
        {
            return self
                .ask_catalog(CatalogCommand::Layout(LayoutCommand::Discard {
                    name: name.into(),
                    group,
                }))
                .await;
        }
        // This node's group of that name may be out of date.
        let mut known = self.groups.named(name).filter(|group| is_wanted(group.id()));
        if known.is_none()
            && let Some((_, refusal)) =
                self.directory.elsewhere(name).filter(|&(group, _)| is_wanted(group))
        {
            return Err(refusal);
        }
        for _ in 0..MAX_DELETIONS {
            let group = match known {
                Some(group) if !group.is_deleted() => group,
                deleted => {
                    let found =
                        self.find(name, creates, deleted.map(|group| group.id())).boxed().await?;
                    let found = found
                        .filter(|&group| is_wanted(group))
                        .ok_or_else(|| absent(name, id, &operation))?;
                    let elsewhere = || {
                        self.directory
                            .elsewhere(name)
                            .map_or(Refusal::not_primary(None), |(_, refusal)| refusal)
                    };
                    self.groups
                        .wait_for(found, GROUP_START_WAIT)
                        .boxed()
                        .await
                        .ok_or_else(elsewhere)?
                }
            };
            let performed = async {
                group.admit(|| self.duration_of(wait)).await?;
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

    pub(super) async fn require(&self, version: Version) -> Result<(), Refusal> {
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
            Operation::Write(command) => {
                group.propose(self.space.admit(|| group.members(), command)?).await
            }
        }
    }

    /// The partition's group, as of now: only the metadata's primary can tell that there is none.
    async fn find(
        &self,
        name: &str,
        creates: bool,
        deleted: Option<GroupId>,
    ) -> Result<Option<GroupId>, Refusal> {
        match self.ask_catalog(CatalogCommand::Find { name: name.into(), creates, deleted }).await {
            Ok(Reply::Group(group)) => Ok(group),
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
