//! Keeps a node running on the store, which it reopens or has rebuilt when that fails.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use barelog::Store;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::http::Current;
use crate::node::{End, Node, Rebuild};
use crate::refusal::Refusal;
use crate::settings::Settings;
use crate::values::Values;
use crate::version::Version;

const REOPEN_BACKOFF: std::ops::Range<Duration> =
    Duration::from_millis(250)..Duration::from_secs(4);

pub(crate) struct Supervisor {
    settings: Arc<Settings>,
    current: watch::Sender<Current>,
    draining: CancellationToken,
}

pub(crate) type Running = (Store, Arc<Node>);
type Open = fn(barelog::Locator, barelog::Options) -> barelog::Result<Store>;

pub(crate) async fn close(store: Store) -> anyhow::Result<()> {
    Ok(spawn_blocking(|| store.close()).await??)
}

impl Supervisor {
    pub(crate) fn new(settings: &Arc<Settings>, draining: &CancellationToken) -> Self {
        let current = watch::Sender::new(Err(Refusal::unavailable("this one is starting")));
        Self { settings: Arc::clone(settings), current, draining: draining.clone() }
    }

    /// The node that runs, or why none does.
    pub(crate) fn current(&self) -> watch::Receiver<Current> {
        self.current.subscribe()
    }

    /// What is wrong at the first start is the operator's to mend, unless the peers can.
    pub(crate) async fn first_start(
        &self,
        device: &Path,
    ) -> anyhow::Result<(Option<Running>, Option<Rebuild>)> {
        match self.start(Store::open_or_create).await {
            Ok((store, node)) if self.settings.roster.len() == 1 && self.settings.bootstrap => {
                Ok((Some(self.bootstrap_alone(store, node).await?), None))
            }
            Ok(running) => Ok((Some(running), None)),
            Err(error) => match Rebuild::after(&error, &self.settings).await {
                Some(rebuild) => Ok((None, Some(rebuild))),
                None => Err(error.context(format!("{device:?}"))),
            },
        }
    }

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

    async fn rebuild(&self, rebuild: &mut Rebuild) -> anyhow::Result<Store> {
        drop(self.current.send_replace(Err(Refusal::unavailable(&rebuild))));
        rebuild.attempt(&self.settings).boxed().await
    }

    /// A node whose store fails hangs up on its peers, which elect other primaries. Only an open can
    /// tell what such a store holds, so it is reopened until that works.
    pub(crate) async fn keep_running(
        &self,
        running: &mut Option<Running>,
        mut rebuild: Option<Rebuild>,
        stop: impl Future<Output = ()>,
    ) {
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
            let started = match (running.take().zip(end), &mut rebuild) {
                (Some((ended, end)), _) => self.restart(ended, end).await,
                (None, Some(needed)) => match self.rebuild(needed).await {
                    Ok(store) => {
                        rebuild = None;
                        self.start_on(store).await
                    }
                    Err(error) => Err(error),
                },
                (None, None) => self.start(Store::open).await,
            };
            match started {
                Ok(started) => (*running, rebuild) = (Some(started), None),
                Err(error) => {
                    rebuild = match rebuild {
                        Some(rebuild) => Some(rebuild).filter(Rebuild::goes_on),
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
