//! A connection's byte stream, with or without TLS.

use tokio::io::{AsyncRead, AsyncWrite};

/// One type serves both kinds, so that the HTTP code above it is compiled once.
pub(crate) type Stream = Box<dyn ReadWrite>;

pub(crate) trait ReadWrite: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ReadWrite for T {}
