//! Answers the Raft calls of a group's other members.

use std::sync::Arc;

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteResponse};

use super::election::Election;
use super::slot::{IfCrowded, Phase, Slot};
use crate::entry::{Types, to_raft_snapshot};
use crate::peer::{RaftCall, Response};
use crate::sync::lock;

pub(super) async fn respond(
    slot: &Arc<Slot>,
    election: &Election,
    call: RaftCall,
) -> Result<Response, String> {
    fn text(error: impl ToString) -> String {
        error.to_string()
    }
    let wake = async || slot.wake(IfCrowded::Overdraw).await.map_err(|refusal| refusal.message);
    let voted = |response: VoteResponse<Types>| {
        if response.vote_granted {
            election.note_candidate();
        }
        Response::Vote(response)
    };
    match call {
        RaftCall::Append(request) => {
            let response = match changes_nothing(slot, &request) {
                true => AppendEntriesResponse::Success,
                false => wake().await?.raft.append_entries(request).await.map_err(text)?,
            };
            if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
                election.note_leader();
            }
            Ok(Response::Append(response))
        }
        // Openraft goes by the lease of the last heartbeat, which in an idle group has long run out.
        RaftCall::PreVote(request) => match election.primary(&slot.standing()) {
            Some(primary) if primary != request.vote.leader_id.node_id => {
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

/// Whether it is a heartbeat that tells a parked follower nothing new, as each read sends one.
fn changes_nothing(slot: &Slot, request: &AppendEntriesRequest<Types>) -> bool {
    let (log, phase) = (slot.replica.log(), lock(&slot.phase));
    matches!(*phase, Phase::Parked(..))
        && request.entries.is_empty()
        && log.store().vote() == Some(request.vote)
        && request.prev_log_id.is_none_or(|prev| Some(prev) == log.last())
        && request.leader_commit <= slot.replica.applied().last
}
