//! The connections of one proxy, below HTTP/2.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

const PREFACE: usize = 24;
const FRAME_HEAD: usize = 9;
const HEADERS: u8 = 1;
const GOAWAY: u8 = 7;

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    accepted: AtomicUsize,
    is_frozen: watch::Sender<bool>,
    goes_away: AtomicBool,
    /// Ends the connections that exist now.
    hang_up: Mutex<CancellationToken>,
}

impl Link {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self { address, shared: Arc::default() }
    }

    /// How many connections have ever come in.
    pub(crate) fn accepted(&self) -> usize {
        self.shared.accepted.load(Relaxed)
    }

    /// It accepts connections, and nothing passes on any, as with a process that is paused.
    pub(crate) fn set_frozen(&self, is_frozen: bool) {
        self.shared.is_frozen.send_replace(is_frozen);
    }

    pub(crate) fn hang_up(&self) {
        std::mem::take(&mut *self.shared.hang_up.lock().unwrap()).cancel();
    }

    /// The next request gets a `GOAWAY` that names the stream before it, and is not passed on.
    pub(crate) fn go_away_at_next_request(&self) {
        self.shared.goes_away.store(true, Relaxed);
    }

    /// Returns the work of carrying a connection, and its other end.
    pub(super) fn carry(
        &self,
        socket: TcpStream,
        tls: Option<TlsAcceptor>,
    ) -> (impl Future<Output = ()> + use<>, DuplexStream) {
        self.shared.accepted.fetch_add(1, Relaxed);
        let (shared, (inner, other_end)) = (Arc::clone(&self.shared), tokio::io::duplex(1 << 20));
        let hang_up = self.shared.hang_up.lock().unwrap().clone();
        let carried = async move {
            socket.set_nodelay(true)?;
            shared.thawed().await;
            match tls {
                Some(tls) => shared.pump(tls.accept(socket).await?, inner).await,
                None => shared.pump(socket, inner).await,
            }
        };
        (async move { drop(hang_up.run_until_cancelled(carried).await) }, other_end)
    }
}

impl Shared {
    async fn thawed(&self) {
        drop(self.is_frozen.subscribe().wait_for(|is_frozen| !is_frozen).await);
    }

    async fn pump(
        &self,
        caller: impl AsyncRead + AsyncWrite + Unpin,
        inner: DuplexStream,
    ) -> std::io::Result<()> {
        let ((mut from_caller, mut to_caller), (mut from_inner, mut to_inner)) =
            (tokio::io::split(caller), tokio::io::split(inner));
        let requests = async {
            let mut preface = [0; PREFACE];
            from_caller.read_exact(&mut preface).await?;
            to_inner.write_all(&preface).await?;
            loop {
                let frame = read_frame(&mut from_caller).await?;
                self.thawed().await;
                if frame[3] == HEADERS && self.goes_away.swap(false, Relaxed) {
                    return std::io::Result::Ok(u32::from_be_bytes(
                        frame[5..FRAME_HEAD].try_into().unwrap(),
                    ));
                }
                to_inner.write_all(&frame).await?;
            }
        };
        let answers = async {
            loop {
                let frame = read_frame(&mut from_inner).await?;
                self.thawed().await;
                to_caller.write_all(&frame).await?;
                to_caller.flush().await?;
            }
        };
        let stream = tokio::select! {
            stream = requests => stream?,
            ended = answers => return ended,
        };
        let head = [0, 0, 8, GOAWAY, 0, 0, 0, 0, 0];
        to_caller.write_all(&[&head[..], &(stream - 2).to_be_bytes(), &[0; 4]].concat()).await?;
        // To close on unread bytes would reset the connection.
        tokio::io::copy(&mut from_caller, &mut tokio::io::sink()).await.map(drop)
    }
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Vec<u8>> {
    let mut frame = vec![0; FRAME_HEAD];
    stream.read_exact(&mut frame).await?;
    frame.resize(FRAME_HEAD + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
    stream.read_exact(&mut frame[FRAME_HEAD..]).await?;
    Ok(frame)
}
