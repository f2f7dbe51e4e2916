//! Accepts connections, and ends those that are too many or too slow.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::guard::Guard;
use super::places::{Places, Ticket};
use crate::settings::Settings;
use crate::stream::Stream;
use crate::sync::lock;
use crate::task;

/// A connection may idle for so many times the caller timeout.
const IDLE: u32 = 6;
const STREAMS: u32 = 1024;
const STREAM_WINDOW: u32 = 4 << 20;
/// This bounds what a distant producer can send in one round trip.
const CONNECTION_WINDOW: u32 = 8 << 20;
const MAX_HEAD: usize = 64 << 10;

pub(super) async fn accept(
    listener: TcpListener,
    settings: Arc<Settings>,
    guard: Arc<Guard>,
    draining: CancellationToken,
) {
    let (places, connections) =
        (Arc::new(Places::new(settings.max_connections as usize)), TaskTracker::new());
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "a connection cannot be accepted");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let caller = Caller {
            settings: Arc::clone(&settings),
            guard: Arc::clone(&guard),
            ticket: places.arrive(),
            activity: Mutex::default(),
        };
        task::spawn(connections.track_future(Arc::new(caller).run(stream, draining.clone())));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

struct Caller {
    settings: Arc<Settings>,
    guard: Arc<Guard>,
    ticket: Ticket,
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
        let mut activity = lock(&self.0.activity);
        *activity =
            Activity { in_flight: activity.in_flight - 1, last_answered: Some(Instant::now()) };
    }
}

impl Caller {
    fn timeout(&self) -> Duration {
        self.settings.caller_timeout
    }

    /// The connection has a task of its own, which is polled for each frame. This one watches over it.
    async fn run(self: Arc<Self>, stream: TcpStream, draining: CancellationToken) {
        let (close, closing) = oneshot::channel();
        let mut served = AbortOnDropHandle::new(tokio::spawn(
            Arc::clone(&self).handshake(stream, closing).boxed(),
        ));
        let watch = async {
            tokio::select! {
                () = self.ticket.refused.cancelled() => {}
                _ = draining.run_until_cancelled(self.timed_out()) => {}
            }
            drop(close);
            std::future::pending().await
        };
        tokio::select! {
            _ = &mut served => {}
            () = self.ticket.displaced.cancelled() => {}
            () = watch => {}
        }
    }

    async fn handshake(self: Arc<Self>, stream: TcpStream, closing: oneshot::Receiver<Infallible>) {
        // The kernel ends a connection whose caller has vanished, or takes nothing that is sent.
        let unacknowledged =
            (IDLE * self.settings.caller_timeout).as_millis().try_into().unwrap_or(0);
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, unacknowledged);
        let _ = stream.set_nodelay(true);
        let stream: Stream = match &self.settings.security.credentials().acceptor {
            None => Box::new(stream),
            Some(acceptor) => match timeout(self.timeout(), acceptor.accept(stream)).await {
                Ok(Ok(stream)) => Box::new(stream),
                _ => return,
            },
        };
        self.serve(stream, closing).await;
    }

    async fn serve(self: Arc<Self>, stream: Stream, closing: oneshot::Receiver<Infallible>) {
        let caller = Arc::clone(&self);
        let service = service_fn(move |request| {
            lock(&caller.activity).in_flight += 1;
            let in_flight = InFlight(Arc::clone(&caller));
            async move {
                let Caller { guard, ticket, .. } = &*in_flight.0;
                let response = guard.handle(request, ticket).await;
                drop(in_flight);
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(4 * MAX_HEAD).half_close(true);
        let mut http2 = builder.http2();
        http2
            .max_concurrent_streams(STREAMS)
            // A caller may cancel all its requests at once, before any of them has been taken up.
            .max_pending_accept_reset_streams(STREAMS as usize)
            .max_header_list_size(MAX_HEAD as u32)
            .max_frame_size(256 << 10);
        http2
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let mut connection =
            pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = closing => connection.as_mut().graceful_shutdown(),
        }
        // One that is stuck in the head of a request does not end by itself.
        let has_begun = self.activity().last_answered.is_some() || self.activity().in_flight > 0;
        drop(timeout(if has_begun { self.timeout() } else { Duration::ZERO }, connection).await);
    }

    fn activity(&self) -> Activity {
        *lock(&self.activity)
    }

    /// Resolves when the first request is overdue, or the connection has been idle for too long.
    async fn timed_out(&self) {
        sleep(self.timeout()).await;
        let idle = IDLE * self.timeout();
        loop {
            match self.activity() {
                Activity { in_flight: 1.., .. } => sleep(self.timeout()).await,
                Activity { last_answered: Some(last), .. } if last.elapsed() < idle => {
                    sleep_until(last + idle).await
                }
                _ => return,
            }
        }
    }
}
