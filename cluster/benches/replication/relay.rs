//! A TCP relay that delays each byte, since not every kernel has netem.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

/// The callers' thread must not hold the traffic up.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a thread can be started")
});

const CHUNK: usize = 256 << 10;
const CHUNKS_IN_FLIGHT: usize = 1024;

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    accepting: JoinHandle<std::io::Result<()>>,
}

impl Relay {
    pub(crate) fn to(server: SocketAddr, round_trip: Duration) -> Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let accepting = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(listener)?;
            loop {
                tokio::spawn(carry(listener.accept().await?.0, server, round_trip / 2));
            }
        });
        Ok(Self { address, accepting })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn carry(caller: TcpStream, server: SocketAddr, delay: Duration) -> std::io::Result<()> {
    let server = TcpStream::connect(server).await?;
    caller.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_caller, to_caller), (from_server, to_server)) =
        (caller.into_split(), server.into_split());
    tokio::join!(pump(from_caller, to_server, delay), pump(from_server, to_caller, delay));
    Ok(())
}

async fn pump(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (queue, mut queued) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let take = async move {
        let mut buffer = bytes::BytesMut::with_capacity(CHUNK);
        while let Ok(1..) = from.read_buf(&mut buffer).await
            && queue.send((buffer.split(), Instant::now() + delay)).await.is_ok()
        {
            buffer.reserve(CHUNK / 4);
        }
    };
    let deliver = async move {
        while let Some((chunk, due)) = queued.recv().await {
            sleep_until(due).await;
            if to.write_all(&chunk).await.is_err() {
                return;
            }
        }
    };
    tokio::join!(take, deliver);
}
