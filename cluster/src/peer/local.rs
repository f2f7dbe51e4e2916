//! This node's end of all its links.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::connection::Connection;
use super::dial::Dialer;
use super::message::{Call, Handshake, Response};
use crate::roster::Roster;

const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Local {
    handshake: Handshake,
    dialer: Dialer,
    /// A link has come up since somebody last asked.
    reconnected: AtomicBool,
    redial: Notify,
    /// The newest roster that any peer has told of.
    roster: watch::Sender<Roster>,
}

impl Local {
    pub(super) fn new(handshake: Handshake, dialer: Dialer) -> Self {
        let (reconnected, redial, roster) = Default::default();
        Self { handshake, dialer, reconnected, redial, roster }
    }

    pub(super) fn handshake(&self) -> &Handshake {
        &self.handshake
    }

    /// Opens a connection, and learns who is at its other end.
    pub(super) async fn open(&self, address: &str) -> Result<(Connection, Handshake), String> {
        let dialed = timeout(DIAL_TIMEOUT, self.dialer.dial(address).boxed()).await;
        let stream = dialed.map_err(|_| "it does not answer")?;
        let connection = Connection::new(stream.map_err(|error| format!("{error:#}"))?);
        match connection.call(&Call::Hello(self.handshake.clone()), DIAL_TIMEOUT).await {
            Ok(Response::Handshake(peer)) if peer.is_foreign_to(&self.handshake) => Err(format!(
                "it belongs to another cluster, so nothing is exchanged with it; check the address, \
                 or start {} on a blank store",
                peer.member
            )),
            Ok(Response::Handshake(peer)) => Ok((connection, peer)),
            _ => Err("it does not answer a greeting".into()),
        }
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

    pub(super) fn note_reconnect(&self) {
        self.reconnected.store(true, Ordering::Relaxed);
    }

    pub(super) fn take_reconnected(&self) -> bool {
        self.reconnected.swap(false, Ordering::Relaxed)
    }

    pub(super) fn redial(&self) {
        self.redial.notify_waiters();
    }

    /// Waits out a link's backoff, or until [`redial`](Self::redial) cuts it short.
    pub(super) async fn back_off(&self, pause: Duration) {
        let _ = timeout(pause, self.redial.notified()).await;
    }
}
