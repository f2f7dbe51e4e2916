//! A plain HTTP caller, like curl: a connection for each request, no retries, and any header.

use std::fmt::{self, Display};
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{HOST, HeaderMap, HeaderName};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use super::{TIMEOUT, eventually};

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) address: SocketAddr,
    pub(crate) token: Option<String>,
}

impl Caller {
    pub(crate) fn request(&self, method: &str, path: impl Display) -> Request {
        let head = hyper::Request::builder().method(method).uri(path.to_string());
        let request = Request { address: self.address, http: head.body(Full::default()).unwrap() };
        let request = request.header(HOST.as_str(), self.address);
        match &self.token {
            Some(token) => request.header("authorization", format_args!("Bearer {token}")),
            None => request,
        }
    }

    pub(crate) fn get(&self, path: impl Display) -> Request {
        self.request("GET", path)
    }

    pub(crate) fn post(&self, path: impl Display, body: impl Into<Bytes>) -> Request {
        self.request("POST", path).body(body)
    }

    pub(crate) fn put(&self, path: impl Display, body: impl Into<Bytes>) -> Request {
        self.request("PUT", path).body(body)
    }

    pub(crate) fn delete(&self, path: impl Display) -> Request {
        self.request("DELETE", path)
    }

    pub(crate) fn append(&self, partition: &str, record: impl Into<Bytes>) -> Request {
        self.post(format_args!("/v1/partitions/{partition}/records"), record)
    }
}

/// Awaiting it sends it, and insists on an answer.
#[derive(Clone)]
pub(crate) struct Request {
    address: SocketAddr,
    http: hyper::Request<Full<Bytes>>,
}

impl Request {
    pub(crate) fn header(mut self, name: &str, value: impl Display) -> Self {
        let name: HeaderName = name.parse().unwrap();
        self.http.headers_mut().insert(name, value.to_string().try_into().unwrap());
        self
    }

    pub(crate) fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.http.body_mut() = Full::new(body.into());
        self
    }

    /// The node answers for itself.
    pub(crate) fn unforwarded(self) -> Self {
        self.header("barelog-forward", "no")
    }

    pub(crate) fn in_session(self, session: &str, number: u64) -> Self {
        self.header("barelog-session", session).header("barelog-request", number)
    }

    /// Sends it again for as long as it finds no primary, which is always safe.
    pub(crate) async fn served(self) -> Answer {
        let is_served = |answer: &Answer| !answer.is("not_primary") && !answer.is("unavailable");
        eventually("a primary answers", async || Some(self.clone().await).filter(is_served)).await
    }

    /// It fails if no answer comes.
    pub(crate) async fn send(self) -> anyhow::Result<Answer> {
        let exchange = async {
            let stream = TcpStream::connect(self.address).await?;
            stream.set_nodelay(true)?;
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(self.http).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
        };
        tokio::time::timeout(TIMEOUT, exchange).await?
    }
}

impl IntoFuture for Request {
    type Output = Answer;
    type IntoFuture = futures_util::future::BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        let asked = format!("{} {}", self.http.method(), self.http.uri());
        Box::pin(async move {
            self.send().await.unwrap_or_else(|error| panic!("{asked} got no answer: {error:#}"))
        })
    }
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Answer {
    pub(crate) fn is_ok(&self) -> bool {
        self.status == 200
    }

    /// `Null` if the body is not JSON.
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether it is an error with this code.
    pub(crate) fn is(&self, code: &str) -> bool {
        !self.is_ok() && self.json()["code"] == code
    }

    pub(crate) fn is_not_stored(&self) -> bool {
        !self.is_ok() && self.json()["outcome"] == "not_stored"
    }

    /// The body of what must be a success.
    #[track_caller]
    pub(crate) fn bytes(&self) -> &[u8] {
        assert!(self.is_ok(), "{self:?}");
        &self.body
    }

    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        serde_json::from_slice(self.bytes()).unwrap()
    }

    #[track_caller]
    pub(crate) fn offset(&self) -> u64 {
        self.ok()["offset"].as_u64().unwrap()
    }

    /// Checks that it is this error, with the status and the outcome that the manual gives it.
    #[track_caller]
    pub(crate) fn refused(&self, code: &str) -> Value {
        let manual = include_str!("../../../../docs/http.md");
        let mut rows = manual.lines().map(|row| row.split('|').collect::<Vec<_>>());
        let row = rows.find(|row| row.len() > 5 && row[1].contains(&format!("`{code}`")));
        let (row, error) = (row.expect("the manual has no such code"), self.json());
        assert!(self.is(code), "expected {code}: {self:?}");
        assert!(row[2].contains(&self.status.to_string()), "{self:?}");
        assert_eq!(error["outcome"], row[3].trim_matches([' ', '`']), "{self:?}");
        assert!(error["message"].as_str().is_some_and(|text| !text.is_empty()), "{self:?}");
        error
    }

    /// The same, and that its message says this.
    #[track_caller]
    pub(crate) fn refused_saying(&self, code: &str, words: &str) {
        let error = self.refused(code);
        assert!(error["message"].as_str().unwrap().contains(words), "no {words:?} in {self:?}");
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:.500}", self.status, String::from_utf8_lossy(&self.body))
    }
}
