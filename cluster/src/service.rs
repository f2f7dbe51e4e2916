//! What a service manager hears of the server, and what it may ask of it.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use crate::http::Current;
use crate::security::Security;

const POLL_EVERY: Duration = Duration::from_millis(100);

/// Reads the tokens and the certificates again at each signal.
pub(crate) async fn reload_on(mut signals: Signal, security: Arc<Security>) {
    while signals.recv().await.is_some() {
        match security.reload() {
            Ok(()) => tracing::info!("the tokens and certificates are reloaded"),
            Err(error) => {
                tracing::error!("{error:#}; the earlier tokens and certificates stay in use")
            }
        }
    }
}

/// The server is ready when it first passes its health check, so a restart of one node after the other
/// never takes two away. Until then its status says why not.
pub(crate) async fn announce_readiness(current: watch::Receiver<Current>) {
    let mut told = String::new();
    loop {
        let node = current.borrow().clone();
        match node.map_err(|refusal| refusal.message).and_then(|node| node.health().check_ready()) {
            Ok(()) => return notify(&[NotifyState::Ready, NotifyState::Status("serving")]),
            Err(cause) if cause != told => {
                told = cause;
                notify(&[NotifyState::Status(&told.replace(char::is_control, " "))]);
            }
            Err(_) => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

pub(crate) fn announce_stop() {
    notify(&[NotifyState::Stopping]);
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "the service manager cannot be told");
    }
}
