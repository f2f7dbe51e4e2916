//! The stream of a leader's entries to one follower.
//!
//! Openraft finds the end of a follower's log by bisection, with entries in each probe. That is costly
//! at each wake, so the first call asks whether the follower has the whole log, and later probes carry
//! no entries. Old entries go to a node for one group at a time, and leave room for new ones.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt, stream};
use openraft::LogIdOptionExt;
use openraft::errors::RPCError;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, StreamAppendResult};
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::storage::Log;
use crate::entry::{LogId, Types};
use crate::ids::Member;
use crate::sync::lock;

type Request = AppendEntriesRequest<Types>;
pub(super) type Sent = Result<AppendEntriesResponse<Types>, RPCError<Types>>;

/// How long the news of a commit waits for an entry to travel with.
const LINGER: Duration = Duration::from_millis(5);
/// How long a follower's turn is kept while openraft has nothing for it.
const TURN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// What is known of one follower, for as long as this node leads.
pub(super) struct Follower {
    member: Member,
    log: Log,
    context: Arc<Context>,
    used: Arc<Mutex<Instant>>,
    /// The log's last entry when this began, until the follower has been asked for it.
    guess: Option<LogId>,
    /// The last entry that it has confirmed.
    matched: Option<LogId>,
}

impl Follower {
    pub(super) fn new(
        member: Member,
        log: &Log,
        context: &Arc<Context>,
        used: &Arc<Mutex<Instant>>,
    ) -> Self {
        let (context, used) = (Arc::clone(context), Arc::clone(used));
        Self { member, log: log.clone(), context, used, guess: log.last(), matched: None }
    }

    /// Sends openraft's next request, or what stands in for it. Returns the outcome, and whether the
    /// stream goes on.
    pub(super) async fn send_next<'a>(
        &mut self,
        requests: &mut (impl Stream<Item = Request> + Unpin),
        send: impl Fn(Request) -> BoxFuture<'a, Sent>,
    ) -> Option<Result<(StreamAppendResult<Types>, bool), RPCError<Types>>> {
        let mut turn = match self.is_behind() {
            true => Some(self.context.catch_up_of(self.member.node).lock_owned().await),
            false => None,
        };
        let (began, appended) = (Instant::now(), self.context.appended.load(Ordering::Relaxed));
        let request = loop {
            match turn {
                None => break requests.next().await?,
                Some(_) => match timeout(TURN_TIMEOUT, requests.next()).await {
                    Ok(request) => break request?,
                    Err(_) => turn = None,
                },
            }
        };
        let outcome = self.exchange(request, send).await;
        if let Some(turn) =
            turn.filter(|_| self.context.appended.load(Ordering::Relaxed) != appended)
        {
            // Callers are writing, so old entries get a third of the time.
            let pause =
                MAX_PAUSE.min(2 * began.elapsed().saturating_sub(self.context.peers.round_trip()));
            crate::task::spawn(async move {
                sleep(pause).await;
                drop(turn);
            });
        }
        Some(outcome)
    }

    fn is_behind(&self) -> bool {
        let next = self.matched.next_index();
        self.guess.is_none() && next < self.log.last().next_index() && !self.log.tail().has(next)
    }

    async fn exchange<'a>(
        &mut self,
        mut request: Request,
        send: impl Fn(Request) -> BoxFuture<'a, Sent>,
    ) -> Result<(StreamAppendResult<Types>, bool), RPCError<Types>> {
        if let Some(guess) = self.guess.filter(|&guess| Some(guess) > request.prev_log_id) {
            let Request { vote, leader_commit, .. } = request;
            let response = send(Request {
                vote,
                prev_log_id: Some(guess),
                entries: Vec::new(),
                leader_commit,
            })
            .await?;
            if response.is_success() {
                (self.guess, self.matched) = (None, Some(guess));
                return Ok((Ok(Some(guess)), false));
            }
        }
        self.guess = None;
        let (prev, is_probe) = (request.prev_log_id, request.prev_log_id > self.matched);
        if is_probe {
            request.entries.clear();
        }
        let last = request.entries.last().map(|entry| entry.log_id).or(prev);
        let outcome = send(request).await?.into_stream_result(prev, last);
        match &outcome {
            Ok(matched) if *matched > self.matched => {
                (self.matched, *lock(&self.used)) = (*matched, Instant::now())
            }
            // It has dropped entries that it had confirmed.
            Err(_) if !is_probe => self.matched = None,
            _ => {}
        }
        let goes_on = !is_probe && outcome.as_ref().is_ok_and(|matched| *matched == last);
        Ok((outcome, goes_on))
    }
}

/// Openraft follows each commit with a request that has no entries, which would hold the next entry up
/// for a round trip. Any later request says all that it does, so it is dropped if one comes soon.
pub(super) fn coalesce_commits(
    requests: impl Stream<Item = Request> + Unpin,
) -> impl Stream<Item = Request> {
    stream::unfold(requests.fuse(), async |mut requests| {
        let mut request = requests.next().await?;
        if request.entries.is_empty()
            && let Ok(Some(later)) = timeout(LINGER, requests.next()).await
        {
            request = later;
        }
        Some((request, requests))
    })
}
