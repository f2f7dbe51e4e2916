//! Answers the Raft calls of a group's other members.

use super::leadership::Leadership;
use super::raft::Raft;
use crate::entry::to_raft_snapshot;
use crate::peer::{RaftCall, Response};

pub(super) async fn respond(
    raft: &Raft,
    leadership: &Leadership,
    call: RaftCall,
) -> Result<Response, String> {
    fn text(error: impl ToString) -> String {
        error.to_string()
    }
    match call {
        RaftCall::Append(request) => {
            raft.append_entries(request).await.map(Response::Append).map_err(text)
        }
        RaftCall::PreVote(request) => {
            if leadership.rejects_pre_vote(request.vote.leader_id.node_id).await {
                return Err("the group has a primary".into());
            }
            raft.pre_vote(request).await.map(Response::Vote).map_err(text)
        }
        RaftCall::Vote(request) => raft.vote(request).await.map(Response::Vote).map_err(text),
        RaftCall::Snapshot(vote, entry) => {
            let snapshot = to_raft_snapshot(entry).ok_or("the entry holds no snapshot")?;
            raft.install_full_snapshot(vote, snapshot).await.map(Response::Snapshot).map_err(text)
        }
        RaftCall::Transfer(request) => {
            raft.handle_transfer_leader(request).await.map(Response::Transfer).map_err(text)
        }
    }
}
