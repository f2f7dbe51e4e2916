//! Proxies in front of real nodes, which note every connection and request, and break them as a scenario says.

mod link;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::link::Link;
use crate::rig::{Answer, Caller};

/// A request, other than for `/health`.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// The place of its proxy.
    pub(crate) node: usize,
    pub(crate) method: String,
    /// With the query.
    pub(crate) path: String,
    pub(crate) headers: hyper::HeaderMap,
    pub(crate) body: Bytes,
}

/// What becomes of a request.
#[derive(Clone)]
pub(crate) enum Act {
    Pass,
    /// It passes once this is true.
    PassWhen(watch::Receiver<bool>),
    /// The node does not see it, and this is the answer.
    Say(u16, String),
    /// The node serves it, but this is the answer.
    PassAndSay(u16, String),
    /// The node serves it, and then the proxy's connections are lost.
    PassAndHangUp,
    /// The node serves it, and no answer comes.
    PassSilently,
    /// The node does not see it, and no answer comes.
    Ignore,
    RefuseStream,
    Redirect(SocketAddr),
}

type Script = Box<dyn FnMut(&Seen) -> Act + Send>;

#[derive(Default)]
struct State {
    script: Option<Script>,
    seen: Vec<Seen>,
    /// The requests that have no answer yet, and the most that there have been.
    open: usize,
    most_open: usize,
}

pub(crate) struct Proxies {
    shared: Arc<Shared>,
    _accepting: JoinSet<()>,
}

struct Shared {
    state: Mutex<State>,
    links: Vec<Link>,
    /// The node behind each proxy.
    nodes: Vec<SocketAddr>,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn is_append(&self) -> bool {
        self.method == "POST" && (self.path.contains("/records") || self.path.contains("/batches"))
    }

    /// The session and the number of an append, which must have both.
    pub(crate) fn id(&self) -> (String, u64) {
        let (session, number) = self
            .header("barelog-session")
            .zip(self.header("barelog-request"))
            .expect("an append has a session");
        (session.into(), number.parse().unwrap())
    }
}

impl Act {
    /// An error of barelog's, with these further fields.
    pub(crate) fn refuse_with(code: &str, mut fields: Value) -> Self {
        let is_unknown = ["no_answer", "session_gone"].contains(&code);
        fields["outcome"] = if is_unknown { "unknown" } else { "not_stored" }.into();
        (fields["code"], fields["message"], fields["a_later_field"]) =
            (code.into(), code.into(), json!([1, {}]));
        Self::Say(
            if ["not_primary", "unavailable"].contains(&code) { 503 } else { 409 },
            fields.to_string(),
        )
    }

    pub(crate) fn refuse(code: &str) -> Self {
        Self::refuse_with(code, json!({}))
    }
}

impl Proxies {
    /// A node may stand behind several. In a hint, its address is replaced by that of the first.
    pub(crate) async fn start(nodes: Vec<SocketAddr>, tls: Option<TlsAcceptor>) -> Self {
        let mut listeners = Vec::new();
        for _ in &nodes {
            listeners.push(TcpListener::bind("127.0.0.1:0").await.unwrap());
        }
        let links =
            listeners.iter().map(|listener| Link::new(listener.local_addr().unwrap())).collect();
        let (shared, mut accepting) =
            (Arc::new(Shared { state: Mutex::default(), links, nodes }), JoinSet::new());
        for (node, listener) in listeners.into_iter().enumerate() {
            let (shared, tls) = (Arc::clone(&shared), tls.clone());
            accepting.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((socket, _)) = listener.accept().await {
                    let (carried, inner) = shared.links[node].carry(socket, tls.clone());
                    connections.spawn(carried);
                    connections.spawn(Arc::clone(&shared).serve(node, inner));
                }
            });
        }
        Self { shared, _accepting: accepting }
    }

    pub(crate) fn link(&self, node: usize) -> &Link {
        &self.shared.links[node]
    }

    /// Decides what becomes of each request from now on, and forgets those that were seen.
    pub(crate) fn script(&self, script: impl FnMut(&Seen) -> Act + Send + 'static) {
        let mut state = self.shared.state();
        state.script = Some(Box::new(script));
        state.seen.clear();
    }

    /// What becomes of the next requests that are chosen. The last act holds for all later ones.
    pub(crate) fn next(&self, is_chosen: fn(&Seen) -> bool, acts: impl Into<Vec<Act>>) {
        let mut acts = acts.into();
        self.script(move |seen| match acts.len() {
            _ if !is_chosen(seen) => Act::Pass,
            1 => acts[0].clone(),
            _ => acts.remove(0),
        });
    }

    pub(crate) fn heal(&self) {
        self.script(|_| Act::Pass);
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.shared.state().seen.clone()
    }

    pub(crate) fn appends(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(Seen::is_append).collect()
    }

    /// The proxy of each request that was seen.
    pub(crate) fn asked(&self) -> Vec<usize> {
        self.shared.state().seen.iter().map(|seen| seen.node).collect()
    }

    /// How many requests have no answer yet, and the most that there have been.
    pub(crate) fn open(&self) -> (usize, usize) {
        let state = self.shared.state();
        (state.open, state.most_open)
    }
}

struct Open(Arc<Shared>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.state().open -= 1;
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn serve(self: Arc<Self>, node: usize, stream: tokio::io::DuplexStream) {
        let service =
            hyper::service::service_fn(move |request| Arc::clone(&self).answer(node, request));
        let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(1024).max_pending_accept_reset_streams(1024);
        builder.initial_stream_window_size(4 << 20).initial_connection_window_size(4 << 20);
        drop(builder.serve_connection(TokioIo::new(stream), service).await);
    }

    async fn answer(
        self: Arc<Self>,
        node: usize,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, h2::Error> {
        let (Parts { method, uri, headers, .. }, body) = request.into_parts();
        let body = body.collect().await.map_err(|_| h2::Reason::CANCEL)?.to_bytes();
        let seen = Seen {
            node,
            method: method.to_string(),
            path: uri.path_and_query().unwrap().to_string(),
            headers,
            body,
        };
        let (act, _open) = self.decide(&seen);
        let say = |status, body: String| {
            Ok(Response::builder().status(status).body(body.into()).unwrap())
        };
        let never = async || match std::future::pending::<Infallible>().await {};
        match act {
            Act::Say(status, body) => return say(status, body),
            Act::Ignore => return never().await,
            Act::RefuseStream => return Err(h2::Reason::REFUSED_STREAM.into()),
            Act::Redirect(to) => {
                let response = Response::builder()
                    .status(307)
                    .header("location", format!("http://{to}{}", seen.path));
                return Ok(response.body(Full::default()).unwrap());
            }
            Act::PassWhen(ref gate) => drop(gate.clone().wait_for(|is_open| *is_open).await),
            _ => {}
        }
        match (self.pass(seen).await, act) {
            (Ok(_), Act::PassAndSay(status, body)) => say(status, body),
            (Ok(_), Act::PassSilently) => never().await,
            // A node that has died takes its connections along.
            (Err(_), _) | (_, Act::PassAndHangUp) => {
                self.links[node].hang_up();
                never().await
            }
            (Ok(answer), _) => Ok(self.respond(answer)),
        }
    }

    fn decide(self: &Arc<Self>, seen: &Seen) -> (Act, Option<Open>) {
        if seen.path == "/health" {
            return (Act::Pass, None);
        }
        let mut state = self.state();
        (state.open, state.most_open) = (state.open + 1, state.most_open.max(state.open + 1));
        state.seen.push(seen.clone());
        (
            state.script.as_mut().map_or(Act::Pass, |script| script(seen)),
            Some(Open(Arc::clone(self))),
        )
    }

    async fn pass(
        &self,
        Seen { node, method, path, headers, body }: Seen,
    ) -> anyhow::Result<Answer> {
        let request =
            Caller { address: self.nodes[node], token: None }.request(&method, path).body(body);
        let passed = headers.iter().filter(|(name, _)| *name != "content-length");
        passed
            .fold(request, |request, (name, value)| {
                request.header(name.as_str(), value.to_str().unwrap())
            })
            .send()
            .await
    }

    fn respond(&self, answer: Answer) -> Response<Full<Bytes>> {
        let mut body = answer.body.clone();
        if !answer.is_ok() {
            let mut error = answer.json();
            if let Some(node) =
                self.nodes.iter().position(|node| error["primary_address"] == node.to_string())
            {
                error["primary_address"] = self.links[node].address.to_string().into();
                body = error.to_string().into();
            }
        }
        let kind = answer.headers["content-type"].clone();
        Response::builder()
            .status(answer.status)
            .header("content-type", kind)
            .body(body.into())
            .unwrap()
    }
}
