//! Splits a stream into lines, as many at a time as have arrived.

use std::io::{self, ErrorKind, Read};

use memchr::{memchr_iter, memrchr};

/// The most that one read asks for, and so the usual size of a batch.
const CHUNK: usize = 1 << 20;

pub(super) enum Problem {
    Unreadable(io::Error),
    /// The line of this number, from 1, is over the limit.
    TooLong(u64),
}

pub(super) struct Lines<'a, R> {
    source: R,
    buffer: &'a mut Vec<u8>,
    /// The length of the longest line.
    limit: usize,
    /// The bytes of the buffer that were handed out as lines.
    taken: usize,
    filled: usize,
    count: u64,
    /// A terminal would be asked again after its end.
    ended: bool,
}

impl<'a, R: Read> Lines<'a, R> {
    pub(super) fn new(source: R, buffer: &'a mut Vec<u8>, limit: usize) -> Self {
        Self { source, buffer, limit, taken: 0, filled: 0, count: 0, ended: false }
    }

    /// Waits for one line, and returns all that are at hand. The last line needs no newline.
    pub(super) fn next_batch(&mut self) -> Result<Option<Vec<&[u8]>>, Problem> {
        self.buffer.copy_within(self.taken..self.filled, 0);
        (self.filled, self.taken) = (self.filled - self.taken, 0);
        while self.taken == 0 && !self.ended {
            if self.filled > self.limit {
                return Err(Problem::TooLong(self.count + 1));
            }
            let searched = self.filled;
            self.fill().map_err(Problem::Unreadable)?;
            let newline = memrchr(b'\n', &self.buffer[searched..self.filled]);
            self.taken = newline.map_or(0, |at| searched + at + 1);
        }
        if self.taken == 0 {
            self.taken = self.filled;
            return Ok((self.filled > 0).then(|| vec![&self.buffer[..self.filled]]));
        }
        let mut start = 0;
        let lines: Vec<_> = memchr_iter(b'\n', &self.buffer[..self.taken])
            .map(|end| &self.buffer[std::mem::replace(&mut start, end + 1)..end])
            .collect();
        self.count += lines.len() as u64;
        Ok(Some(lines))
    }

    /// Reads once, and never past the longest line and its newline.
    fn fill(&mut self) -> io::Result<()> {
        let end = (self.filled + CHUNK).min(self.limit + 1);
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        match self.source.read(&mut self.buffer[self.filled..end]) {
            Ok(0) => self.ended = true,
            Ok(length) => self.filled += length,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
