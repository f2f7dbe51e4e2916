//! One HTTP/2 connection, which all callers share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{error, io, iter};

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;

use crate::cork::Cork;
use crate::roster::Address;

/// As many as a server allows. More would wait inside hyper, where they count as sent.
const STREAMS: usize = 1024;
const STREAM_WINDOW: u32 = 16 << 20;
const CONNECTION_WINDOW: u32 = 64 << 20;
const FRAME: u32 = 256 << 10;
/// A node has a second more to answer for each so many bytes that are on their way to it.
const BYTES_A_SECOND: f64 = (4 << 20) as f64;
/// Far above the largest record, and the status of a million partitions.
const MAX_ANSWER: usize = 512 << 20;

/// How to reach one node.
pub(crate) struct Endpoint {
    pub(crate) address: Address,
    pub(crate) tls: Option<TlsConnector>,
    pub(crate) connect_timeout: Duration,
    pub(crate) attempt_timeout: Duration,
}

/// Why an attempt got no answer.
#[derive(Clone)]
pub(crate) enum Failure {
    /// The request never left, or the node has said that it will not take it up.
    Unsent(String),
    /// The same, for a reason that waiting does not mend.
    Tls(String),
    /// The node may have the request.
    Lost(String),
    /// The node may have the request, and may still be working on it.
    TimedOut,
}

pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    streams: Semaphore,
    /// The bytes of all requests that await their answers.
    load: AtomicU64,
}

impl Endpoint {
    pub(crate) fn uri(&self, path: &str) -> Uri {
        Uri::builder()
            .scheme(if self.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP })
            .authority(self.address.authority.clone())
            .path_and_query(path)
            .build()
            .expect("paths are percent-encoded")
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Failure> {
        let late = |_| Failure::Unsent(format!("no connection in {:?}", self.connect_timeout));
        let sender = timeout(self.connect_timeout, self.dial()).await.map_err(late)??;
        Ok(Connection { sender, streams: Semaphore::new(STREAMS), load: AtomicU64::new(0) })
    }

    async fn dial(&self) -> Result<SendRequest<Full<Bytes>>, Failure> {
        let unsent = |error: io::Error| Failure::Unsent(error.to_string());
        let Address { host, port, .. } = &self.address;
        let socket = TcpStream::connect((host.as_str(), *port)).await.map_err(unsent)?;
        socket.set_nodelay(true).map_err(unsent)?;
        let Some(tls) = &self.tls else {
            return self.handshake(socket).await.map_err(|error| {
                let cause = root_cause(&error);
                Failure::Unsent(format!("no answer in HTTP/2 ({cause}); does it need https://?"))
            });
        };
        let name = ServerName::try_from(host.clone());
        let name = name.map_err(|error| Failure::Tls(error.to_string()))?;
        let stream = tls.connect(name, socket).await.map_err(|error| {
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    Failure::Tls(format!("{error}; check the CA and the host's name"))
                }
                Some(_) => Failure::Tls(format!("{error}; does it need http://?")),
                None => Failure::Unsent(format!("no answer in TLS ({error})")),
            }
        })?;
        self.handshake(stream).await.map_err(|error| Failure::Unsent(root_cause(&error)))
    }

    /// The kernel accepts connections for a process that is paused. No write is risked on one
    /// until the node itself has answered something.
    async fn handshake(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> hyper::Result<SendRequest<Full<Bytes>>> {
        let (mut sender, driver) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME)
            .keep_alive_interval(Duration::from_secs(1))
            .keep_alive_timeout(self.attempt_timeout.max(self.connect_timeout) * 2)
            .handshake(TokioIo::new(Cork::new(stream)))
            .await?;
        tokio::spawn(driver);
        let mut probe = Request::new(Full::default());
        *probe.uri_mut() = self.uri("/health");
        sender.send_request(probe).await?.into_body().frame().await;
        Ok(sender)
    }
}

impl Connection {
    pub(crate) fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// Sends the request once. The node may be silent for `max_silence`, and longer under a load.
    pub(crate) async fn exchange(
        &self,
        request: Request<Bytes>,
        max_silence: Duration,
        deadline: Instant,
    ) -> Result<Response<Bytes>, Failure> {
        let stream = timeout_at(deadline, self.streams.acquire()).await;
        let _stream = stream.map_err(|_| Failure::Unsent("too many calls in flight".into()))?;
        let bytes = request.body().len() as u64;
        let load = self.load.fetch_add(bytes, Relaxed) + bytes;
        let _load = LoadGuard { load: &self.load, bytes };
        let allowance = Duration::from_secs_f64(load as f64 / BYTES_A_SECOND);

        let sent = self.sender.clone().try_send_request(request.map(Full::new));
        let answer = timeout_at(deadline.min(Instant::now() + max_silence + allowance), sent).await;
        let answer = answer.map_err(|_| Failure::TimedOut)?.map_err(|error| {
            // hyper hands back a request that it has not begun to write.
            let is_unsent = error.message().is_some() || was_turned_away(error.error());
            let failure = if is_unsent { Failure::Unsent } else { Failure::Lost };
            failure(root_cause(error.error()))
        })?;
        let (head, body) = answer.into_parts();
        Ok(Response::from_parts(head, receive(body, max_silence, deadline).await?))
    }
}

/// A request's part of a connection's load.
struct LoadGuard<'a> {
    load: &'a AtomicU64,
    bytes: u64,
}

impl Drop for LoadGuard<'_> {
    fn drop(&mut self) {
        self.load.fetch_sub(self.bytes, Relaxed);
    }
}

/// A body may take long, so long as it keeps coming.
async fn receive(
    mut body: Incoming,
    max_silence: Duration,
    deadline: Instant,
) -> Result<Bytes, Failure> {
    let (mut parts, mut length) = (Vec::<Bytes>::new(), 0);
    loop {
        let frame = timeout_at(deadline.min(Instant::now() + max_silence), body.frame()).await;
        let Some(frame) = frame.map_err(|_| Failure::TimedOut)? else {
            return Ok(parts.concat().into());
        };
        if let Ok(part) = frame.map_err(|error| Failure::Lost(root_cause(&error)))?.into_data() {
            length += part.len();
            parts.push(part);
        }
        if length > MAX_ANSWER {
            return Err(Failure::Lost(format!("the answer is over {} MiB", MAX_ANSWER >> 20)));
        }
    }
}

/// HTTP/2 promises that a stream was not processed if it was refused, or lies after a `GOAWAY`'s last.
/// Only those streams get the error of an orderly `GOAWAY`.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.filter(|cause| cause.is_remote()).is_some_and(|cause| {
        cause.reason()
            == Some(if cause.is_go_away() {
                h2::Reason::NO_ERROR
            } else {
                h2::Reason::REFUSED_STREAM
            })
    })
}

/// hyper's own messages say little more than "connection error".
fn root_cause(error: &(dyn error::Error + 'static)) -> String {
    iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
