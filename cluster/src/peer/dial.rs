//! Opens a stream to a peer. It begins as an HTTP request, so a node needs one port, and peers pass
//! the same TLS and the same check of a token as callers.

use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;

use crate::security::Security;
use crate::stream::Stream;
use crate::task;

pub(crate) const PATH: &str = "/v1/peer";
pub(crate) const PROTOCOL: &str = "barelog-peer/1";
/// The header in which a node that is later than release 0.1 accepts the upgrade.
pub(crate) const VERSION: &str = "barelog-version";

pub(crate) struct Dialer(Arc<Security>);

impl Dialer {
    pub(crate) fn new(security: &Arc<Security>) -> Self {
        Self(Arc::clone(security))
    }

    /// Also returns whether the peer understands a greeting.
    pub(super) async fn dial(&self, address: &str) -> anyhow::Result<(TokioIo<Upgraded>, bool)> {
        self.upgrade(self.connect(address).await?, address).await
    }

    async fn connect(&self, address: &str) -> anyhow::Result<Stream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = self.0.credentials().connector.clone() else { return Ok(Box::new(stream)) };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
        let stream = tls.connect(name, stream).await;
        Ok(Box::new(stream.context("TLS failed; check --tls-ca and its certificate")?))
    }

    async fn upgrade(
        &self,
        stream: Stream,
        address: &str,
    ) -> anyhow::Result<(TokioIo<Upgraded>, bool)> {
        let mut request = Request::get(PATH)
            .header(HOST, address)
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, PROTOCOL);
        if let Some(token) = &self.0.credentials().peers_token {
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
                let greets = response.headers().contains_key(VERSION);
                Ok((TokioIo::new(hyper::upgrade::on(response).await?), greets))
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
