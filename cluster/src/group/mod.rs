//! One Raft group on this node: a partition, or the metadata.
//!
//! A [`Group`] joins these parts. Each owns its state, and uses only parts that stand above it here.
//!
//! | Part | Its job |
//! |---|---|
//! | [`room`], [`throttle`], [`context`] | What all groups of the node share |
//! | [`log`] | Opens the group's log in the store, and gives it its first entry |
//! | [`assignment`] | Knows which replica this is, and keeps the group's placement |
//! | [`damage`], [`unmended`], [`lost`] | Find damaged entries, and name those that cannot be mended now, or ever |
//! | [`copies`], [`repair`] | Give copies of entries to peers, and mend with theirs |
//! | [`tail`], [`storage`] | The log as openraft and readers see it |
//! | [`recovery`] | Settles damage at the end of the log |
//! | [`applied`], [`replica`], [`index`], [`search`] | The state that the log is applied to, and the way from an offset to its entry |
//! | [`salvaged`] | Makes a log whole that was saved from a damaged WAL |
//! | [`reader`], [`retention`] | Read records, and find those that are to go |
//! | [`state_machine`], [`learners`], [`stream`], [`network`], [`raft`] | Connect openraft to the replica and to the peers |
//! | [`standing`], [`leadership`], [`membership`] | Who leads, its term, and the next step towards the placement |
//! | [`proposals`], [`pipeline`], [`writer`] | Queue commands, decide them, and commit them in rounds |
//! | [`purger`] | Drops the log that has become needless |
//! | [`loading`] | Loads the log, and mends what is in the way |
//! | [`running`], [`slot`] | Run openraft while the group is in use, and park it otherwise |
//! | [`election`] | Knows who the primary is, and stands for election |
//! | [`arrivals`], [`rpc`] | Answer the Raft calls of other members, in order |
//! | [`chore`] | Finds and does the work that nobody asks for |

mod applied;
mod arrivals;
mod assignment;
mod chore;
mod context;
mod copies;
mod damage;
mod election;
mod index;
mod leadership;
mod learners;
mod loading;
mod log;
mod lost;
mod membership;
mod network;
mod pipeline;
mod proposals;
mod purger;
mod raft;
mod reader;
mod recovery;
mod repair;
mod replica;
mod retention;
mod room;
mod rpc;
mod running;
mod salvaged;
mod search;
mod slot;
mod standing;
mod state_machine;
mod storage;
mod stream;
mod tail;
mod throttle;
mod unmended;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream};
use openraft::LogIdOptionExt;
use tokio_util::sync::CancellationToken;

use self::arrivals::Arrivals;
pub(crate) use self::arrivals::Ticket;
pub(crate) use self::chore::Chore;
use self::chore::Chores;
pub(crate) use self::context::Context;
use self::election::Election;
pub(crate) use self::log::GroupLog;
use self::reader::Reader;
use self::replica::Replica;
use self::retention::Retention;
use self::slot::{IfCrowded, Phase, Slot};
use self::storage::Log;
use crate::command::Command;
use crate::ids::{GroupId, Member, ReplicaId};
use crate::peer::{Copies, Fetch, RaftCall, Response};
use crate::placement::Placement;
use crate::refusal::Refusal;
use crate::report::Replication;
use crate::request::{Answer, Read};
use crate::state::{Catalog, Contents, State};
use crate::sync::lock;
use crate::task;

/// For so long after it is made, a group that has no primary is likely to be electing its first.
const FIRST_ELECTION: Duration = Duration::from_millis(1500);

pub(crate) struct Group {
    name: String,
    slot: Arc<Slot>,
    election: Election,
    retention: Retention,
    arrivals: Arrivals,
    made: Instant,
    stopped: CancellationToken,
}

impl Group {
    /// The entries of its log are applied to `initial`. It is fenced until its [`Chore::Load`] is done.
    pub(crate) fn new(
        context: &Arc<Context>,
        log: GroupLog,
        initial: Contents,
    ) -> io::Result<Self> {
        let (id, incarnation, name) = (log.id(), log.incarnation(), log.name()?);
        let replica = Replica::new(
            id,
            Log::new(id, incarnation, log.into_store(), context)?,
            State::new(initial),
        );
        let slot = Arc::new(Slot::new(Arc::new(replica), context));
        let (retention, arrivals, stopped) = Default::default();
        Ok(Self {
            name,
            election: Election::new(&slot),
            slot,
            retention,
            arrivals,
            made: Instant::now(),
            stopped,
        })
    }

    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        if self.slot.stop().await {
            // A store that has failed says so when it is closed.
            let _ = self.replica().save_progress().await;
        }
    }

    /// Stops the group for good, and frees its log.
    pub(crate) async fn destroy(&self) -> io::Result<()> {
        self.stopped.cancel();
        self.slot.stop().await;
        self.slot.context.has_purged.store(true, Ordering::Relaxed);
        self.replica().log().store().delete().await
    }

    /// Lets a request in if this node is the primary, and waits up to `wait` while the group has none.
    pub(crate) async fn admit(&self, wait: impl Fn() -> Duration) -> Result<(), Refusal> {
        self.election.admit(|| wait().max(FIRST_ELECTION.saturating_sub(self.made.elapsed()))).await
    }

    /// Has the primary decide a command. The answer comes once a quorum has the outcome.
    pub(crate) async fn propose(&self, command: Command) -> Answer {
        self.slot.wake(IfCrowded::Refuse).await?.proposer.propose(command).await
    }

    /// A read that waits for records does not keep the group from being parked.
    pub(crate) fn read(&self, read: Read) -> BoxFuture<'_, Answer> {
        async move {
            self.slot.wake(IfCrowded::Refuse).await?.leadership.confirm().await?;
            Reader { replica: self.replica(), context: &self.slot.context, stopped: &self.stopped }
                .read(read)
                .await
        }
        .boxed()
    }

    /// The place of a request for appends that has just arrived.
    pub(crate) fn ticket(&self) -> Ticket {
        self.arrivals.ticket()
    }

    /// Answers another member's Raft call, or says why not.
    pub(crate) async fn respond(
        &self,
        call: RaftCall,
        ticket: Option<Ticket>,
    ) -> Result<Response, String> {
        rpc::respond(&self.slot, &self.election, call, ticket).await
    }

    /// Stores a placement and has the group move to it, unless it knows a later one.
    pub(crate) async fn place(&self, placement: Placement) -> io::Result<()> {
        if self.placement().is_moving() && !placement.is_moving() && self.is_primary() {
            let nodes = Vec::from_iter(placement.voters.iter().map(|voter| voter.member.node));
            tracing::info!(group = self.id().0, "the partition has moved to nodes {nodes:?}");
        }
        self.replica().log().assignment().set(placement).await
    }

    pub(crate) fn placement(&self) -> Arc<Placement> {
        self.slot.placement()
    }

    /// Gives a peer this replica's copies of entries. Damage that it meets here is mended too.
    pub(crate) async fn copies(self: &Arc<Self>, fetch: Fetch) -> io::Result<Copies> {
        let log = self.replica().log();
        let committed = lock(&log.repairer().known).committed;
        let (copies, damage) =
            copies::copies(log.store(), committed, log.assignment().version(), fetch).await?;
        if let Some(indexes) = damage.filter(|_| !log.repairer().is_at_work()) {
            let group = Arc::clone(self);
            task::spawn(async move {
                drop(group.stopped.run_until_cancelled(group.mend(indexes)).await)
            });
        }
        Ok(copies)
    }

    /// Mends these entries of the log, as far as they are damaged, or says why not.
    pub(crate) async fn mend(&self, indexes: Range<u64>) -> Result<(), String> {
        if let Some(cause) = self.fence() {
            return Err(cause.to_string());
        }
        self.replica()
            .log()
            .repairer()
            .repair_all(indexes)
            .boxed()
            .await
            .map_err(|error| error.to_string())
    }

    /// Has a voter in reach take over, or the one with the longest log. Returns whether it has.
    pub(crate) async fn transfer(&self, successor: Option<Member>) -> bool {
        let (standing, lag, peers) = (self.slot.standing(), self.lag(), &self.slot.context.peers);
        let live = standing.membership.voter_ids().filter(|voter| {
            peers.is_live(voter.member) && successor.is_none_or(|one| one == voter.member)
        });
        // Among equals, groups choose differently.
        let successor = live
            .min_by_key(|voter| (lag.get(voter), voter.member.node.wrapping_add(self.id().0) % 2));
        let Some(successor) = successor.filter(|_| self.is_primary()) else { return false };
        let Ok(running) = self.slot.wake(IfCrowded::Refuse).await else { return false };
        let Some(term) = running.leadership.term() else { return false };
        running.leadership.request_transfer(successor);
        let ended = running.leadership.during(term, std::future::pending::<()>());
        tokio::time::timeout(3 * self.slot.context.election_timeout(), ended).await.is_ok()
            && !running.leadership.is_stuck.load(Ordering::Relaxed)
    }

    /// The periodic work of a running group. It fails if openraft has, for a reason other than damage.
    pub(crate) fn tick(&self) -> Result<(), String> {
        let Phase::Running(running) = self.slot.phase() else { return Ok(()) };
        let followers = running.leadership.followers().into_iter();
        let sent = followers
            .filter(|(replica, _)| self.slot.context.peers.is_live(replica.member))
            .map(|(_, next)| next);
        let applied = self.replica().applied().last.next_index();
        self.replica().log().tail().forget_before(sent.fold(applied, u64::min));
        if running.leadership.standing().is_primary(&self.slot.context) {
            self.chores().advance_membership(&running);
        }
        running.failure().filter(|_| !self.slot.needs_reload()).map_or(Ok(()), Err)
    }

    /// The most pressing work that the group needs.
    pub(crate) fn chore(&self) -> Option<Chore> {
        self.chores().due()
    }

    /// Returns whether the chore has achieved its end. It must not be cancelled while the node runs.
    pub(crate) async fn perform(&self, chore: Chore) -> bool {
        self.chores().perform(chore).boxed().await.unwrap_or(false)
    }

    /// Stops openraft until the group is used again, unless it is in use now.
    pub(crate) async fn park(&self) -> io::Result<()> {
        self.slot.park(false).boxed().await
    }

    /// When it was last used, if it runs and could be parked.
    pub(crate) fn idle_since(&self) -> Option<Instant> {
        self.slot.idle_since()
    }

    /// Whether it runs, or a caller waits for it.
    pub(crate) fn is_active(&self) -> bool {
        matches!(*lock(&self.slot.phase), Phase::Running(_)) || self.election.is_wanted()
    }

    /// Why this replica is out of service, if it is.
    pub(crate) fn fence(&self) -> Option<Arc<str>> {
        if let Phase::Fenced(cause) = self.slot.phase() { Some(cause) } else { None }
    }

    pub(crate) fn id(&self) -> GroupId {
        self.replica().id()
    }

    pub(crate) fn replica_id(&self) -> ReplicaId {
        self.replica().log().assignment().me
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.slot.standing().is_primary(&self.slot.context)
    }

    /// The primary, if that is this node or one in reach.
    pub(crate) fn primary(&self) -> Option<Member> {
        self.election.primary(&self.slot.standing())
    }

    pub(crate) fn voters(&self) -> BTreeSet<Member> {
        self.slot.standing().membership.voter_ids().map(|voter| voter.member).collect()
    }

    /// The members that store what is appended.
    pub(crate) fn members(&self) -> Vec<Member> {
        self.slot.standing().members().collect()
    }

    /// Whether the voters in reach are a quorum.
    pub(crate) fn reaches_quorum(&self) -> bool {
        self.slot.standing().can_lead(&self.slot.context)
    }

    /// Whether it is known to have the replicas of its placement, with no change under way.
    pub(crate) fn is_settled(&self) -> bool {
        let placement = self.placement();
        !placement.is_moving() && self.slot.standing().is_settled(&placement)
    }

    /// The followers that lack entries, and how many, if this node leads.
    pub(crate) fn lag(&self) -> Arc<BTreeMap<ReplicaId, u64>> {
        self.slot.lag()
    }

    /// How far the followers are, if this node is the primary.
    pub(crate) fn replication(&self) -> Option<Replication> {
        let (standing, context, replica) =
            (self.slot.standing(), &self.slot.context, self.replica());
        let (lag, first, end) =
            (self.lag(), replica.bounds().0.index, replica.log().last().next_index());
        let behind = standing.membership.nodes().filter_map(|(follower, _)| {
            let next = end.saturating_sub(lag.get(follower).copied().unwrap_or(0));
            let percent = 100 * next.saturating_sub(first) / end.saturating_sub(first).max(1);
            let is_in_sync = context.peers.reaches(follower.member) && replica.is_in_sync(next);
            (!is_in_sync).then_some((follower.member, percent as u8))
        });
        let quorums = standing.membership.get_joint_config().iter();
        let quorums = quorums.map(|voters| voters.iter().map(|voter| voter.member).collect());
        let learners = standing.membership.membership().learner_ids().map(|learner| learner.member);
        standing.is_primary(context).then(|| Replication {
            quorums: quorums.collect(),
            learners: learners.collect(),
            behind: behind.collect(),
        })
    }

    pub(crate) fn has_applied_all(&self) -> bool {
        self.replica().has_applied_all()
    }

    /// Whether it has applied an entry of a leader that it has heard since the start, and so all that was
    /// committed before.
    pub(crate) fn has_caught_up(&self) -> bool {
        let (applied, vote) = (self.replica().applied().last, self.replica().log().store().vote());
        self.slot.has_applied_news()
            && applied.map(|id| id.leader_id) == vote.map(|vote| vote.leader_id)
    }

    /// The offsets as far as this replica has applied its log.
    pub(crate) fn offsets(&self) -> Range<u64> {
        self.replica().applied().state.offsets()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.replica().applied().state.is_deleted()
    }

    /// For the metadata group: looks at the catalog, as far as this replica has applied it.
    pub(crate) fn catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Option<T> {
        self.replica().applied().state.catalog().map(look)
    }

    /// Yields now, and after each change of the state.
    pub(crate) fn changes(&self) -> impl Stream<Item = ()> + use<> {
        let mut applied = self.replica().subscribe();
        applied.mark_changed();
        futures_util::stream::unfold(applied, async |mut applied| {
            Some((applied.changed().await.ok()?, applied))
        })
    }

    fn replica(&self) -> &Replica {
        &self.slot.replica
    }

    fn chores(&self) -> Chores<'_> {
        Chores { slot: &self.slot, election: &self.election, retention: &self.retention }
    }
}
