//! A TCP relay in front of a server, which can lose or delay what passes.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::contains;

/// Traffic flows while a test blocks its own thread.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

const CHUNK: usize = 64 << 10;
/// How many chunks of one stream may be held before its sender feels it.
const HELD_CHUNKS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Cut,
    Held,
    RepliesHeld,
    HeldFrom(&'static str),
    RepliesHeldFrom(&'static str),
    MarkedHeld,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ToServer,
    ToCaller,
}

impl Mode {
    /// `marked` is the last marker that the connection has carried.
    fn holds(self, way: Way, marked: Option<&str>) -> bool {
        match self {
            Self::Open => false,
            Self::Cut | Self::Held => true,
            Self::RepliesHeld => way == Way::ToCaller,
            Self::HeldFrom(marker) => way == Way::ToServer && marked == Some(marker),
            Self::RepliesHeldFrom(marker) => way == Way::ToCaller && marked == Some(marker),
            Self::MarkedHeld => way == Way::ToServer && marked.is_some(),
        }
    }
}

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
}

struct Shared {
    mode: watch::Sender<Mode>,
    /// Ends the connections that exist now.
    hang_up: Mutex<CancellationToken>,
    /// A copy of what was held back since the mode last changed.
    held: Mutex<Vec<u8>>,
    accepted: AtomicUsize,
    delay: Mutex<Duration>,
}

impl Relay {
    pub(crate) fn to(server: SocketAddr) -> Self {
        let listener = std::net::TcpListener::bind((server.ip(), 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, mode) = (listener.local_addr().unwrap(), watch::Sender::new(Mode::Open));
        let (hang_up, held, accepted, delay) = Default::default();
        let shared = Arc::new(Shared { mode, hang_up, held, accepted, delay });
        Self {
            address,
            accepting: RUNTIME.spawn(Arc::clone(&shared).accept(listener, server)),
            shared,
        }
    }

    /// Each byte takes so long to pass, either way.
    pub(crate) fn delay(&self, delay: Duration) {
        *self.shared.delay.lock().unwrap() = delay;
    }

    /// Delivers what was held, even if its sender has hung up since, and all that follows.
    pub(crate) fn release(&self) {
        self.set(Mode::Open);
    }

    /// Ends all connections, and new ones at once. What was held is lost.
    pub(crate) fn cut(&self) {
        self.set(Mode::Cut);
        self.hang_up();
    }

    /// Ends the connections that it has, and loses what they hold. It treats new ones as before.
    pub(crate) fn hang_up(&self) {
        std::mem::take(&mut *self.shared.hang_up.lock().unwrap()).cancel();
        self.shared.held.lock().unwrap().clear();
    }

    /// Takes bytes and connections, and passes nothing on: a black hole, until it is released.
    pub(crate) fn hold(&self) {
        self.set(Mode::Held);
    }

    /// Requests pass, and replies do not. A cut then drops the replies.
    pub(crate) fn hold_replies(&self) {
        self.set(Mode::RepliesHeld);
    }

    /// Holds a connection's requests from the one with this text on. Other connections pass, so
    /// peers go on hearing each other's pings, and no timer runs against the test.
    pub(crate) fn hold_from(&self, marker: &'static str) {
        self.set(Mode::HeldFrom(marker));
    }

    /// Lets the request with this text pass, and holds that connection's replies from then on.
    pub(crate) fn hold_replies_from(&self, marker: &'static str) {
        self.set(Mode::RepliesHeldFrom(marker));
    }

    /// After `hold_from`: the connections that it has caught stay held, and it catches no more.
    pub(crate) fn spare_new_connections(&self) {
        self.set(Mode::MarkedHeld);
    }

    /// Whether this text is among what it holds.
    pub(crate) fn holds(&self, text: &str) -> bool {
        contains(&self.shared.held.lock().unwrap(), text)
    }

    /// How many connections it carries, or has not yet delivered to their end.
    pub(crate) fn open(&self) -> usize {
        // Beside theirs, it has one itself, and so has its listener.
        Arc::strong_count(&self.shared) - 2
    }

    /// How many connections have ever come in.
    pub(crate) fn accepted(&self) -> usize {
        self.shared.accepted.load(Ordering::Relaxed)
    }

    fn set(&self, mode: Mode) {
        self.shared.held.lock().unwrap().clear();
        self.shared.mode.send_replace(mode);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
        self.cut();
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: std::net::TcpListener, server: SocketAddr) {
        let listener = TcpListener::from_std(listener).unwrap();
        loop {
            let Ok((caller, _)) = listener.accept().await else { continue };
            self.accepted.fetch_add(1, Ordering::Relaxed);
            let hang_up = self.hang_up.lock().unwrap();
            if *self.mode.borrow() != Mode::Cut {
                let carried = Arc::clone(&self).carry(caller, server);
                let ended = hang_up.clone().cancelled_owned();
                // The end goes first, so that a release right after it delivers nothing.
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = ended => {}
                        () = carried => {}
                    }
                });
            }
        }
    }

    async fn carry(self: Arc<Self>, caller: TcpStream, server: SocketAddr) {
        self.passes(Way::ToServer, None).await;
        let Ok(server) = TcpStream::connect(server).await else { return };
        let [(from_caller, to_caller), (from_server, to_server)] = [caller, server].map(|stream| {
            let _ = stream.set_nodelay(true);
            stream.into_split()
        });
        let mark = Mutex::default();
        tokio::join!(
            self.pump(from_caller, to_server, Way::ToServer, &mark),
            self.pump(from_server, to_caller, Way::ToCaller, &mark)
        );
    }

    /// The end of a stream is delayed like its bytes.
    async fn pump(
        &self,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
        way: Way,
        mark: &Mutex<Option<&'static str>>,
    ) {
        let (queue, mut queued) = mpsc::channel(HELD_CHUNKS);
        let take = async move {
            let mut buffer = vec![0; CHUNK];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let (chunk, mode) = (buffer[..length].to_vec(), *self.mode.borrow());
                if let Mode::HeldFrom(marker) | Mode::RepliesHeldFrom(marker) = mode
                    && contains(&chunk, marker)
                {
                    *mark.lock().unwrap() = Some(marker);
                }
                let marked = *mark.lock().unwrap();
                if mode.holds(way, marked) {
                    self.held.lock().unwrap().extend(&chunk);
                }
                let delay = *self.delay.lock().unwrap();
                let due = (!delay.is_zero()).then(|| Instant::now() + delay);
                if queue.send((chunk, marked, due)).await.is_err() {
                    break;
                }
            }
        };
        let deliver = async move {
            while let Some((chunk, marked, due)) = queued.recv().await {
                if let Some(due) = due {
                    sleep_until(due).await;
                }
                self.passes(way, marked).await;
                if to.write_all(&chunk).await.is_err() {
                    return;
                }
            }
            self.passes(way, None).await;
        };
        tokio::join!(take, deliver);
    }

    async fn passes(&self, way: Way, marked: Option<&str>) {
        drop(self.mode.subscribe().wait_for(|mode| !mode.holds(way, marked)).await);
    }
}
