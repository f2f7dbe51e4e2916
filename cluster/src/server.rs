//! The process: it listens, keeps a node running on the store, and stops in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use barelog::Store;
use futures_util::FutureExt;
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::arguments::Arguments;
use crate::http::{self, Current};
use crate::node::{End, Node, Rebuild};
use crate::refusal::Refusal;
use crate::security::Security;
use crate::service;
use crate::settings::Settings;
use crate::values::Values;
use crate::version::Version;

/// How long requests that are under way get to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(6);
const REOPEN_BACKOFF: std::ops::Range<Duration> =
    Duration::from_millis(250)..Duration::from_secs(4);

/// A store that can still serve is put back to work after so many attempts to rebuild it.
const REBUILD_ATTEMPTS: u32 = 6;

/// In attempts to rebuild. The first salvage follows the second.
const SALVAGE_EVERY: u32 = 16;

struct Server {
    settings: Arc<Settings>,
    current: watch::Sender<Current>,
    draining: CancellationToken,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (stop, hangups) = (shutdown_signal()?, signal(SignalKind::hangup())?);
    let cannot_listen =
        || format!("cannot listen on {:?}; check --listen HOST:PORT", arguments.listen);
    let addresses: Vec<_> =
        lookup_host(&arguments.listen).await.with_context(cannot_listen)?.collect();
    let security = Security::new(&arguments, &addresses)?;
    let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
    let (device, listening) = (arguments.device.clone(), listener.local_addr()?);
    let server = Server {
        settings: Arc::new(Settings::new(arguments, security, listening)?),
        current: watch::Sender::new(Err(Refusal::unavailable("this one is starting"))),
        draining: CancellationToken::new(),
    };

    // What is wrong at the first start is the operator's to mend, unless the peers can. Callers wait
    // in the backlog.
    let (mut running, rebuild) = match server.start(Store::open_or_create).await {
        Ok(running) => (Some(running), None),
        Err(error) => match Rebuild::after(&error, &server.settings).await {
            Some(rebuild) => (None, Some(rebuild)),
            None => return Err(error.context(format!("{device:?}"))),
        },
    };
    if let Some((store, node)) =
        running.take_if(|_| server.settings.roster.len() == 1 && server.settings.bootstrap)
    {
        running = Some(server.bootstrap_alone(store, node).await?);
    }
    let served =
        http::serve(listener, &server.settings, server.current.subscribe(), &server.draining)?;
    let served = tokio::spawn(served.boxed());
    tracing::info!("listening on {listening}");

    tokio::spawn(service::reload_on(hangups, Arc::clone(&server.settings.security)));
    tokio::spawn(service::announce_readiness(server.current.subscribe()));

    server.keep_running(&mut running, rebuild, stop).await;
    tracing::info!("stopping");
    service::announce_stop();
    server.draining.cancel();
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

type Running = (Store, Arc<Node>);
type Open = fn(barelog::Locator, barelog::Options) -> barelog::Result<Store>;

async fn close(store: Store) -> anyhow::Result<()> {
    Ok(spawn_blocking(|| store.close()).await??)
}

impl Server {
    async fn start(&self, open: Open) -> anyhow::Result<Running> {
        let (device, options) = (self.settings.device.clone(), self.settings.options.clone());
        let mut store = spawn_blocking(move || open(device, options)).await??;
        // Release 0.1 refuses such a store in any case, so the engine may use all its features.
        let info = store.info()?;
        if info.can_upgrade && Values::open(&store, &info).await?.format() > Version::FIRST {
            close(store).await?;
            store = Store::open_async(
                self.settings.device.clone(),
                self.settings.options.clone().upgrade(true),
            )
            .await?;
        }
        self.start_on(store).await
    }

    async fn start_on(&self, store: Store) -> anyhow::Result<Running> {
        match Node::start(&self.settings, &store, &self.draining).boxed().await {
            Ok(node) => {
                let node = Arc::new(node);
                drop(self.current.send_replace(Ok(Arc::clone(&node))));
                Ok((store, node))
            }
            Err(error) => {
                drop(close(store).await);
                Err(error)
            }
        }
    }

    /// A cluster of one is bootstrapped before its first caller is heard.
    async fn bootstrap_alone(&self, store: Store, node: Arc<Node>) -> anyhow::Result<Running> {
        if node.health().check_available().is_ok() {
            return Ok((store, node));
        }
        let end = node.ended().await;
        self.restart((store, node), end).await
    }

    async fn restart(&self, (store, node): Running, end: End) -> anyhow::Result<Running> {
        let cause = match &end {
            End::Joined => "this one is joining its cluster".into(),
            End::Failed(cause) => {
                format!("this one's store has failed, and is being reopened: {cause}")
            }
            End::Rebuild(rebuild) => rebuild.to_string(),
        };
        drop(self.current.send_replace(Err(Refusal::unavailable(cause))));
        node.stop().await;
        match end {
            End::Joined => self.start_on(store).await,
            End::Failed(cause) => {
                drop(close(store).await);
                Err(anyhow::Error::msg(cause))
            }
            End::Rebuild(rebuild) => {
                drop(close(store).await);
                Err(rebuild.into())
            }
        }
    }

    /// If the peers cannot do without the store, they may be waiting for it in the same plight.
    async fn rebuild(&self, rebuild: &Rebuild, attempts: u32) -> anyhow::Result<Store> {
        drop(self.current.send_replace(Err(Refusal::unavailable(rebuild))));
        match rebuild.attempt(&self.settings).boxed().await {
            Err(_) if rebuild.can_salvage && attempts % SALVAGE_EVERY == 1 => {
                rebuild.salvage(&self.settings).boxed().await
            }
            attempted => attempted,
        }
    }

    /// A node whose store fails hangs up on its peers, which elect other primaries. Only an open can
    /// tell what such a store holds, so it is reopened until that works.
    async fn keep_running(
        &self,
        running: &mut Option<Running>,
        mut rebuild: Option<Rebuild>,
        stop: impl Future<Output = ()>,
    ) {
        let mut attempts = 0;
        let (mut stop, mut pause, mut since) =
            (std::pin::pin!(stop), REOPEN_BACKOFF.start, Instant::now());
        loop {
            let next = async {
                match running.as_ref() {
                    Some((_, node)) => Some(node.ended().await),
                    None => {
                        sleep(pause).await;
                        None
                    }
                }
            };
            let end = tokio::select! {
                () = &mut stop => return,
                end = next => end,
            };
            let started = match (running.take().zip(end), &rebuild) {
                (Some((ended, end)), _) => self.restart(ended, end).await,
                (None, Some(needed)) => match self.rebuild(needed, attempts).await {
                    Ok(store) => {
                        rebuild = None;
                        self.start_on(store).await
                    }
                    Err(error) => Err(error),
                },
                (None, None) => self.start(Store::open).await,
            };
            match started {
                Ok(started) => (*running, rebuild, attempts) = (Some(started), None, 0),
                Err(error) => {
                    attempts = if rebuild.is_some() { attempts + 1 } else { 0 };
                    let goes_on =
                        |rebuild: &Rebuild| !rebuild.can_wait || attempts < REBUILD_ATTEMPTS;
                    rebuild = match rebuild {
                        Some(rebuild) => Some(rebuild).filter(goes_on),
                        None => Rebuild::after(&error, &self.settings).await,
                    };
                    let is_persistent = since.elapsed() < 2 * REOPEN_BACKOFF.end;
                    pause = if is_persistent {
                        REOPEN_BACKOFF.end.min(2 * pause)
                    } else {
                        REOPEN_BACKOFF.start
                    };
                    since = Instant::now();
                    tracing::error!(
                        "{error:#}. What a quorum has acknowledged is safe; the store is reopened in {pause:?}"
                    );
                }
            }
        }
    }
}
