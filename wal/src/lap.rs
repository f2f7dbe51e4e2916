//! Reads the ring for a replay.

use std::collections::VecDeque;
use std::time::Duration;

use barelog_nvme::{Buffer, Command, Completion, Frozen, IoError, Pool, Queue, Ticket};

use crate::{ReplayError, Ring};

const CHUNK: u64 = 1 << 20;
const CHUNKS_AHEAD: usize = 4;
/// A drive may take seconds over each bad block, and one with more than this is not worth opening.
const MOST_UNREADABLE: usize = 64;

/// One lap of the ring, read ahead in chunks.
pub(crate) struct Lap<'a> {
    queue: &'a mut Queue,
    pool: &'a mut Pool,
    ring: &'a Ring,
    pub(crate) end: u64,
    /// The positions of the blocks that the device failed to read, which are given as zeros.
    pub(crate) unreadable: Vec<(u64, IoError)>,
    requested: u64,
    reading: VecDeque<(Ticket, Option<Completion>)>,
    /// The chunk at hand, and the position of its end.
    chunk: Option<Frozen>,
    chunk_end: u64,
}

impl<'a> Lap<'a> {
    pub(crate) fn new(
        queue: &'a mut Queue,
        pool: &'a mut Pool,
        ring: &'a Ring,
        start: u64,
    ) -> Self {
        let (end, reading) = (start + ring.length(), VecDeque::new());
        Self {
            queue,
            pool,
            ring,
            end,
            unreadable: Vec::new(),
            requested: start,
            reading,
            chunk: None,
            chunk_end: start,
        }
    }

    /// The `length` bytes at `position`, which is no earlier than that of the last call.
    pub(crate) fn bytes(&mut self, position: u64, length: usize) -> Result<Frozen, ReplayError> {
        let first = self.rest_of_chunk(position)?;
        if length <= first.len() {
            return Ok(first.slice(0..length));
        }
        let mut joined = self.pool.take_past_limit(length).map_err(ReplayError::Memory)?;
        let mut filled = 0;
        while filled < length {
            let part = self.rest_of_chunk(position + filled as u64)?;
            let count = part.len().min(length - filled);
            joined[filled..filled + count].copy_from_slice(&part[..count]);
            filled += count;
        }
        Ok(joined.freeze())
    }

    fn rest_of_chunk(&mut self, position: u64) -> Result<Frozen, ReplayError> {
        loop {
            if let Some(chunk) = self.chunk.as_ref().filter(|_| position < self.chunk_end) {
                let skip = chunk.len() - (self.chunk_end - position) as usize;
                return Ok(chunk.slice(skip..chunk.len()));
            }
            let chunk = self.next_chunk()?;
            self.chunk_end += chunk.len() as u64;
            self.chunk = Some(chunk);
        }
    }

    fn next_chunk(&mut self) -> Result<Frozen, ReplayError> {
        while self.reading.len() < CHUNKS_AHEAD && self.requested < self.end {
            let length = CHUNK.min(self.end - self.requested);
            let buffer = self.pool.take_past_limit(length as usize).map_err(ReplayError::Memory)?;
            let read = Command::read_extents(self.ring.extents(self.requested, length), buffer);
            self.reading.push_back((self.queue.submit(read), None));
            self.requested += length;
        }
        self.queue.poll();
        let buffer = match self.wait_for_first() {
            Ok(buffer) => {
                buffer.expect("a position within the lap has a read, which returns its buffer")
            }
            Err(error) if error.status.is_device_wide() => return Err(ReplayError::Io(error)),
            Err(_) => self.read_block_by_block()?,
        };
        Ok(buffer.freeze())
    }

    /// Reads the next chunk again, to learn which of its blocks are bad.
    fn read_block_by_block(&mut self) -> Result<Buffer, ReplayError> {
        let (length, size) = (CHUNK.min(self.end - self.chunk_end), self.ring.block_size as usize);
        let mut chunk = self.pool.take_past_limit(length as usize).map_err(ReplayError::Memory)?;
        for (position, target) in (self.chunk_end..).step_by(size).zip(chunk.chunks_mut(size)) {
            let buffer = self.pool.take_past_limit(size).map_err(ReplayError::Memory)?;
            match self.queue.run(Command::read(self.ring.address(position), buffer)) {
                Ok(block) => target.copy_from_slice(&block.expect("a read returns its buffer")),
                Err(error)
                    if error.status.is_device_wide()
                        || self.unreadable.len() == MOST_UNREADABLE =>
                {
                    return Err(ReplayError::Io(error));
                }
                Err(error) => {
                    target.fill(0);
                    self.unreadable.push((position, error));
                }
            }
        }
        Ok(chunk)
    }

    fn wait_for_first(&mut self) -> Result<Option<Buffer>, IoError> {
        loop {
            while let Some(done) = self.queue.next_completion() {
                if let Some(read) = self.reading.iter_mut().find(|read| read.0 == done.ticket) {
                    read.1 = Some(done);
                }
            }
            if !matches!(self.reading.front(), Some((_, None))) {
                let done = self.reading.pop_front().and_then(|read| read.1);
                return done.map_or(Ok(None), |done| done.result.map(|()| done.buffer));
            }
            self.queue.wait(Duration::MAX);
        }
    }
}
