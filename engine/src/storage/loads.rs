//! Reads in flight. Records, indexes and tails are all read through here, so that space is not
//! reused under any of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use barelog_nvme::{Buffer, Command, Completion, Extent, Extents, Frozen, IoError, Pool, Queue};

use super::Tag;
use crate::Error;
use crate::error::system;

/// One read, for all who wait for it.
#[derive(Debug)]
pub(crate) struct Load {
    /// The part of the blocks that is wanted.
    wanted: Range<usize>,
    outcome: OnceLock<Result<Frozen, IoError>>,
}

impl Load {
    pub(crate) fn poll(&self) -> Poll<&Result<Frozen, IoError>> {
        self.outcome.get().map_or(Poll::Pending, Poll::Ready)
    }
}

pub(crate) struct Loads {
    /// For indexes and tails. Readers of records bring their own buffers.
    pub(super) pool: Pool,
    in_flight: BTreeMap<u64, Arc<Load>>,
    next_id: u64,
}

impl Loads {
    pub(super) fn new(pool: Pool) -> Self {
        Self { pool, in_flight: BTreeMap::new(), next_id: 0 }
    }

    /// The bytes that loads of indexes and tails should stay within.
    pub(crate) fn memory(&self) -> usize {
        self.pool.largest()
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// No load before this one is in flight.
    pub(super) fn oldest_id(&self) -> u64 {
        self.in_flight.first_key_value().map_or(self.next_id, |(&id, _)| id)
    }

    pub(crate) fn start(
        &mut self,
        queue: &mut Queue,
        blocks: Extents,
        buffer: Buffer,
        wanted: Range<usize>,
    ) -> Arc<Load> {
        self.submit(queue, Command::read_extents(blocks, buffer), wanted)
    }

    pub(super) fn submit(
        &mut self,
        queue: &mut Queue,
        read: Command,
        wanted: Range<usize>,
    ) -> Arc<Load> {
        let load = Arc::new(Load { wanted, outcome: OnceLock::new() });
        queue.submit(read.tag(Tag::Load(self.next_id).into()));
        self.in_flight.insert(self.next_id, Arc::clone(&load));
        self.next_id += 1;
        load
    }

    pub(crate) fn finish(&mut self, id: u64, completion: Completion) {
        let Some(load) = self.in_flight.remove(&id) else { return };
        load.outcome.get_or_init(|| {
            completion.result?;
            let buffer = completion.buffer.expect("a read that succeeds returns its buffer");
            Ok(buffer.freeze().slice(load.wanted.clone()))
        });
    }
}

/// Fills a buffer from whole sectors, and waits for it.
pub(crate) fn read_now(
    queue: &mut Queue,
    blocks: Extents,
    buffer: Buffer,
) -> Result<Buffer, IoError> {
    let buffer = queue.run(Command::read_extents(blocks, buffer))?;
    Ok(buffer.expect("a read that succeeds returns its buffer"))
}

/// Reads whole sectors for a search, which goes on past what the device cannot read.
pub(crate) fn read_or_zeros(queue: &mut Queue, extent: Extent) -> crate::Result<Frozen> {
    let mut pool = queue.pool(extent.length as usize);
    let mut buffer = || pool.take_past_limit(extent.length as usize).map_err(system);
    match read_now(queue, Extents::from_buf([extent]), buffer()?) {
        Ok(bytes) => Ok(bytes.freeze()),
        Err(error) if error.status.is_device_wide() => Err(Error::Io(error)),
        Err(_) => buffer().map(|mut zeros| {
            zeros.fill(0);
            zeros.freeze()
        }),
    }
}
