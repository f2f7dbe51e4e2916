//! Tokens and TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, ensure};
use hyper::header::HeaderValue;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use subtle::ConstantTimeEq;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::arguments::Arguments;

const MIN_TOKEN: usize = 16;
const SCHEME: &str = "Bearer ";

#[derive(Clone)]
pub(crate) struct Token(HeaderValue);

impl Token {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("the token in {path:?} cannot be read"))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            token.len() >= MIN_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{path:?} must hold one word of at least {MIN_TOKEN} ASCII characters; make it with \
             `head -c 24 /dev/urandom | base64`"
        );
        let mut header = HeaderValue::try_from(format!("{SCHEME}{token}"))?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.0.clone()
    }

    pub(crate) fn is_given_in(&self, authorization: Option<&HeaderValue>) -> bool {
        let given = authorization.and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(SCHEME.as_bytes())
                && token.ct_eq(&self.0.as_bytes()[SCHEME.len()..]).into()
        })
    }
}

pub(crate) struct Security {
    files: Files,
    credentials: RwLock<Arc<Credentials>>,
    /// Only this machine can connect.
    pub(crate) is_local: bool,
}

struct Files {
    callers_token: Option<PathBuf>,
    peers_token: Option<PathBuf>,
    chain_and_key: Option<(PathBuf, PathBuf)>,
    authorities: Option<PathBuf>,
}

pub(crate) struct Credentials {
    pub(crate) callers_token: Option<Token>,
    pub(crate) peers_token: Option<Token>,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) connector: Option<TlsConnector>,
}

impl Security {
    /// Fails if a server that listens at these addresses would be open to others unawares.
    pub(crate) fn new(arguments: &Arguments, listening: &[SocketAddr]) -> anyhow::Result<Self> {
        let is_local = listening.iter().all(|address| address.ip().to_canonical().is_loopback());
        let is_secure = arguments.token_file.is_some() && arguments.tls_cert.is_some();
        ensure!(
            is_local || is_secure || arguments.insecure,
            "{} is not a loopback address, so others could read and delete everything; give \
             --token-file, --tls-cert and --tls-key, or say --insecure",
            arguments.listen
        );
        if !is_local && !is_secure {
            tracing::warn!(
                "listening beyond loopback without a token or without TLS, as --insecure allows"
            );
        }
        let files = Files {
            callers_token: arguments.token_file.clone(),
            peers_token: arguments.peer_token_file.clone(),
            chain_and_key: arguments.tls_cert.clone().zip(arguments.tls_key.clone()),
            authorities: arguments.tls_ca.clone(),
        };
        Ok(Self { credentials: RwLock::new(Arc::new(files.read()?)), files, is_local })
    }

    pub(crate) fn credentials(&self) -> Arc<Credentials> {
        Arc::clone(&self.credentials.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads the files again. If any is wrong, all the credentials stay as they are.
    pub(crate) fn reload(&self) -> anyhow::Result<()> {
        let credentials = Arc::new(self.files.read()?);
        *self.credentials.write().unwrap_or_else(PoisonError::into_inner) = credentials;
        Ok(())
    }
}

impl Files {
    fn read(&self) -> anyhow::Result<Credentials> {
        let callers_token = self.callers_token.as_deref().map(Token::read).transpose()?;
        let peers_token = self.peers_token.as_deref().map(Token::read).transpose()?;
        let own = self.chain_and_key.as_ref();
        let connector = own.map(|_| connector(self.authorities.as_deref())).transpose()?;
        Ok(Credentials {
            acceptor: own.map(|(chain, key)| acceptor(chain, key)).transpose()?,
            connector,
            peers_token: peers_token.or(callers_token.clone()),
            callers_token,
        })
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("{path:?} cannot be read as PEM"))?;
    ensure!(!found.is_empty(), "{path:?} holds no certificate in PEM");
    Ok(found)
}

fn acceptor(chain: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("{key:?} holds no private key in PEM"))?;
    let config =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(certificates(chain)?, private);
    let mut config =
        config.with_context(|| format!("the key in {key:?} does not go with {chain:?}"))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// With no authority it trusts nobody, which is right for a node that is alone.
fn connector(authorities: Option<&Path>) -> anyhow::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    for certificate in authorities.map(certificates).transpose()?.into_iter().flatten() {
        roots.add(certificate).context("--tls-ca has a certificate that cannot be an authority")?;
    }
    let config =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    Arc::new(rustls::crypto::ring::default_provider())
}
