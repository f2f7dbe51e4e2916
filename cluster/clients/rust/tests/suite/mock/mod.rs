//! Mock nodes that note what they get, and misbehave as a test tells them. The tests of the
//! `barelog` command use them too.

mod model;

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::http2::Builder;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use self::model::{Model, Reply, ok, refusal};

/// A request, other than for `/health`.
pub(crate) struct Seen {
    pub(crate) node: usize,
    pub(crate) body: Bytes,
    head: Parts,
}

pub(crate) enum Act {
    Serve,
    Refuse(&'static str),
    Reply(u16, &'static str),
    /// Neither serves nor answers.
    Ignore,
    /// Serves, and never answers.
    ServeSilently,
    /// Serves, and then every connection is lost.
    ServeAndHangUp,
    /// Serves, and answers with this error.
    ServeAndSay(&'static str),
}

type Script = Box<dyn FnMut(&mut Model, &Seen) -> Act + Send>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) model: Model,
    pub(crate) primary: usize,
    pub(crate) metadata_primary: usize,
    /// The `primary_address` that each node gives.
    pub(crate) hints: [Option<String>; 5],
    pub(crate) token: Option<&'static str>,
    /// Connections to this node are accepted, and then not read until it is changed.
    pub(crate) paused: Option<usize>,
    pub(crate) accepted: usize,
    pub(crate) seen: Vec<Seen>,
    script: Option<Script>,
    connections: JoinSet<()>,
}

#[derive(Clone, Default)]
pub(crate) struct Cluster {
    state: Arc<Mutex<State>>,
    pub(crate) addresses: Vec<String>,
    tls: Option<TlsAcceptor>,
}

impl Seen {
    pub(crate) fn method(&self) -> &str {
        self.head.method.as_str()
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn query(&self, name: &str) -> Option<usize> {
        let mut pairs = self.head.uri.query()?.split('&').map(|pair| pair.split_once('=').unwrap());
        pairs.find(|pair| pair.0 == name).map(|pair| pair.1.parse().unwrap())
    }

    pub(crate) fn is_append(&self) -> bool {
        self.header("barelog-session").is_some()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Cluster {
    pub(crate) async fn start(nodes: usize) -> Self {
        Self::default().listen(nodes).await
    }

    /// One node, with a certificate for `name`, which is returned in PEM.
    pub(crate) async fn start_with_tls(name: &str) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "the client uses ring too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let cluster = Self { tls: Some(Arc::new(config).into()), ..Self::default() };
        (cluster.listen(1).await, made.cert.pem())
    }

    pub(crate) fn roster(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.addresses.join(","))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Decides what becomes of each request that has reached its primary.
    pub(crate) fn script(&self, script: impl FnMut(&mut Model, &Seen) -> Act + Send + 'static) {
        self.state().script = Some(Box::new(script));
    }

    /// What becomes of the next appends. Those after them are served.
    pub(crate) fn next_appends<const N: usize>(&self, acts: [Act; N]) {
        let mut acts = acts.into_iter();
        self.script(move |_, seen| {
            seen.is_append().then(|| acts.next()).flatten().unwrap_or(Act::Serve)
        });
    }

    /// The nodes that were asked since the last call, in order.
    pub(crate) fn asked(&self) -> Vec<usize> {
        self.state().seen.drain(..).map(|seen| seen.node).collect()
    }

    pub(crate) fn records(&self, partition: &str) -> Vec<Bytes> {
        self.state().model.partitions[partition].records.clone()
    }

    pub(crate) fn hang_up(&self) {
        self.state().connections.abort_all();
    }

    pub(crate) async fn until(&self, holds: impl Fn(&State) -> bool) {
        for _ in 0..30_000 {
            if holds(&self.state()) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        panic!("it never came to pass");
    }

    async fn listen(mut self, nodes: usize) -> Self {
        for node in 0..nodes {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            self.addresses.push(listener.local_addr().unwrap().to_string());
            tokio::spawn(self.clone().accept(node, listener));
        }
        self
    }

    async fn accept(self, node: usize, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            let (cluster, mut state) = (self.clone(), self.state());
            state.accepted += 1;
            state.connections.spawn(async move {
                cluster.until(|state| state.paused != Some(node)).await;
                let Some(tls) = &cluster.tls else { return cluster.converse(node, socket).await };
                if let Ok(stream) = tls.accept(socket).await {
                    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
                    cluster.converse(node, stream).await;
                }
            });
        }
    }

    async fn converse(self, node: usize, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let cluster = self.clone();
            async move {
                let (head, body) = request.into_parts();
                let Ok(body) = body.collect().await else { return pending().await };
                let reply = cluster.state().answer(Seen { node, head, body: body.to_bytes() });
                let Some((status, body)) = reply else { return pending().await };
                let response = Response::builder().status(status).body(Full::<Bytes>::from(body));
                Ok::<_, Infallible>(response.unwrap())
            }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        let _ = builder
            .max_concurrent_streams(1024)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }
}

impl State {
    fn answer(&mut self, seen: Seen) -> Option<Reply> {
        if seen.path() == "/health" {
            return Some(ok(json!({ "state": "ready" })));
        }
        let reply = self.refuse(&seen).or_else(|| self.act(&seen));
        self.seen.push(seen);
        reply
    }

    fn refuse(&self, seen: &Seen) -> Option<Reply> {
        let bearer = self.token.map(|token| format!("Bearer {token}"));
        if seen.header("authorization") != bearer.as_deref() {
            return Some(refusal("unauthorized", json!({})));
        }
        let primary = match seen.path().split('/').nth(2) {
            Some("partitions") => self.primary,
            Some("members") => self.metadata_primary,
            _ => seen.node,
        };
        (seen.node != primary && seen.header("barelog-forward") == Some("no"))
            .then(|| refusal("not_primary", json!({ "primary_address": self.hints[seen.node] })))
    }

    fn act(&mut self, seen: &Seen) -> Option<Reply> {
        let act = self.script.as_mut().map_or(Act::Serve, |script| script(&mut self.model, seen));
        if matches!(act, Act::ServeSilently | Act::ServeAndHangUp | Act::ServeAndSay(_)) {
            self.model.serve(seen);
        }
        match act {
            Act::Serve => Some(self.model.serve(seen)),
            Act::Refuse(code) | Act::ServeAndSay(code) => Some(refusal(code, json!({}))),
            Act::Reply(status, body) => Some((status, body.into())),
            Act::Ignore | Act::ServeSilently => None,
            Act::ServeAndHangUp => {
                self.connections.abort_all();
                None
            }
        }
    }
}

/// An address that refuses connections, and is nobody else's while the socket lives.
pub(crate) fn dead_address() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (socket.local_addr().unwrap().to_string(), socket)
}
