//! The connections between nodes, which all groups share.
//!
//! This module carries calls, and knows which peers are alive. What a call means is the business of
//! the modules above it.

mod connection;
mod dial;
mod generations;
mod link;
mod local;
mod message;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::connection::{Failure, serve};
pub(crate) use self::dial::{Dialer, PATH, PROTOCOL, VERSION};
pub(crate) use self::generations::{Generations, Seen};
pub(crate) use self::link::Channel;
use self::link::{Link, PeerStatus};
use self::local::Local;
pub(crate) use self::local::Peer;
pub(crate) use self::message::{
    Call, Claims, Copies, Fetch, Greeting, Handshake, Headroom, Pong, Profile, RaftCall, Response,
    Vitals,
};
use crate::ids::{GroupId, Member, NodeId, ReplicaId};
use crate::placement::has_majority;
use crate::roster::Roster;
use crate::version::Version;

/// The other nodes, and what was last heard from each.
pub(crate) struct Peers {
    local: Arc<Local>,
    links: RwLock<BTreeMap<NodeId, Arc<Link>>>,
    stopped: CancellationToken,
}

impl Peers {
    pub(crate) fn new(
        own: Handshake,
        profile: Profile,
        generations: Generations,
        dialer: Dialer,
        stopped: CancellationToken,
    ) -> Self {
        let local = Arc::new(Local::new(own, profile, generations, dialer));
        Self { local, links: RwLock::default(), stopped }
    }

    pub(crate) fn me(&self) -> Member {
        self.own_handshake().member
    }

    pub(crate) fn own_handshake(&self) -> &Handshake {
        self.local.handshake()
    }

    pub(crate) fn own_profile(&self) -> &Profile {
        &self.local.profile
    }

    /// That of this node, or of a live member.
    pub(crate) fn profile_of(&self, member: Member) -> Option<Profile> {
        match member == self.me() {
            true => Some(self.own_profile().clone()),
            false => self.if_live(member, |status| status.peer.profile.clone()),
        }
    }

    /// A node that is answering, and does not speak the current version.
    pub(crate) fn old_node(&self) -> Option<NodeId> {
        self.nodes().into_iter().find(|&node| {
            self.status(node, |status| status.peer.version < Version::CURRENT) == Some(true)
        })
    }

    /// Whether a node that is answering speaks this version.
    pub(crate) fn speaks(&self, node: NodeId, version: Version) -> bool {
        self.status(node, |status| status.peer.version >= version) == Some(true)
    }

    pub(crate) fn generations(&self) -> &Generations {
        &self.local.generations
    }

    /// Answers a caller's greeting, and says whether to go on with the caller.
    pub(crate) fn greet(
        &self,
        caller: &Handshake,
        greeting: &Greeting,
    ) -> (Greeting, Result<Peer, String>) {
        (self.local.greeting_for(caller), self.local.accept(caller.clone(), greeting))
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
        self.local.set_links(links.len());
    }

    /// Has the links that are down try again now, without waiting out their backoff.
    pub(crate) fn redial(&self) {
        self.local.redial();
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

    /// Who a node is, if it is answering.
    pub(crate) fn peer(&self, node: NodeId) -> Option<Arc<Peer>> {
        self.status(node, |status| Arc::clone(&status.peer))
    }

    pub(crate) fn handshake_of(&self, node: NodeId) -> Option<Handshake> {
        self.peer(node).map(|peer| peer.handshake.clone())
    }

    /// The longest round trip to a node that is answering.
    pub(crate) fn round_trip(&self) -> Duration {
        self.links()
            .values()
            .filter_map(|link| link.status(|status| status.round_trip))
            .max()
            .unwrap_or_default()
    }

    /// A peer that says that it is the group's primary.
    pub(crate) fn claimant_of(&self, group: GroupId) -> Option<NodeId> {
        let claims =
            |link: &Link| link.status(|status| status.claims.groups.contains(&group)) == Some(true);
        self.links().iter().find(|(_, link)| claims(link)).map(|(&node, _)| node)
    }

    /// How many partitions a member leads, if it has been live for so long.
    pub(crate) fn partitions_led_by(&self, member: Member, live_for: Duration) -> Option<usize> {
        self.if_live(member, |PeerStatus { since, claims, .. }| {
            let led = claims.groups.len() - usize::from(claims.groups.contains(&GroupId::METADATA));
            (since.elapsed() >= live_for).then_some(led)
        })?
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

    /// Whether it is a live member with no room for further replicas.
    pub(crate) fn lacks_room(&self, member: Member) -> bool {
        self.if_live(member, |status| status.has_room) == Some(false)
    }

    /// Whether it is a live peer, or is this node.
    pub(crate) fn reaches(&self, member: Member) -> bool {
        member == self.me() || self.is_live(member)
    }

    pub(crate) fn count_in_reach(&self, members: &BTreeSet<Member>) -> usize {
        members.iter().filter(|&&member| self.reaches(member)).count()
    }

    pub(crate) fn reaches_majority(&self, voters: &BTreeSet<ReplicaId>) -> bool {
        has_majority(voters, |member| self.reaches(member))
    }

    /// Asks every node, and returns the responses of those that answer in time.
    pub(crate) async fn call_all(
        &self,
        call: impl Fn() -> Call,
        timeout: Duration,
    ) -> Vec<Response> {
        let calls =
            self.nodes().into_iter().map(|node| self.call(node, Channel::Bulk, call(), timeout));
        join_all(calls).await.into_iter().flatten().collect()
    }

    /// Nothing is sent to a node that is not answering, or that would not understand it.
    pub(crate) async fn call(
        &self,
        node: NodeId,
        channel: Channel,
        call: Call,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let connection = self.links().get(&node).and_then(|link| link.connection(channel, &call));
        connection.ok_or(Failure::NotSent)?.call(call, timeout).await
    }

    /// Asks who is at an address that need not be in the roster.
    pub(crate) async fn identify(&self, address: &str) -> Result<Peer, String> {
        Ok(self.local.open(address).await?.1)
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
