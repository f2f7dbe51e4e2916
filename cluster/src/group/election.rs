//! Who the primary is, and when this node stands for election.
//!
//! The *primary* is a Raft leader that can serve: its disk works, and it reaches a quorum.
//!
//! Raft's heartbeats and timers would cost each idle group its share of a core. Instead each node
//! tells its peers, ten times a second and for all groups at once, which groups it is the primary
//! of. A group has an election only while its leader makes no such claim. This decides only when
//! elections start: their safety, and that of every read and write, is openraft's alone.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep_until, timeout};

use super::raft;
use super::slot::{IfCrowded, Phase, Slot};
use super::standing::Standing;
use crate::counters::COUNTERS;
use crate::ids::Member;
use crate::refusal::Refusal;
use crate::sync::lock;

/// How much longer each further candidate waits, in a group that nobody is using.
const IDLE_STAGGER: Duration = Duration::from_secs(3);
/// How long a node that claims the group gets to bring this replica up to date.
const CLAIMANT_WAIT: Duration = Duration::from_secs(10);
/// For so long after a caller has found no primary, the election comes before those of idle groups.
const WANTED_FOR: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Election {
    slot: Arc<Slot>,
    times: Mutex<Times>,
}

#[derive(Clone, Copy, Default)]
struct Times {
    /// When a leader's call was last accepted.
    heard: Option<Instant>,
    /// Since when there is no primary, or since this node last backed another candidate.
    vacant: Option<Instant>,
    wanted: Option<Instant>,
}

impl Election {
    pub(super) fn new(slot: &Arc<Slot>) -> Self {
        Self { slot: Arc::clone(slot), times: Mutex::default() }
    }

    pub(super) fn note_leader(&self) {
        let mut times = lock(&self.times);
        (times.heard, times.vacant) = (Some(Instant::now()), None);
    }

    pub(super) fn note_candidate(&self) {
        lock(&self.times).vacant = Some(Instant::now());
    }

    /// Whether the leader has been silent for longer than a commit takes to be announced.
    pub(super) fn is_silent(&self) -> bool {
        self.lease_end().is_none_or(|end| end < Instant::now())
    }

    fn lease_end(&self) -> Option<Instant> {
        let heard = lock(&self.times).heard?;
        Some(heard + raft::lease(self.slot.context.election_timeout()))
    }

    pub(super) fn is_wanted(&self) -> bool {
        lock(&self.times).wanted.is_some_and(|since| since.elapsed() < WANTED_FOR)
    }

    /// The primary, if that is this node or one in reach. A new one is heard before its claim is.
    pub(super) fn primary(&self, standing: &Standing) -> Option<Member> {
        let (peers, group) = (&self.slot.context.peers, self.slot.replica.id());
        standing.leader.map(|leader| leader.member).filter(|&leader| match leader == peers.me() {
            true => standing.is_primary(&self.slot.context),
            false => {
                peers.claims_to_lead(leader, group) || (peers.is_live(leader) && !self.is_silent())
            }
        })
    }

    /// Lets a request in if this node is the primary, and waits up to `wait` while the group has none.
    /// Admission comes before any look at offsets or sessions, which a follower may have out of date.
    pub(super) async fn admit(&self, wait: impl Fn() -> Duration) -> Result<(), Refusal> {
        let (mut deadline, peers) = (None, &self.slot.context.peers);
        loop {
            match self.primary(&self.slot.standing()) {
                Some(primary) if primary == peers.me() => return Ok(()),
                Some(primary) => return Err(Refusal::not_primary(Some(primary.node))),
                None => lock(&self.times).wanted = Some(Instant::now()),
            }
            let claimant = peers.claimant_of(self.slot.replica.id());
            let is_over =
                *deadline.get_or_insert_with(|| Instant::now() + wait()) <= Instant::now();
            match self.slot.phase() {
                _ if is_over || claimant.is_some() => return Err(Refusal::not_primary(claimant)),
                Phase::Stopped => return Err(Refusal::not_primary(None)),
                Phase::Running(running) => {
                    drop(timeout(POLL_EVERY, running.leadership.changed()).await)
                }
                _ => tokio::time::sleep(POLL_EVERY / 4).await,
            }
        }
    }

    /// Whether this node should stand now. The voters in reach take turns, and each group begins with
    /// another, so that candidates seldom collide and primaries are spread.
    pub(super) fn is_due(&self, standing: &Standing, is_urgent: bool) -> bool {
        let (context, group) = (&self.slot.context, self.slot.replica.id());
        let (peers, me) = (&context.peers, self.slot.replica.log().assignment().me);
        if standing.leads(context) || self.primary(standing).is_some() {
            lock(&self.times).vacant = None;
            return false;
        }
        let vacant = lock(&self.times).vacant.get_or_insert_with(Instant::now).elapsed();
        let mut live = standing
            .membership
            .voter_ids()
            .filter(|&voter| voter == me || peers.is_live(voter.member))
            .collect::<Vec<_>>();
        let first = group.0.checked_rem(live.len() as u64).unwrap_or(0);
        live.rotate_left(first as usize);
        // Openraft knows whether a member that is on its way out still has to stand.
        let is_leaving = !standing.is_membership_committed;
        let Some(rank) =
            live.iter().position(|&voter| voter == me).or(is_leaving.then_some(live.len()))
        else {
            return false;
        };
        let wait = match peers.claimant_of(group) {
            Some(_) if !is_urgent => CLAIMANT_WAIT,
            Some(_) => 4 * context.election_timeout(),
            None if is_urgent => rank as u32 * 3 * context.election_timeout(),
            None => rank as u32 * IDLE_STAGGER,
        };
        vacant >= wait && standing.can_lead(context)
    }

    /// Stands for election, and returns whether the group then has a primary.
    pub(super) async fn campaign(&self) -> Result<bool, Refusal> {
        if self.slot.context.may_have_old_copies(self.slot.replica.id())
            && !self.has_the_newest_copy().await
        {
            return Ok(false);
        }
        let (running, context) = (self.slot.wake(IfCrowded::Refuse).await?, &self.slot.context);
        if let Some(end) = self.lease_end() {
            sleep_until(end.into()).await;
        }
        let has_primary = || self.primary(&running.leadership.standing()).is_some();
        let vote = || running.raft.server_metrics().borrow_watched().vote;
        let (began, first_vote) = (Instant::now(), vote());
        COUNTERS.campaigns.inc();
        while !has_primary() && began.elapsed() < 2 * context.election_timeout() {
            // A pre-vote fails without a trace, such as while a peer's lease lasts a little longer.
            if vote() == first_vote {
                running.raft.trigger().elect(true).await.map_err(Refusal::unavailable)?;
            }
            drop(
                timeout(5 * POLL_EVERY + context.peers.round_trip(), running.leadership.changed())
                    .await,
            );
        }
        if running.leadership.term().is_some() {
            COUNTERS.elections.inc();
            COUNTERS.election_time.observe(began.elapsed().as_secs_f64());
        }
        Ok(has_primary())
    }

    /// A majority of old copies may lack what another copy has committed. So until a primary has
    /// committed something new, only the most up-to-date of all the logs may stand.
    async fn has_the_newest_copy(&self) -> bool {
        let log = self.slot.replica.log();
        if self.slot.has_applied_news() {
            return true;
        }
        for member in log.repairer().others() {
            if log
                .repairer()
                .fetch(member, &(0..0), None)
                .await
                .is_none_or(|theirs| theirs.last > log.last())
            {
                return false;
            }
        }
        true
    }
}
