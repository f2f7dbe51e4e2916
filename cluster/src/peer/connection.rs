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
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::message::{Call, Response};
use crate::refusal::Reason;
use crate::request::Reply;
use crate::task;

/// Over the largest entry, and the entries that may travel before it.
const MAX_FRAME: usize = 64 << 20;
/// A caller pings far more often than this.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 64 << 10;
/// The bytes of the answers to forwarded reads that may wait for one stream.
const WAITING_PAGES: usize = MAX_FRAME;

/// An encoded message, and the share of a memory bound that it holds until it is written.
type Frame = (Vec<u8>, Option<OwnedSemaphorePermit>);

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
    outbox: mpsc::UnboundedSender<Frame>,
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
        task::spawn(async move {
            let deliver = |number, response| {
                let waiter = lock(&for_task).as_mut().and_then(|all| all.remove(&number));
                if let Some(waiter) = waiter {
                    drop(waiter.send(response));
                }
            };
            drop(closed_for_task.run_until_cancelled(exchange(stream, frames, deliver)).await);
            *lock(&for_task) = None;
            closed_for_task.cancel();
        });
        let _closes = closed.clone().drop_guard();
        Self { outbox, waiting, numbers: AtomicU64::new(0), closed, _closes }
    }

    pub(super) async fn call(&self, call: &Call, limit: Duration) -> Result<Response, Failure> {
        let (number, (waiter, response)) =
            (self.numbers.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).as_mut().ok_or(Failure::NotSent)?.insert(number, waiter);
        let _guard = WaiterGuard(&self.waiting, number);
        let frame = frame(number, call).map_err(|_| Failure::NotSent)?;
        self.outbox.send((frame, None)).map_err(|_| Failure::NotSent)?;
        timeout(limit, response).await.ok().and_then(Result::ok).ok_or(Failure::NoResponse)
    }
}

/// Removes a call's waiter when the call ends or is cancelled.
struct WaiterGuard<'a>(&'a Waiting, u64);

impl Drop for WaiterGuard<'_> {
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
    let ((outbox, frames), pages) =
        (mpsc::unbounded_channel(), Arc::new(Semaphore::new(WAITING_PAGES)));
    let start = |number, call| {
        let (response, outbox, pages) = (answer(call), outbox.clone(), Arc::clone(&pages));
        task::spawn(async move {
            if let Ok(frame) = frame_within(pages, number, &response.await) {
                drop(outbox.send(frame));
            }
        });
    };
    exchange(stream, frames, start).await
}

/// A disk can read faster than a link sends, so a page of records that finds no room is refused.
fn frame_within(
    pages: Arc<Semaphore>,
    number: u64,
    response: &Response,
) -> postcard::Result<Frame> {
    let bytes = frame(number, response)?;
    if !matches!(response, Response::Answer(Ok(Reply::Page(_)))) {
        return Ok((bytes, None));
    }
    match pages.try_acquire_many_owned(bytes.len() as u32) {
        Ok(charge) => Ok((bytes, Some(charge))),
        Err(_) => {
            let busy = Reason::Busy.because("too many reads are being forwarded; try again later");
            Ok((frame(number, &Response::Answer(Err(busy)))?, None))
        }
    }
}

/// Its length, its number and the message.
fn frame(number: u64, message: &impl Serialize) -> postcard::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(&(number, message), vec![0; size_of::<u32>()])?;
    let length = (frame.len() - size_of::<u32>()) as u32;
    frame[..size_of::<u32>()].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// Sends `frames`, and delivers each message that arrives, until either way fails.
async fn exchange<T: DeserializeOwned>(
    stream: impl AsyncRead + AsyncWrite,
    mut frames: mpsc::UnboundedReceiver<Frame>,
    mut deliver: impl FnMut(u64, T),
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec();
    let mut reader = FramedRead::with_capacity(reader, codec, BUFFER);
    let receive = async {
        while let Some(frame) = timeout(MAX_SILENCE, reader.next()).await? {
            let (number, message) = postcard::from_bytes(&frame?).map_err(io::Error::other)?;
            deliver(number, message);
        }
        Ok(())
    };
    let send = async {
        let mut writer = BufWriter::with_capacity(BUFFER, writer);
        while let Some((frame, _charge)) = frames.recv().await {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Page;

    #[test]
    fn pages_that_wait_for_a_stream_are_bounded() {
        let records = vec![(Default::default(), vec![0; 600].into())];
        let page = Response::Answer(Ok(Reply::Page(Page { records, next: 1, end: 1 })));
        let pages = Arc::new(Semaphore::new(1000));
        let offer = || frame_within(Arc::clone(&pages), 0, &page).unwrap();
        let (waiting, refused) = (offer(), offer());
        let (_, response): (u64, _) = postcard::from_bytes(&refused.0[size_of::<u32>()..]).unwrap();
        assert!(
            matches!(response, Response::Answer(Err(refusal)) if refusal.reason == Reason::Busy)
        );
        drop(waiting);
        assert!(offer().1.is_some());
    }
}
