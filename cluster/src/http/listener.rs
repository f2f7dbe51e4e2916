//! Accepts connections, and ends those that are too many or too slow.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::guard::Guard;
use crate::settings::Settings;
use crate::stream::Stream;
use crate::task;

/// So many connections beyond the limit get a second to be told so, or to turn out to be peers.
const SURPLUS: usize = 128;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection may idle for so many times the caller timeout.
const IDLE: u32 = 6;
const STREAMS: u32 = 1024;
const WINDOW: u32 = 4 << 20;
const MAX_HEAD: usize = 64 << 10;

pub(super) async fn accept(
    listener: TcpListener,
    settings: Arc<Settings>,
    guard: Arc<Guard>,
    draining: CancellationToken,
) {
    let regular = Arc::new(Semaphore::new(settings.max_connections as usize));
    let (surplus, connections) = (Arc::new(Semaphore::new(SURPLUS)), TaskTracker::new());
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "a connection cannot be accepted");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let permit = Arc::clone(&regular).try_acquire_owned();
        let is_surplus = permit.is_err();
        let Ok(permit) = permit.or_else(|_| Arc::clone(&surplus).try_acquire_owned()) else {
            continue;
        };
        let caller = Caller {
            settings: Arc::clone(&settings),
            guard: Arc::clone(&guard),
            is_surplus,
            activity: Mutex::default(),
        };
        let draining = draining.clone();
        task::spawn(connections.track_future(async move {
            Arc::new(caller).handshake(stream, draining).await;
            drop(permit);
        }));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

struct Caller {
    settings: Arc<Settings>,
    guard: Arc<Guard>,
    is_surplus: bool,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    in_flight: usize,
    last_answered: Option<Instant>,
}

/// A request in flight.
struct InFlight(Arc<Caller>);

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock().unwrap_or_else(PoisonError::into_inner);
        *activity =
            Activity { in_flight: activity.in_flight - 1, last_answered: Some(Instant::now()) };
    }
}

impl Caller {
    fn timeout(&self) -> Duration {
        if self.is_surplus { SURPLUS_TIMEOUT } else { self.settings.caller_timeout }
    }

    async fn handshake(self: Arc<Self>, stream: TcpStream, draining: CancellationToken) {
        // The kernel ends a connection whose caller has vanished, or takes nothing that is sent.
        let unacknowledged =
            (IDLE * self.settings.caller_timeout).as_millis().try_into().unwrap_or(0);
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, unacknowledged);
        let _ = stream.set_nodelay(true);
        let stream: Stream = match &self.settings.security.acceptor {
            None => Box::new(stream),
            Some(acceptor) => match timeout(self.timeout(), acceptor.accept(stream)).await {
                Ok(Ok(stream)) => Box::new(stream),
                _ => return,
            },
        };
        self.serve(stream, draining).await;
    }

    async fn serve(self: Arc<Self>, stream: Stream, draining: CancellationToken) {
        let caller = Arc::clone(&self);
        let service = service_fn(move |request| {
            caller.activity.lock().unwrap_or_else(PoisonError::into_inner).in_flight += 1;
            let in_flight = InFlight(Arc::clone(&caller));
            async move {
                let Caller { guard, is_surplus, .. } = &*in_flight.0;
                let response = guard.handle(request, *is_surplus).await;
                drop(in_flight);
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(4 * MAX_HEAD).half_close(true);
        let mut http2 = builder.http2();
        http2
            .max_concurrent_streams(STREAMS)
            .max_header_list_size(MAX_HEAD as u32)
            .max_frame_size(256 << 10);
        http2.initial_stream_window_size(WINDOW).initial_connection_window_size(WINDOW);
        let mut connection =
            pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = draining.run_until_cancelled(self.timed_out()) => connection.as_mut().graceful_shutdown(),
        }
        // One that is stuck in the head of a request does not end by itself.
        let has_begun = self.activity().last_answered.is_some() || self.activity().in_flight > 0;
        drop(timeout(if has_begun { self.timeout() } else { Duration::ZERO }, connection).await);
    }

    fn activity(&self) -> Activity {
        *self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Resolves when the first request is overdue, or the connection has been idle for too long.
    async fn timed_out(&self) {
        sleep(self.timeout()).await;
        let idle = IDLE * self.timeout();
        loop {
            match self.activity() {
                _ if self.is_surplus => return,
                Activity { in_flight: 1.., .. } => sleep(self.timeout()).await,
                Activity { last_answered: Some(last), .. } if last.elapsed() < idle => {
                    sleep_until(last + idle).await
                }
                _ => return,
            }
        }
    }
}
