//! A folder and a loopback address that are one test's alone.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use tempfile::TempDir;

/// Below the ports that the kernel hands out, so that a node's stays free while it is down.
const FIRST_PORT: u16 = 17_400;

pub(crate) struct Site {
    folder: TempDir,
    /// Whoever listens on an address's first port owns the address, across processes too.
    claim: TcpListener,
}

impl Site {
    pub(crate) fn new() -> Self {
        let any = || Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let claim = (0..100).find_map(|_| TcpListener::bind((any(), FIRST_PORT)).ok());
        // Direct I/O needs a real file system, which /tmp may not be.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self { folder, claim: claim.expect("no address in 127.0.0.0/8 can be listened on") }
    }

    /// A free one for each number from 1.
    pub(crate) fn address(&self, number: u64) -> SocketAddr {
        SocketAddr::new(self.claim.local_addr().unwrap().ip(), FIRST_PORT + number as u16)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file, and returns its path for a command line.
    pub(crate) fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).into_os_string().into_string().unwrap()
    }
}
