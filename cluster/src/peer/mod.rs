//! The connections between nodes, which all groups share.

mod connection;
mod dial;
mod link;
mod message;
mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::connection::{Failure, serve};
pub(crate) use self::dial::{Dialer, PATH, PROTOCOL};
pub(crate) use self::link::Lane;
use self::link::{Heard, Link};
pub(crate) use self::message::{Call, Claims, Greeting, Pong, RaftCall, Response};
pub(crate) use self::network::Network;
use crate::names::{GroupId, Member, NodeId};
use crate::node::Room;
use crate::state::Roster;

/// The other nodes, and what was last heard from each.
pub(crate) struct Peers {
    shared: Arc<Shared>,
    links: RwLock<BTreeMap<NodeId, Arc<Link>>>,
    stopped: CancellationToken,
}

/// What all links of a node have in common.
struct Shared {
    greeting: Greeting,
    dialer: Dialer,
    /// A link has come up since somebody last asked.
    reconnected: AtomicBool,
    /// A peer has called, so links that are down need not wait out their backoff.
    redial: Notify,
    /// The newest that any peer has told of.
    roster: watch::Sender<Roster>,
}

impl Shared {
    fn hear_of(&self, roster: &Roster) {
        self.roster.send_if_modified(|known| {
            (roster.version > known.version).then(|| known.clone_from(roster)).is_some()
        });
    }
}

impl Peers {
    pub(crate) fn new(greeting: Greeting, dialer: Dialer, stopped: CancellationToken) -> Self {
        let (reconnected, redial, roster, links) = Default::default();
        let shared = Arc::new(Shared { greeting, dialer, reconnected, redial, roster });
        Self { shared, links, stopped }
    }

    pub(crate) fn rosters(&self) -> watch::Receiver<Roster> {
        let mut rosters = self.shared.roster.subscribe();
        rosters.mark_changed();
        rosters
    }

    pub(crate) fn greeting(&self) -> &Greeting {
        &self.shared.greeting
    }

    /// Keeps links to these nodes, and to no others.
    pub(crate) fn connect_to(&self, addresses: &BTreeMap<NodeId, String>) {
        let mut links = self.links.write().unwrap_or_else(PoisonError::into_inner);
        links.retain(|node, link| {
            let stays = addresses.get(node) == Some(&link.address);
            if !stays {
                link.stopped.cancel();
            }
            stays
        });
        for (&node, address) in
            addresses.iter().filter(|(node, _)| **node != self.greeting().member.node)
        {
            let start = || Link::start(&self.shared, node, address, self.stopped.child_token());
            links.entry(node).or_insert_with(start);
        }
    }

    fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.links.read().unwrap_or_else(PoisonError::into_inner).get(&node).cloned()
    }

    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        self.links.read().unwrap_or_else(PoisonError::into_inner).keys().copied().collect()
    }

    pub(crate) fn address(&self, node: NodeId) -> Option<String> {
        self.link(node).map(|link| link.address.clone())
    }

    /// Looks at what a node has said, if that was just now.
    fn heard<T>(&self, node: NodeId, look: impl FnOnce(&Heard) -> T) -> Option<T> {
        self.links.read().unwrap_or_else(PoisonError::into_inner).get(&node)?.heard(look)
    }

    /// The greeting of a node that is answering.
    pub(crate) fn greeting_of(&self, node: NodeId) -> Option<Greeting> {
        self.heard(node, |heard| heard.greeting.clone())
    }

    /// Whether this very member is answering, and has a working disk.
    pub(crate) fn is_live(&self, member: Member) -> bool {
        self.heard(member.node, |heard| heard.is_live(member)).unwrap_or(false)
    }

    pub(crate) fn vouches(&self, member: Member, group: GroupId) -> bool {
        let vouches = |heard: &Heard| heard.is_live(member) && heard.claims.groups.contains(&group);
        self.heard(member.node, vouches).unwrap_or(false)
    }

    /// The space that a live member has left.
    pub(crate) fn room_of(&self, member: Member) -> Option<Room> {
        self.heard(member.node, |heard| heard.is_live(member).then_some(heard.room))?
    }

    pub(crate) fn reach_majority(&self, me: Member, voters: &BTreeSet<Member>) -> bool {
        voters.iter().filter(|&&voter| voter == me || self.is_live(voter)).count()
            > voters.len() / 2
    }

    pub(crate) fn take_reconnected(&self) -> bool {
        self.shared.reconnected.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn redial(&self) {
        self.shared.redial.notify_waiters();
    }

    /// Nothing is sent to a node that is not answering.
    pub(crate) async fn call(
        &self,
        node: NodeId,
        lane: Lane,
        call: &Call,
        patience: Duration,
    ) -> Result<Response, Failure> {
        let connection = self.link(node).and_then(|link| link.connection(lane));
        connection.ok_or(Failure::NotSent)?.call(call, patience).await
    }

    /// Asks who is at an address that need not be in the roster.
    pub(crate) async fn greet(&self, address: &str) -> Result<Greeting, String> {
        Ok(link::greet(&self.shared, address).await?.1)
    }
}
