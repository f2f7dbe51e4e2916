//! Numbered calls and their responses over one stream, in any order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Call, Response};

/// Over the largest entry, and the entries that may travel before it.
const LARGEST_FRAME: usize = 64 << 20;
/// A caller pings far more often than this.
const SILENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The peer is certain never to see the call.
    NotSent,
    NoResponse,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotSent => "it is not connected",
            Self::NoResponse => "it did not respond",
        })
    }
}

/// `None` once the stream has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Response>>>>;

/// The calling end. Dropping it closes the stream.
pub(super) struct Connection {
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    waiting: Arc<Waiting>,
    numbers: AtomicU64,
    pub(super) closed: CancellationToken,
    _closes: DropGuard,
}

fn lock(waiting: &Waiting) -> MutexGuard<'_, Option<HashMap<u64, oneshot::Sender<Response>>>> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    pub(super) fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (outbox, frames) = mpsc::unbounded_channel();
        let (waiting, closed) =
            (Arc::new(Mutex::new(Some(HashMap::new()))), CancellationToken::new());
        let (for_task, closed_for_task) = (Arc::clone(&waiting), closed.clone());
        tokio::spawn(async move {
            let deliver = |number, response| {
                let waiter = lock(&for_task).as_mut().and_then(|all| all.remove(&number));
                drop(waiter.map(|waiter| waiter.send(response)));
            };
            drop(closed_for_task.run_until_cancelled(exchange(stream, frames, deliver)).await);
            *lock(&for_task) = None;
            closed_for_task.cancel();
        });
        let _closes = closed.clone().drop_guard();
        Self { outbox, waiting, numbers: AtomicU64::new(0), closed, _closes }
    }

    pub(super) async fn call(&self, call: &Call, patience: Duration) -> Result<Response, Failure> {
        let (number, (waiter, response)) =
            (self.numbers.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).as_mut().ok_or(Failure::NotSent)?.insert(number, waiter);
        let _forgets = Forgets(&self.waiting, number);
        let frame = frame(number, call).map_err(|_| Failure::NotSent)?;
        self.outbox.send(frame).map_err(|_| Failure::NotSent)?;
        timeout(patience, response).await.ok().and_then(Result::ok).ok_or(Failure::NoResponse)
    }
}

struct Forgets<'a>(&'a Waiting, u64);

impl Drop for Forgets<'_> {
    fn drop(&mut self) {
        lock(self.0).as_mut().map(|all| all.remove(&self.1));
    }
}

/// The answering end: each call runs as a task of its own, until the stream ends.
pub(crate) async fn serve<F>(
    stream: impl AsyncRead + AsyncWrite,
    mut answer: impl FnMut(Call) -> F,
) -> io::Result<()>
where
    F: Future<Output = Response> + Send + 'static,
{
    let (outbox, frames) = mpsc::unbounded_channel();
    let start = |number, call| {
        let (response, outbox) = (answer(call), outbox.clone());
        tokio::spawn(async move { frame(number, &response.await).map(|frame| outbox.send(frame)) });
    };
    exchange(stream, frames, start).await
}

/// Its length, its number and the message.
fn frame(number: u64, message: &impl Serialize) -> postcard::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(&(number, message), vec![0; size_of::<u32>()])?;
    let length = (frame.len() - size_of::<u32>()) as u32;
    frame[..size_of::<u32>()].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// Sends `frames`, and hands over each message that arrives, until either way fails.
async fn exchange<T: DeserializeOwned>(
    stream: impl AsyncRead + AsyncWrite,
    mut frames: mpsc::UnboundedReceiver<Vec<u8>>,
    mut deliver: impl FnMut(u64, T),
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let codec = LengthDelimitedCodec::builder().max_frame_length(LARGEST_FRAME).new_codec();
    let mut reader = FramedRead::with_capacity(reader, codec, BUFFER);
    let receive = async {
        while let Some(frame) = timeout(SILENCE, reader.next()).await? {
            let (number, message) = postcard::from_bytes(&frame?).map_err(io::Error::other)?;
            deliver(number, message);
        }
        Ok(())
    };
    let send = async {
        let mut writer = BufWriter::with_capacity(BUFFER, writer);
        while let Some(frame) = frames.recv().await {
            writer.write_all(&frame).await?;
            if frames.is_empty() {
                writer.flush().await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
