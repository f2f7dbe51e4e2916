//! Loads a group's log, and first mends whatever damage is in the way.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::Context;
use super::replica::Replica;
use super::standing::Standing;
use super::unmended::Unmended;
use super::{damage, log, recovery, salvaged};
use crate::sync::lock;

pub(super) async fn load(replica: &Replica, context: &Context) -> io::Result<Standing> {
    let log = replica.log();
    if !log.assignment().is_known() {
        return Err(io::Error::other("it waits for the metadata to name the other replicas"));
    }
    let (mut settled, mut holes) = (None, log::salvaged(log.store())?);
    if holes.is_some() {
        salvaged::raise_vote(log).await?;
    }
    let membership = loop {
        let loaded = replica.load().await;
        let outdated = lock(&log.repairer().outdated).take();
        let unmended = match (loaded, outdated) {
            (_, Some(outdated)) if outdated.indexes.start >= damage::first_kept(log.store()) => {
                outdated
            }
            (Ok(membership), _) => match holes.take() {
                Some(holes) => {
                    // Only now are the group's own voters known, who may differ from the roster.
                    let newest = salvaged::raise_vote(log).await?;
                    salvaged::complete(replica, holes, newest).await?;
                    continue;
                }
                None => break membership,
            },
            (Err(error), _) => Unmended::of(&error).cloned().ok_or(error)?,
        };
        if settled.replace(unmended.indexes.start) > Some(unmended.indexes.start) {
            return Err(Unmended::error(&unmended.indexes, "too many others are lost"));
        }
        if let Some(base) = recovery::settle(replica.id(), log, context, &unmended).await? {
            replica.install(base).await?;
        }
    };
    if membership.log_id().is_none() {
        return Err(io::Error::other("its log has lost the group's members"));
    }
    log.repairer().needs_reload.store(false, Ordering::Relaxed);
    // A leader's entries are sent before they are durable, so its term ends with its process.
    let leader =
        log.store().vote().filter(|vote| vote.committed).map(|vote| vote.leader_id.node_id);
    Ok(Standing {
        leader: leader.filter(|&leader| leader != log.assignment().me),
        is_membership_committed: *membership.log_id() <= replica.applied().last,
        membership: Arc::new(membership),
    })
}
