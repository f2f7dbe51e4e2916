//! Results go to standard output, and messages to standard error.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

pub(crate) fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the result"),
    }
}

/// Prints a message on standard error, if that is open.
pub(crate) fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "barelog-bench: {message}");
}
