//! A bare connection, for what no HTTP library would send.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Answer, TIMEOUT};

pub(crate) struct Wire(TcpStream);

impl Wire {
    pub(crate) async fn open(server: SocketAddr, first: impl AsRef<[u8]>) -> Self {
        let mut wire = Self(TcpStream::connect(server).await.unwrap());
        wire.send(first).await;
        wire
    }

    /// Returns whether the connection took it.
    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.write_all(bytes.as_ref()).await.is_ok()
    }

    /// Says that nothing more will come.
    pub(crate) async fn finish(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// The next answer, or `None` if the server hangs up instead.
    pub(crate) async fn answer(&mut self) -> Option<Answer> {
        let read = async {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(self.0.read_u8().await.ok()?);
            }
            let head = String::from_utf8(head).unwrap();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            self.0.read_exact(&mut body).await.ok()?;
            let status = head.split(' ').nth(1).unwrap().parse().unwrap();
            Some(Answer { status, headers: Default::default(), body: body.into() })
        };
        timeout(TIMEOUT, read).await.expect("the server neither answers nor hangs up")
    }
}
