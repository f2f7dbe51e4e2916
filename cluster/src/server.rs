//! The process: it listens, has a node kept running, and stops in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::arguments::Arguments;
use crate::security::Security;
use crate::settings::Settings;
use crate::supervisor::{Supervisor, close};
use crate::{http, service};

/// How long requests that are under way get to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(6);

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (stop, hangups) = (shutdown_signal()?, signal(SignalKind::hangup())?);
    let cannot_listen =
        || format!("cannot listen on {:?}; check --listen HOST:PORT", arguments.listen);
    let addresses: Vec<_> =
        lookup_host(&arguments.listen).await.with_context(cannot_listen)?.collect();
    let security = Security::new(&arguments, &addresses)?;
    let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
    let (device, listening) = (arguments.device.clone(), listener.local_addr()?);
    let settings = Arc::new(Settings::new(arguments, security, listening)?);
    let draining = CancellationToken::new();
    let supervisor = Supervisor::new(&settings, &draining);

    // Meanwhile callers wait in the backlog.
    let (mut running, rebuild) = supervisor.first_start(&device).await?;
    let served = http::serve(listener, &settings, supervisor.current(), &draining)?;
    let served = tokio::spawn(served.boxed());
    tracing::info!("listening on {listening}");

    tokio::spawn(service::reload_on(hangups, Arc::clone(&settings.security)));
    tokio::spawn(service::announce_readiness(supervisor.current()));

    supervisor.keep_running(&mut running, rebuild, stop).await;
    tracing::info!("stopping");
    service::announce_stop();
    draining.cancel();
    drop(timeout(DRAIN_TIMEOUT, served).await);
    let Some((store, node)) = running else { return Ok(()) };
    node.transfer_leadership().await;
    node.stop().await;
    close(store)
        .await
        .context("what was acknowledged is safe, but the store was not closed cleanly")
}

/// Resolves at SIGTERM or SIGINT.
pub(crate) fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
