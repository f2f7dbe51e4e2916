//! The messages of the vfio-user protocol: one request at a time, and its reply.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixAddr,
    connect, recvmsg, sendmsg, socket,
};

use super::capabilities::Fields;
use crate::descriptor::{Private, open_private};

const HEADER_SIZE: usize = 16;
/// No reply to a request of ours is longer.
pub(super) const MAX_REPLY: usize = 4096;
/// The most descriptors that we tell the server it may send at once.
pub(super) const MAX_FILES: usize = 8;
const TYPE_MASK: u32 = 0xf;
const TYPE_REPLY: u32 = 1;
const ERROR: u32 = 1 << 5;

#[derive(Clone, Copy)]
pub(super) enum Request {
    Version = 1,
    MapDma = 2,
    UnmapDma = 3,
    RegionInfo = 5,
    SetInterrupts = 8,
    ReadRegion = 9,
    WriteRegion = 10,
}

pub(super) struct Reply {
    pub(super) body: Vec<u8>,
    pub(super) files: Vec<File>,
}

pub(super) struct Socket {
    stream: Private<UnixStream>,
    last_id: u16,
    /// Why requests and replies are no longer in step.
    broken: Option<ErrorKind>,
}

impl Socket {
    /// `timeout` bounds the connecting, and each later wait for the server.
    pub(super) fn connect(path: &Path, timeout: Duration) -> io::Result<Self> {
        let new = || socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None);
        let stream = Private::open(|| new().map(UnixStream::from))?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        connect(stream.as_raw_fd(), &UnixAddr::new(path)?)?;
        Ok(Self { stream, last_id: 0, broken: None })
    }

    /// Whether the server has ended the connection. It is trusted to have ended its transfers first.
    pub(super) fn is_closed(&self) -> bool {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        matches!(self.broken, Some(BrokenPipe | ConnectionReset | UnexpectedEof))
    }

    /// Ends the connection. Closing is not enough: a child of `posix_spawn` that has yet to exec
    /// shares the socket.
    pub(super) fn shut_down(&mut self) {
        self.broken.get_or_insert(ErrorKind::NotConnected);
        if self.stream.is_open() {
            let _ = self.stream.shutdown(std::net::Shutdown::Both);
        }
    }

    /// Sends a request whose body is `parts`, one after the other.
    pub(super) fn call(
        &mut self,
        request: Request,
        parts: &[&[u8]],
        file: Option<BorrowedFd>,
    ) -> io::Result<Reply> {
        if let Some(kind) = self.broken {
            return Err(kind.into());
        }
        self.last_id = self.last_id.wrapping_add(1);
        let outcome =
            self.send(request, &parts.concat(), file).and_then(|()| self.receive(request));
        outcome.inspect_err(|error| self.broken = Some(error.kind()))?.map_err(Into::into)
    }

    fn send(&self, request: Request, body: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
        let (id, request) = (self.last_id.to_ne_bytes(), (request as u16).to_ne_bytes());
        let size = ((HEADER_SIZE + body.len()) as u32).to_ne_bytes();
        let message = [&id[..], &request, &size, &[0; 8], body].concat();
        let descriptors = file.map(|file| [file.as_raw_fd()]);
        let rights = descriptors.as_ref().map(|all| ControlMessage::ScmRights(all));
        let (socket, parts) = (self.stream.as_raw_fd(), [IoSlice::new(&message)]);
        loop {
            match sendmsg::<()>(socket, &parts, rights.as_slice(), MsgFlags::MSG_NOSIGNAL, None) {
                Err(Errno::EINTR) => {}
                Ok(sent) if sent < message.len() => return Err(ErrorKind::WriteZero.into()),
                result => return Ok(result.map(drop)?),
            }
        }
    }

    /// The inner error is the server's refusal, which leaves the connection usable.
    fn receive(&mut self, request: Request) -> io::Result<Result<Reply, Errno>> {
        let mut header = [0; HEADER_SIZE];
        // A plain read discards any descriptor that comes with it.
        let (received, files) = match request {
            Request::RegionInfo => open_private(|| {
                loop {
                    match self.receive_with_files(&mut header) {
                        Err(Errno::EINTR) => {}
                        result => break result,
                    }
                }
            })?,
            _ => (0, Vec::new()),
        };
        self.stream.read_exact(&mut header[received..])?;
        let field = |offset| Fields(&header).u32(offset).unwrap_or_default();
        let (size, flags) = (field(4) as usize, field(8));
        let answers =
            Fields(&header).u16(0) == Some(self.last_id) && flags & TYPE_MASK == TYPE_REPLY;
        if !answers || !(HEADER_SIZE..=HEADER_SIZE + MAX_REPLY).contains(&size) {
            return Err(io::Error::new(ErrorKind::InvalidData, "its answer is not vfio-user"));
        }
        let mut body = vec![0; size - HEADER_SIZE];
        self.stream.read_exact(&mut body)?;
        let refusal = Errno::from_raw(field(12) as i32);
        Ok(if flags & ERROR == 0 { Ok(Reply { body, files }) } else { Err(refusal) })
    }

    fn receive_with_files(&self, bytes: &mut [u8]) -> nix::Result<(usize, Vec<File>)> {
        let (mut parts, mut space) =
            ([IoSliceMut::new(bytes)], nix::cmsg_space!([RawFd; MAX_FILES]));
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let message = recvmsg::<()>(self.stream.as_raw_fd(), &mut parts, Some(&mut space), flags)?;
        let mut files = Vec::new();
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(descriptors) = control {
                // SAFETY: the kernel has just made each descriptor, and nobody else owns it.
                files.extend(descriptors.into_iter().map(|new| unsafe { File::from_raw_fd(new) }));
            }
        }
        Ok((message.bytes, files))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shut_down();
    }
}
