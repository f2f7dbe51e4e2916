//! The nodes that the user named.

use std::net::Ipv6Addr;

use http::uri::{Authority, Scheme};

pub(crate) struct Roster {
    pub(crate) scheme: Scheme,
    pub(crate) addresses: Vec<Address>,
}

/// `HOST:PORT` in one spelling, so that two can be compared.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    /// Without the brackets of an IPv6 address.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) authority: Authority,
}

impl Roster {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let refuse = |why: &str| {
            format!(
                "the roster {why}; write it like http://HOST:PORT,HOST:PORT or https://HOST:PORT"
            )
        };
        let text = text.to_ascii_lowercase();
        let (scheme, nodes) = match text.trim().split_once("://") {
            Some(("http", nodes)) => (Scheme::HTTP, nodes),
            Some(("https", nodes)) => (Scheme::HTTPS, nodes),
            _ => return Err(refuse("begins with neither http:// nor https://")),
        };
        let mut addresses = Vec::new();
        for node in nodes.split(',').map(str::trim) {
            let node = match node.split_once("://") {
                Some((repeated, node)) if repeated == scheme.as_str() => node,
                Some(_) => return Err(refuse("mixes schemes")),
                None => node,
            };
            if node.contains('@') {
                return Err(refuse("takes no user or password"));
            }
            let address = Address::parse(node.strip_suffix('/').unwrap_or(node))
                .ok_or_else(|| refuse(&format!("has {node:?}, which is not HOST:PORT")))?;
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Ok(Self { scheme, addresses })
    }
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let port = port.parse().ok().filter(|port| *port != 0)?;
        let (host, authority) = match host.strip_prefix('[') {
            Some(rest) => {
                let ip: Ipv6Addr = rest.strip_suffix(']')?.parse().ok()?;
                (ip.to_string(), format!("[{ip}]:{port}"))
            }
            None => {
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
                if host.is_empty() || !host.bytes().all(allowed) {
                    return None;
                }
                let host = host.to_ascii_lowercase();
                (host.clone(), format!("{host}:{port}"))
            }
        };
        Some(Self { host, port, authority: authority.parse().ok()? })
    }
}
