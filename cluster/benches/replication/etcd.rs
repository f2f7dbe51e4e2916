//! A new cluster of three etcd members, and its puts.
//!
//! Its settings are the defaults, under which a put is acknowledged once a majority has synced it.
//! Callers speak gRPC straight to the leader, over the HTTP/2 stack of barelog's client.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::cork::Cork;
use crate::process::{Process, free_addresses, metric, until};

pub(crate) struct Etcd {
    pub(crate) processes: Vec<Process>,
    leader: SocketAddr,
    _folder: TempDir,
}

impl Etcd {
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        let (addresses, folder) = (free_addresses(6)?, tempfile::tempdir_in(dir)?);
        let (callers, peers) = addresses.split_at(3);
        let roster = peers.iter().enumerate().map(|(name, peer)| format!("{name}=http://{peer}"));
        let roster = roster.collect::<Vec<_>>().join(",");
        let start = |index: usize| {
            let (name, mut command) = (index.to_string(), Command::new("etcd"));
            command.arg("--data-dir").arg(folder.path().join(&name));
            command.args(["--name", &name, "--initial-cluster", &roster]);
            for (flag, address) in [
                ("listen-client", callers[index]),
                ("advertise-client", callers[index]),
                ("listen-peer", peers[index]),
                ("initial-advertise-peer", peers[index]),
            ] {
                command.arg(format!("--{flag}-urls=http://{address}"));
            }
            Process::start(&mut command, &folder.path().join(name + ".log"))
                .context("cannot start etcd; install Debian's etcd-server")
        };
        let processes = (0..3).map(start).collect::<Result<_>>()?;
        let leader = async || {
            let mut leader = None;
            for &address in callers {
                if metric(address, "etcd_server_is_leader").await.ok()? == 1.0 {
                    leader = Some(address);
                }
            }
            leader
        };
        Ok(Self { processes, leader: until("etcd's leader", leader).await?, _folder: folder })
    }

    pub(crate) async fn connect(&self) -> Result<Channel> {
        let stream = TcpStream::connect(self.leader).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(Cork::new(stream))).await?;
        tokio::spawn(connection);
        Ok(Channel(sender))
    }

    /// How many puts it has applied.
    pub(crate) async fn puts(&self) -> Result<u64> {
        Ok(metric(self.leader, "etcd_mvcc_put_total").await? as u64)
    }
}

#[derive(Clone)]
pub(crate) struct Channel(SendRequest<Full<Bytes>>);

impl Channel {
    pub(crate) async fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let request = Request::post("http://etcd/etcdserverpb.KV/Put")
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Full::new(put_request(key, value)))?;
        let response = self.0.send_request(request).await?.into_body().collect().await?;
        let status = response.trailers().and_then(|trailers| trailers.get("grpc-status"));
        ensure!(status.is_some_and(|status| status == "0"), "a put failed: {response:?}");
        Ok(())
    }
}

/// An uncompressed gRPC frame, of a protobuf message whose fields 1 and 2 are these bytes.
fn put_request(key: &[u8], value: &[u8]) -> Bytes {
    let mut frame = vec![0; 5];
    for (tag, bytes) in [(1 << 3 | 2, key), (2 << 3 | 2, value)] {
        frame.put_u8(tag);
        let mut length = bytes.len();
        while length >= 0x80 {
            frame.put_u8(length as u8 | 0x80);
            length >>= 7;
        }
        frame.put_u8(length as u8);
        frame.put_slice(bytes);
    }
    let length = frame.len() as u32 - 5;
    frame[1..5].copy_from_slice(&length.to_be_bytes());
    frame.into()
}
