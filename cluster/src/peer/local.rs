//! This node's end of all its links.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::connection::Connection;
use super::dial::Dialer;
use super::generations::Generations;
use super::message::{Call, Greeting, Handshake, Profile, Response};
use crate::roster::Roster;
use crate::version::Version;

/// With TLS a connection takes three round trips.
const DIAL_TIMEOUT: Duration = Duration::from_millis(2500);
/// Pings are so far apart for each so many links, which bounds what they cost a node.
const PING_EVERY: Duration = Duration::from_millis(100);
const LINKS: usize = 16;

/// Who is at the other end of a connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) handshake: Handshake,
    /// The latest version that both speak.
    pub(crate) version: Version,
    pub(crate) profile: Profile,
}

pub(super) struct Local {
    handshake: Handshake,
    pub(super) profile: Profile,
    pub(super) generations: Generations,
    dialer: Dialer,
    redial: Notify,
    links: AtomicUsize,
    /// The newest roster that any peer has told of.
    roster: watch::Sender<Roster>,
}

impl Local {
    pub(super) fn new(
        handshake: Handshake,
        profile: Profile,
        generations: Generations,
        dialer: Dialer,
    ) -> Self {
        let (redial, links, roster) = Default::default();
        Self { handshake, profile, generations, dialer, redial, links, roster }
    }

    pub(super) fn handshake(&self) -> &Handshake {
        &self.handshake
    }

    pub(super) fn set_links(&self, count: usize) {
        self.links.store(count, Ordering::Relaxed);
    }

    pub(super) fn ping_interval(&self) -> Duration {
        PING_EVERY * self.links.load(Ordering::Relaxed).div_ceil(LINKS).max(1) as u32
    }

    /// Opens a connection, and learns who is at its other end.
    pub(super) async fn open(&self, address: &str) -> Result<(Connection, Peer), String> {
        let dialed = timeout(DIAL_TIMEOUT, self.dialer.dial(address).boxed()).await;
        let (stream, greets) =
            dialed.map_err(|_| "it does not answer")?.map_err(|error| format!("{error:#}"))?;
        let (connection, silent) = (Connection::new(stream), "it does not answer a greeting");
        let Ok(Response::Handshake(handshake)) =
            connection.call(Call::Hello(self.handshake.clone()), DIAL_TIMEOUT).await
        else {
            return Err(silent.into());
        };
        if handshake.is_foreign_to(&self.handshake) {
            return Err(format!(
                "it belongs to another cluster, so nothing is exchanged with it; check the address, \
                 or start {} on a blank store",
                handshake.member
            ));
        }
        if !greets {
            return Ok((
                connection,
                Peer { handshake, version: Version::FIRST, profile: Profile::default() },
            ));
        }
        match connection.call(Call::Greet(self.greeting_for(&handshake)), DIAL_TIMEOUT).await {
            Ok(Response::Greeting(greeting)) => {
                Ok((connection, self.accept(handshake, &greeting)?))
            }
            _ => Err(silent.into()),
        }
    }

    pub(super) fn greeting_for(&self, peer: &Handshake) -> Greeting {
        let (history, seen) = (self.generations.history(), self.generations.last_of(peer.member));
        Greeting { version: Version::CURRENT, profile: self.profile.clone(), history, seen }
    }

    /// Fails if the store of either node has gone back.
    pub(super) fn accept(&self, handshake: Handshake, greeting: &Greeting) -> Result<Peer, String> {
        if handshake.cluster.is_some() && handshake.cluster == self.handshake.cluster {
            self.generations.check(handshake.member, &greeting.history, greeting.seen)?;
        }
        let version = greeting.version.min(Version::CURRENT);
        Ok(Peer { handshake, version, profile: greeting.profile.clone() })
    }

    pub(super) fn learn_roster(&self, roster: &Roster) {
        self.roster.send_if_modified(|known| {
            (roster.version > known.version).then(|| known.clone_from(roster)).is_some()
        });
    }

    pub(super) fn rosters(&self) -> watch::Receiver<Roster> {
        let mut rosters = self.roster.subscribe();
        rosters.mark_changed();
        rosters
    }

    pub(super) fn redial(&self) {
        self.redial.notify_waiters();
    }

    /// Waits out a link's backoff, or until [`redial`](Self::redial) cuts it short.
    pub(super) async fn back_off(&self, pause: Duration) {
        let _ = timeout(pause, self.redial.notified()).await;
    }
}
