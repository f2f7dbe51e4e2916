//! Numbered calls and their responses over one stream, in any order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::message::{Call, Response};
use crate::budget::{Budget, Charge, Pool};
use crate::request::Reply;
use crate::sync::lock;
use crate::task;

/// Over the largest entry, and the entries that may travel before it.
const MAX_FRAME: usize = 64 << 20;
/// A caller pings far more often than this.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 64 << 10;

/// A message and its number. It is encoded only when its turn comes, so records that go to several
/// peers are in memory once.
type Outgoing<T> = (u64, T, Option<Charge>);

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
    outbox: mpsc::UnboundedSender<Outgoing<Call>>,
    waiting: Arc<Waiting>,
    numbers: AtomicU64,
    pub(super) closed: CancellationToken,
    _closes: DropGuard,
}

impl Connection {
    pub(super) fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (outbox, frames) = mpsc::unbounded_channel();
        let (waiting, closed): (Arc<Waiting>, _) =
            (Arc::new(Mutex::new(Some(HashMap::new()))), CancellationToken::new());
        let (for_task, closed_for_task) = (Arc::clone(&waiting), closed.clone());
        task::spawn(async move {
            let deliver = |number, response, _| {
                let waiter = lock(&for_task).as_mut().and_then(|all| all.remove(&number));
                if let Some(waiter) = waiter {
                    drop(waiter.send(response));
                }
                std::future::ready(())
            };
            drop(closed_for_task.run_until_cancelled(exchange(stream, frames, deliver)).await);
            *lock(&for_task) = None;
            closed_for_task.cancel();
        });
        let _closes = closed.clone().drop_guard();
        Self { outbox, waiting, numbers: AtomicU64::new(0), closed, _closes }
    }

    pub(super) async fn call(&self, call: Call, limit: Duration) -> Result<Response, Failure> {
        let (number, (waiter, response)) =
            (self.numbers.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).as_mut().ok_or(Failure::NotSent)?.insert(number, waiter);
        let _guard = WaiterGuard(&self.waiting, number);
        self.outbox.send((number, call, None)).map_err(|_| Failure::NotSent)?;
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

/// The answering end: each call runs as a task of its own, until the stream ends. No further call is
/// read while entries wait for room in the budget.
pub(crate) async fn serve<F>(
    stream: impl AsyncRead + AsyncWrite,
    budget: &Budget,
    mut answer: impl FnMut(Call) -> F,
) -> io::Result<()>
where
    F: Future<Output = Response> + Send + 'static,
{
    let (outbox, responses) = mpsc::unbounded_channel();
    let start = |number, call: Call, length: usize| {
        let has_entries = matches!(&call, Call::Raft { call, .. } if call.has_entries());
        let (response, outbox, answers) = (answer(call), outbox.clone(), budget.answers.clone());
        async move {
            let charge =
                if has_entries { Some(budget.replication.charge(length).await) } else { None };
            task::spawn(async move {
                drop(outbox.send(within(&answers, number, response.await)));
                drop(charge);
            });
        }
    };
    exchange(stream, responses, start).await
}

/// A disk can read faster than a link sends, so a page of records that finds no room is refused.
fn within(answers: &Pool, number: u64, response: Response) -> Outgoing<Response> {
    let Response::Answer(Ok(Reply::Page(page))) = &response else {
        return (number, response, None);
    };
    match answers.try_charge(page.weight()) {
        Ok(charge) => (number, response, Some(charge)),
        Err(busy) => (number, Response::Answer(Err(busy)), None),
    }
}

/// Sends messages, and delivers each one that arrives with its length, until either way fails. A frame
/// is its big-endian length, and then the number and the message.
async fn exchange<Out: Serialize, In: DeserializeOwned, F: Future<Output = ()>>(
    stream: impl AsyncRead + AsyncWrite,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing<Out>>,
    mut deliver: impl FnMut(u64, In, usize) -> F,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let receive = async {
        let mut reader = BufReader::with_capacity(BUFFER, reader);
        loop {
            let frame = timeout(MAX_SILENCE, read_frame(&mut reader)).await??;
            let (number, message) = postcard::from_bytes(&frame).map_err(io::Error::other)?;
            let delivered = deliver(number, message, frame.len());
            drop(frame);
            delivered.await;
        }
    };
    let send = async {
        let mut writer = BufWriter::with_capacity(BUFFER, writer);
        while let Some((number, message, _charge)) = outgoing.recv().await {
            let frame = postcard::to_allocvec(&(number, message)).map_err(io::Error::other)?;
            writer.write_u32(frame.len() as u32).await?;
            writer.write_all(&frame).await?;
            if outgoing.is_empty() {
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

async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = reader.read_u32().await? as usize;
    if length > MAX_FRAME {
        return Err(io::Error::other(format!("a frame has {length} bytes")));
    }
    let mut frame = vec![0; length];
    reader.read_exact(&mut frame).await?;
    Ok(frame)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refusal::Reason;
    use crate::request::Page;

    #[test]
    fn pages_that_wait_for_a_stream_are_bounded() {
        let page =
            Page { records: vec![(Default::default(), vec![0; 600].into())], next: 1, end: 1 };
        let answers = Pool::new(1000);
        let offer = || within(&answers, 0, Response::Answer(Ok(Reply::Page(page.clone()))));
        let (waiting, refused) = (offer(), offer());
        assert!(
            matches!(refused.1, Response::Answer(Err(refusal)) if refusal.reason == Reason::Busy)
        );
        drop(waiting);
        assert!(offer().2.is_some());
    }
}
