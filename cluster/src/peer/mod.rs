//! The connections between nodes, which all groups share.
//!
//! This module carries calls, and knows which peers are alive. What a call means is the business of
//! the modules above it.

mod connection;
mod dial;
mod link;
mod local;
mod message;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::connection::{Failure, serve};
pub(crate) use self::dial::{Dialer, PATH, PROTOCOL};
pub(crate) use self::link::Channel;
use self::link::{Link, PeerStatus};
use self::local::Local;
pub(crate) use self::message::{Call, Claims, Handshake, Headroom, Pong, RaftCall, Response};
use crate::ids::{GroupId, Member, NodeId};
use crate::roster::Roster;

/// The other nodes, and what was last heard from each.
pub(crate) struct Peers {
    local: Arc<Local>,
    links: RwLock<BTreeMap<NodeId, Arc<Link>>>,
    stopped: CancellationToken,
}

impl Peers {
    pub(crate) fn new(own: Handshake, dialer: Dialer, stopped: CancellationToken) -> Self {
        Self { local: Arc::new(Local::new(own, dialer)), links: RwLock::default(), stopped }
    }

    pub(crate) fn me(&self) -> Member {
        self.own_handshake().member
    }

    pub(crate) fn own_handshake(&self) -> &Handshake {
        self.local.handshake()
    }

    /// Keeps links to these nodes, and to no others.
    pub(crate) fn connect_to(&self, addresses: &BTreeMap<NodeId, String>) {
        let mut links = self.links.write().unwrap_or_else(PoisonError::into_inner);
        links.retain(|node, link| {
            let stays = addresses.get(node).is_some_and(|address| address == link.address());
            if !stays {
                link.stop();
            }
            stays
        });
        for (&node, address) in addresses.iter().filter(|(node, _)| **node != self.me().node) {
            let start = || Link::start(&self.local, node, address, self.stopped.child_token());
            links.entry(node).or_insert_with(start);
        }
    }

    /// Has the links that are down try again now, without waiting out their backoff.
    pub(crate) fn redial(&self) {
        self.local.redial();
    }

    /// Whether a link has come up since the last call of this.
    pub(crate) fn take_reconnected(&self) -> bool {
        self.local.take_reconnected()
    }

    /// The newest roster that any peer has told of, now and after each change.
    pub(crate) fn rosters(&self) -> watch::Receiver<Roster> {
        self.local.rosters()
    }

    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        self.links().keys().copied().collect()
    }

    pub(crate) fn address(&self, node: NodeId) -> Option<String> {
        self.links().get(&node).map(|link| link.address().into())
    }

    /// The handshake of a node that is answering.
    pub(crate) fn handshake_of(&self, node: NodeId) -> Option<Handshake> {
        self.status(node, |status| status.handshake.clone())
    }

    /// Whether this very member is a peer that is answering, and has a working disk.
    pub(crate) fn is_live(&self, member: Member) -> bool {
        self.if_live(member, |_| ()).is_some()
    }

    /// Whether the member is live, and says that it is the group's primary.
    pub(crate) fn claims_to_lead(&self, member: Member, group: GroupId) -> bool {
        self.if_live(member, |status| status.claims.groups.contains(&group)).unwrap_or(false)
    }

    /// The space that a live member has left.
    pub(crate) fn headroom_of(&self, member: Member) -> Option<Headroom> {
        self.if_live(member, |status| status.headroom)
    }

    /// How many of the members are live peers, or are this node.
    pub(crate) fn count_in_reach(&self, members: &BTreeSet<Member>) -> usize {
        members.iter().filter(|&&member| member == self.me() || self.is_live(member)).count()
    }

    pub(crate) fn reaches_majority(&self, voters: &BTreeSet<Member>) -> bool {
        self.count_in_reach(voters) > voters.len() / 2
    }

    /// Nothing is sent to a node that is not answering.
    pub(crate) async fn call(
        &self,
        node: NodeId,
        channel: Channel,
        call: &Call,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let connection = self.links().get(&node).and_then(|link| link.connection(channel));
        connection.ok_or(Failure::NotSent)?.call(call, timeout).await
    }

    /// Asks who is at an address that need not be in the roster.
    pub(crate) async fn identify(&self, address: &str) -> Result<Member, String> {
        Ok(self.local.open(address).await?.1.member)
    }

    fn links(&self) -> RwLockReadGuard<'_, BTreeMap<NodeId, Arc<Link>>> {
        self.links.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn status<T>(&self, node: NodeId, look: impl FnOnce(&PeerStatus) -> T) -> Option<T> {
        self.links().get(&node)?.status(look)
    }

    fn if_live<T>(&self, member: Member, look: impl FnOnce(&PeerStatus) -> T) -> Option<T> {
        self.status(member.node, |status| status.is_live(member).then(|| look(status)))?
    }
}
