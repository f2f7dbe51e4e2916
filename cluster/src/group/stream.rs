//! The stream of a leader's entries to one follower.
//!
//! Openraft finds the end of a follower's log by bisection, with entries in each probe. That is costly
//! at each wake, so the first call asks whether the follower has the whole log, and later probes carry
//! no entries. Old entries go to a node for one group at a time, and leave room for new ones.
//! New ones are pipelined: a request does not wait for the responses to those before it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::{FusedStream, FuturesOrdered};
use futures_util::{FutureExt, Stream, StreamExt};
use openraft::LogIdOptionExt;
use openraft::errors::RPCError;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, StreamAppendResult};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, sleep_until, timeout};

use super::context::Context;
use super::learners::Learners;
use super::storage::Log;
use crate::entry::{LogId, Types, weight};
use crate::ids::ReplicaId;
use crate::sync::lock;
use crate::version::Version;

type Request = AppendEntriesRequest<Types>;
pub(super) type Sent = Result<AppendEntriesResponse<Types>, RPCError<Types>>;

/// How long the news of a commit waits for an entry to travel with.
const LINGER: Duration = Duration::from_millis(5);
/// How long a follower's turn is kept while openraft has nothing for it.
const TURN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// No further request is sent while so many, or so many bytes, await their responses.
const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 16 << 20;

/// An outcome for openraft, and whether the stream goes on after it.
type Step = Result<(StreamAppendResult<Types>, bool), RPCError<Types>>;

/// What is known of one follower, for as long as this node leads.
pub(super) struct Follower {
    replica: ReplicaId,
    log: Log,
    context: Arc<Context>,
    learners: Learners,
    used: Arc<Mutex<Instant>>,
    /// The log's last entry when this began, until the follower has been asked for it.
    guess: Option<LogId>,
    /// The last entry that it has confirmed.
    matched: Option<LogId>,
    /// The log's last entry when the follower was found to be behind, until it has caught up.
    backlog: Option<LogId>,
}

/// The requests of one stream that await their responses.
#[derive(Default)]
pub(super) struct Window<'a> {
    responses: FuturesOrdered<BoxFuture<'a, (Span, Sent)>>,
    bytes: usize,
    /// The last entry that has been sent.
    end: Option<LogId>,
    /// A request without entries, which openraft has given although the log had grown.
    deferred: Option<Request>,
}

/// What a request has sent.
#[derive(Clone, Copy)]
struct Span {
    prev: Option<LogId>,
    last: Option<LogId>,
    bytes: usize,
}

impl Span {
    fn of(request: &Request) -> Self {
        let (prev, entries) = (request.prev_log_id, &request.entries);
        Self {
            prev,
            last: entries.last().map(|entry| entry.log_id).or(prev),
            bytes: entries.iter().map(weight).sum(),
        }
    }
}

impl<'a> Window<'a> {
    /// The responses are first polled in this order, and that is the order on the connection.
    fn push(&mut self, request: Request, send: impl Fn(Request) -> BoxFuture<'a, Sent>) {
        let span = Span::of(&request);
        (self.bytes, self.end) = (self.bytes + span.bytes, span.last);
        self.responses.push_back(send(request).map(move |sent| (span, sent)).boxed());
    }
}

impl Follower {
    pub(super) fn new(
        replica: ReplicaId,
        log: &Log,
        context: &Arc<Context>,
        learners: &Learners,
        used: &Arc<Mutex<Instant>>,
    ) -> Self {
        let (context, used) = (Arc::clone(context), Arc::clone(used));
        Self {
            replica,
            log: log.clone(),
            context,
            learners: learners.clone(),
            used,
            guess: log.last(),
            matched: None,
            backlog: None,
        }
    }

    /// Sends openraft's requests, or what stands in for them, until one has an outcome.
    pub(super) async fn next<'a>(
        &mut self,
        requests: &mut (impl FusedStream<Item = Request> + Unpin),
        window: &mut Window<'a>,
        send: impl Fn(Request) -> BoxFuture<'a, Sent> + Copy,
    ) -> Option<Step> {
        if window.responses.is_empty() {
            if self.guess.is_none() && self.is_old(self.matched) {
                return self.catch_up(requests, send).await;
            }
            self.backlog = None;
            let request = coalesce_commits(requests).await?;
            if self.guess.is_some() || request.prev_log_id != self.matched {
                return Some(self.exchange(request, send).await);
            }
            window.push(request, send);
        }
        // A node of version 1 takes a group's requests up in any order.
        let pipelines = self.context.peers.speaks(self.replica.member.node, Version::CURRENT);
        loop {
            let has_room =
                pipelines && window.responses.len() < MAX_REQUESTS && window.bytes < MAX_BYTES;
            let takes_more = has_room && window.deferred.is_none() && !self.is_old(window.end);
            // Openraft takes a response as the confirmation of every request that it has given out with the
            // same last entry. So one without entries must not be taken from it before that response has come,
            // or else the response is withheld: it may be older than a read that waits for a confirmation.
            let (log, end) = (&self.log, window.end);
            let further = async {
                log.grown_beyond(end).await;
                requests.next().await
            };
            tokio::select! {
                biased;
                response = window.responses.next() => {
                    let (span, sent) = response?;
                    window.bytes -= span.bytes;
                    let step = self.conclude(span, sent);
                    match window.deferred.take_if(|_| window.responses.is_empty() && matches!(step, Ok((_, true)))) {
                        Some(request) => window.push(request, send),
                        None => return Some(step),
                    }
                }
                Some(request) = further, if takes_more => match request.entries.is_empty() {
                    true => window.deferred = Some(request),
                    false => window.push(request, send),
                },
            }
        }
    }

    /// Whether the entry after this one would have to be read from the store.
    fn is_old(&self, last: Option<LogId>) -> bool {
        let next = last.next_index();
        next < self.log.last().next_index() && !self.log.tail().has(next)
    }

    async fn catch_up<'a>(
        &mut self,
        requests: &mut (impl Stream<Item = Request> + Unpin),
        send: impl Fn(Request) -> BoxFuture<'a, Sent>,
    ) -> Option<Step> {
        let mut turn = Some(self.take_turn().await);
        let (began, appended) = (Instant::now(), self.context.appended.load(Ordering::Relaxed));
        let request = match timeout(TURN_TIMEOUT, requests.next()).await {
            Ok(request) => request?,
            Err(_) => {
                turn = None;
                requests.next().await?
            }
        };
        let step = self.exchange(request, send).await;
        // Without an end to the pauses, a follower would never catch up with a fast writer.
        self.backlog = self.backlog.or(self.log.last());
        if self.matched < self.backlog && self.context.appended.load(Ordering::Relaxed) != appended
        {
            // Callers are writing, so old entries get a third of the time.
            let pause =
                MAX_PAUSE.min(2 * began.elapsed().saturating_sub(self.context.peers.round_trip()));
            crate::task::spawn(async move {
                sleep(pause).await;
                drop(turn);
            });
        }
        Some(step)
    }

    /// A move does not hold the turn while it is throttled, so it holds up no other catch-up.
    async fn take_turn(&self) -> OwnedMutexGuard<()> {
        let node = self.replica.member.node;
        loop {
            let turn = self.context.catch_up_of(node).lock_owned().await;
            let is_move = |_: &Instant| {
                self.learners.contains(self.replica)
                    && self.backlog.is_none_or(|end| self.matched < Some(end))
            };
            let Some(until) = self.context.throttle.paused_until(node).filter(is_move) else {
                return turn;
            };
            drop(turn);
            *lock(&self.used) = until;
            sleep_until(until.into()).await;
        }
    }

    async fn exchange<'a>(
        &mut self,
        mut request: Request,
        send: impl Fn(Request) -> BoxFuture<'a, Sent>,
    ) -> Step {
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
        if request.prev_log_id > self.matched {
            request.entries.clear();
        }
        let span = Span::of(&request);
        self.conclude(span, send(request).await)
    }

    #[expect(clippy::result_large_err, reason = "the error is openraft's")]
    fn conclude(&mut self, Span { prev, last, .. }: Span, sent: Sent) -> Step {
        let (is_probe, outcome) = (prev > self.matched, sent?.into_stream_result(prev, last));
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

/// Openraft follows each commit with a request that has no entries, which costs both nodes
/// nearly as much as one with entries. Any later request says all that it does, so it is dropped if one comes soon.
async fn coalesce_commits(
    requests: &mut (impl FusedStream<Item = Request> + Unpin),
) -> Option<Request> {
    let request = requests.next().await?;
    match request.entries.is_empty() {
        true => timeout(LINGER, requests.next()).await.ok().flatten().or(Some(request)),
        false => Some(request),
    }
}
