//! Answers the Raft calls of a group's other members.

use std::sync::Arc;
use std::time::Duration;

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteResponse};
use postcard::ser_flavors::Size;

use super::arrivals::Ticket;
use super::context::Context;
use super::election::Election;
use super::slot::{IfCrowded, Phase, Slot};
use crate::entry::{Entry, Types, has_records, to_raft_snapshot};
use crate::peer::{RaftCall, Response};
use crate::sync::lock;

pub(super) async fn respond(
    slot: &Arc<Slot>,
    election: &Election,
    call: RaftCall,
    mut ticket: Option<Ticket>,
) -> Result<Response, String> {
    let wake = async || slot.wake(IfCrowded::Overdraw).await.map_err(|refusal| refusal.message);
    let voted = |response: VoteResponse<Types>| {
        if response.vote_granted {
            election.note_candidate();
        }
        Response::Vote(response)
    };
    let is_learner = matches!(call, RaftCall::AppendToLearner(_));
    match call {
        RaftCall::Append(request) | RaftCall::AppendToLearner(request) => {
            if let Some(ticket) = &mut ticket {
                ticket.wait().await;
            }
            let pause = admit(slot, &request.entries, is_learner)?;
            let response = match changes_nothing(slot, &request) {
                true => AppendEntriesResponse::Success,
                false => {
                    let running = wake().await?;
                    let appended = running.raft.append_entries(request);
                    match ticket {
                        Some(ticket) => ticket.submit(appended).await,
                        None => appended.await,
                    }
                    .map_err(text)?
                }
            };
            if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
                election.note_leader();
            }
            Ok(match pause {
                Some(pause) => Response::AppendAndPause(response, pause),
                None => Response::Append(response),
            })
        }
        // Openraft goes by the lease of the last heartbeat, which in an idle group has long run out.
        RaftCall::PreVote(request) => match election.primary(&slot.standing()) {
            Some(primary) if primary != request.vote.leader_id.node_id.member => {
                if primary == slot.context.peers.me() {
                    // Either the candidate hears of this primary, or this one of a later term.
                    wake().await?.raft.trigger().heartbeat().await.map_err(text)?;
                }
                Err("the group has a primary".into())
            }
            _ => wake().await?.raft.pre_vote(request).await.map(voted).map_err(text),
        },
        RaftCall::Vote(request) => wake().await?.raft.vote(request).await.map(voted).map_err(text),
        RaftCall::Snapshot(vote, entry) => {
            let snapshot = to_raft_snapshot(entry).ok_or("the entry holds no snapshot")?;
            wake()
                .await?
                .raft
                .install_full_snapshot(vote, snapshot)
                .await
                .map(Response::Snapshot)
                .map_err(text)
        }
        RaftCall::Transfer(request) => {
            election.note_candidate();
            let (running, vote, prev_log_id) =
                (wake().await?, *request.from_leader(), request.last_log_id().copied());
            // Openraft does not count its log as flushed until an append has come since its start.
            let heartbeat = AppendEntriesRequest {
                vote,
                prev_log_id,
                entries: Vec::new(),
                leader_commit: None,
            };
            running.raft.append_entries(heartbeat).await.map_err(text)?;
            running.raft.handle_transfer_leader(request).await.map(Response::Transfer).map_err(text)
        }
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

/// Refuses entries that there is no room for. A voter takes any that have no records, such as a trim.
/// Returns the pause that a learner's entries call for, if they are from before its move.
fn admit(slot: &Slot, entries: &[Entry], is_learner: bool) -> Result<Option<Duration>, String> {
    let Context { room, throttle, .. } = &*slot.context;
    if !is_learner && !entries.iter().any(has_records) {
        return Ok(None);
    }
    let bytes = postcard::serialize_with_flavor(entries, Size::default()).map_err(text)? as u64;
    if !(if is_learner { room.take_for_move(bytes) } else { room.take_for_voter(bytes) }) {
        return Err("it has no room for these entries".into());
    }
    let me = slot.replica.log().assignment().me;
    let is_old = is_learner && slot.standing().membership.membership().get_node(&me).is_none();
    Ok(is_old.then(|| throttle.receive(bytes)))
}

/// Whether it is a heartbeat that tells a parked follower nothing new, as each read sends one.
fn changes_nothing(slot: &Slot, request: &AppendEntriesRequest<Types>) -> bool {
    let (log, phase) = (slot.replica.log(), lock(&slot.phase));
    matches!(*phase, Phase::Parked(..))
        && request.entries.is_empty()
        && log.store().vote() == Some(request.vote)
        && request.prev_log_id.is_none_or(|prev| Some(prev) == log.last())
        && request.leader_commit <= slot.replica.applied().last
}
