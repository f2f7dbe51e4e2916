//! Finds the groups in the ring after a crash, and tells a torn tail from corruption.
//!
//! The chain of groups ends at the first block that does not continue it. The rest of the ring
//! is then searched for headers of the same open:
//!
//! | Headers at or after the end | Their highest watermark | Verdict |
//! |---|---|---|
//! | none | | The log ends here |
//! | some | does not pass the missing group | A torn tail: nobody was told that it is durable |
//! | some | passes it | Corruption: the missing group was proven |

use std::collections::VecDeque;

use std::time::Duration;

use barelog_nvme::{Buffer, Command, Completion, Frozen, IoError, Pool, Queue, Ticket};

use crate::header::{Found, Header};
use crate::sizes::HEADER;
use crate::{Group, GroupSequence, Handover, Mark, OpenId, ReplayError, Ring};

const CHUNK: u64 = 1 << 20;
const CHUNKS_AHEAD: usize = 4;

/// What the ring holds.
#[derive(Debug)]
pub struct Replay {
    /// The unbroken chain of intact groups.
    pub groups: Vec<Group>,
    /// Groups before this one are known to be on the medium. Later ones may only be in a cache.
    pub watermark: GroupSequence,
    /// How many torn or orphaned groups lie after the chain.
    pub torn_groups: u64,
}

/// Reads the groups from `start` on that `open` wrote, or took over in a handover. Nothing else may
/// use `queue` meanwhile.
pub fn replay(
    queue: &mut Queue,
    pool: &mut Pool,
    ring: &Ring,
    open: OpenId,
    start: Mark,
    mut handover: Option<&Handover>,
) -> Result<Replay, ReplayError> {
    let mut lap = Lap::new(queue, pool, ring, start.position);
    let watermark = handover.map_or(start.sequence, |handover| handover.watermark);
    let mut found = Replay { groups: Vec::new(), watermark, torn_groups: 0 };
    let (mut next, mut position) = (start, start.position);
    while position < lap.end {
        if let Some(Handover { skipped, .. }) =
            handover.take_if(|it| it.skipped.start == next.position)
        {
            (next.position, position) = (skipped.end, skipped.end);
            continue;
        }
        let open = handover.map_or(open, |handover| handover.earlier);
        let block = lap.bytes(position, HEADER)?;
        let mut after = position + u64::from(ring.block_size);
        match Header::find(ring, open, position, &block) {
            Found::Nothing => {}
            Found::Remnant => found.torn_groups += 1,
            Found::Header(header) => {
                found.watermark = found.watermark.max(header.watermark());
                let end = header.end(ring);
                after = end.position;
                let chained = position == next.position && header.follows(next) && after <= lap.end;
                let entries =
                    chained.then(|| lap.bytes(position + HEADER as u64, header.entry_bytes()));
                match entries.transpose()?.filter(|entries| header.matches(entries)) {
                    Some(entries) => {
                        let watermark = header.watermark();
                        found.groups.push(Group { start: next, end, watermark, entries });
                        next = end;
                    }
                    None => found.torn_groups += 1,
                }
            }
        }
        position = after;
    }
    if found.watermark > next.sequence {
        let address = ring.address(next.position);
        return Err(ReplayError::Corrupt { address, sequence: next.sequence });
    }
    Ok(found)
}

/// One lap of the ring, read ahead in chunks.
struct Lap<'a> {
    queue: &'a mut Queue,
    pool: &'a mut Pool,
    ring: &'a Ring,
    end: u64,
    requested: u64,
    reading: VecDeque<(Ticket, Option<Completion>)>,
    /// The chunk at hand, and the position of its end.
    chunk: Option<Frozen>,
    chunk_end: u64,
}

impl<'a> Lap<'a> {
    fn new(queue: &'a mut Queue, pool: &'a mut Pool, ring: &'a Ring, start: u64) -> Self {
        let (end, reading) = (start + ring.extent.length, VecDeque::new());
        Self { queue, pool, ring, end, requested: start, reading, chunk: None, chunk_end: start }
    }

    /// The `length` bytes at `position`, which is no earlier than that of the last call.
    fn bytes(&mut self, position: u64, length: usize) -> Result<Frozen, ReplayError> {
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
        let buffer = self.wait_for_first().map_err(ReplayError::Io)?;
        Ok(buffer.expect("a position within the lap has a read, which returns its buffer").freeze())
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
