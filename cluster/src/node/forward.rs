//! Passes a request that this node cannot serve on to a node that can.

use std::time::Duration;

use crate::command::CatalogCommand;
use crate::ids::NodeId;
use crate::peer::{Call, Channel, Failure, Peers, Response};
use crate::refusal::{Reason, Refusal};
use crate::request::{Answer, Request};

/// Longer than a node takes to answer, so that its own answer is what the caller gets.
const TIMEOUT: Duration = Duration::from_secs(12);

/// Returns this node's `own` answer, unless another node may do better. Then it asks each of the
/// `untried` nodes and any that they name, at most once, for as long as the request is certain not to be stored.
pub(super) async fn forward(
    peers: &Peers,
    mut untried: Vec<NodeId>,
    request: Request,
    own: Answer,
) -> Answer {
    let mut refusal = match own {
        Err(refusal) if refusal.reason.is_local() => refusal,
        answer => return answer,
    };
    let (is_repeatable, timeout) = (request.is_repeatable(), TIMEOUT + request.wait());
    let mut tried = vec![peers.me().node];
    while let Some(node) = take_next(&mut untried, &tried, refusal.reason) {
        tried.push(node);
        let is_primary = refusal.reason == Reason::NotPrimary { primary: Some(node) };
        if is_primary && peers.peer(node).is_some_and(|peer| peer.version < request.version()) {
            return Err(Reason::Conflict.because(format_args!(
                "the primary is node {node}, which is too old for this request; upgrade it"
            )));
        }
        match peers.call(node, Channel::Bulk, Call::Request(request.clone()), timeout).await {
            Ok(Response::Answer(Err(other))) if other.reason.is_local() => {
                // Why another node is unavailable tells the caller less than what is known already.
                if matches!(other.reason, Reason::NotPrimary { .. }) {
                    refusal = other;
                }
            }
            Ok(Response::Answer(answer)) => return answer,
            Err(Failure::NoResponse) if !is_repeatable => {
                return Err(Refusal::no_answer(format_args!(
                    "node {node} took the request and did not answer"
                )));
            }
            _ => {}
        }
    }
    Err(refusal)
}

/// The node that the last refusal names, if that is untried, or else any that is.
fn take_next(untried: &mut Vec<NodeId>, tried: &[NodeId], last: Reason) -> Option<NodeId> {
    untried.retain(|node| !tried.contains(node));
    match last {
        Reason::NotPrimary { primary: Some(node) } if !tried.contains(&node) => Some(node),
        _ => untried.first().copied(),
    }
}

/// The answer of the metadata's primary, for a node that has no metadata of its own.
pub(super) async fn ask_others(peers: &Peers, command: CatalogCommand) -> Answer {
    forward(peers, peers.nodes(), Request::Catalog(command), Err(Refusal::not_primary(None))).await
}
