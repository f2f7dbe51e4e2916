//! Opens a stream to a peer. It begins as an HTTP request, so a node needs one port, and peers pass
//! the same TLS and the same check of a token as callers.

use anyhow::{Context, bail};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::security::{Security, Token};
use crate::stream::Stream;
use crate::task;

pub(crate) const PATH: &str = "/v1/peer";
pub(crate) const PROTOCOL: &str = "barelog-peer/1";

pub(crate) struct Dialer {
    token: Option<Token>,
    tls: Option<TlsConnector>,
}

impl Dialer {
    pub(crate) fn new(security: &Security) -> Self {
        Self { token: security.peers_token.clone(), tls: security.connector.clone() }
    }

    pub(super) async fn dial(&self, address: &str) -> anyhow::Result<TokioIo<Upgraded>> {
        self.upgrade(self.connect(address).await?, address).await
    }

    async fn connect(&self, address: &str) -> anyhow::Result<Stream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
        let stream = tls.connect(name, stream).await;
        Ok(Box::new(stream.context("TLS failed; check --tls-ca and its certificate")?))
    }

    async fn upgrade(&self, stream: Stream, address: &str) -> anyhow::Result<TokioIo<Upgraded>> {
        let mut request = Request::get(PATH)
            .header(HOST, address)
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, PROTOCOL);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, token.header());
        }
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        task::spawn(async { drop(connection.with_upgrades().await) });
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await;
        let response = response
            .context("it gave no HTTP answer: it is going down, or only one of the two has TLS")?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                Ok(TokioIo::new(hyper::upgrade::on(response).await?))
            }
            StatusCode::UNAUTHORIZED => {
                bail!("it refuses this node's token; give all nodes the same")
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                bail!("it is starting or stopping, or its disk has failed")
            }
            status => bail!("it answers {status}; is it a barelog server of this version?"),
        }
    }
}
