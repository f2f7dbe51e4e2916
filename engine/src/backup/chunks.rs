//! A stream of bytes on a device, in chunks whose checksums form a chain.

use std::ops::Range;
use std::time::Duration;

use barelog_nvme::{
    Address, Barrier, Buffer, Command, Extent, Extents, Frozen, Geometry, Pool, Priority, Proof,
    Queue, Ticket,
};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::encryption::{CLEAR_PREFIX, DataKey, WrappedKey};
use crate::error::system;
use crate::storage::read_now;
use crate::{BackupError, Error, Key, Result};

const MAGIC: [u8; 8] = crate::format::BACKUP_MAGIC;
/// Version 1 is all that release 0.1 reads, so it is written wherever it does.
const VERSION: u32 = 2;
/// The length of every chunk but the last, which is never full.
const CHUNK: usize = 1 << 20;
/// The last chunk is padded to this, so that it can be read where sectors are larger.
const PADDING: usize = 4096;
const CHECKED_FROM: usize = 12;

/// The magic and the version have these places in every version.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    /// Continues that of the chunk before.
    checksum: U32,
    version: U32,
    /// Of the chunk with its header, and without its padding.
    length: U32,
}
const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 20);
/// In version 2 the header goes on with the wrapped key, or zeros, up to the [`CLEAR_PREFIX`].
const WRAPPED_KEY: Range<usize> = HEADER..HEADER + size_of::<WrappedKey>();

fn stream_start(version: u32) -> usize {
    if version < VERSION { HEADER } else { CLEAR_PREFIX }
}

fn checksum(previous: u32, chunk: &[u8], length: usize) -> u32 {
    crc32c::crc32c_append(previous, &chunk[CHECKED_FROM..length.next_multiple_of(PADDING)])
}

/// Submits a command and starts it.
fn start(queue: &mut Queue, command: Command) -> Ticket {
    let ticket = queue.submit(command);
    queue.poll();
    ticket
}

/// Waits for a command. Any other completion is that of a read which an earlier pass gave up.
fn complete(queue: &mut Queue, ticket: Ticket) -> Result<Option<Buffer>, BackupError> {
    loop {
        match queue.next_completion() {
            Some(done) if done.ticket == ticket => {
                return done.result.map(|()| done.buffer).map_err(BackupError::Io);
            }
            Some(_) => {}
            None => queue.wait(Duration::MAX),
        }
    }
}

/// Fails unless the device begins like a backup in a known version.
pub(super) fn recognize(queue: &mut Queue) -> Result<()> {
    let geometry = *queue.geometry();
    if geometry.size == 0 {
        return Err(BackupError::NotABackup.into());
    }
    let first = Extent::new(Address(0), geometry.sector_size.into());
    let buffer = queue.pool(0).take_past_limit(first.length as usize).map_err(system)?;
    let bytes = read_now(queue, Extents::from_buf([first]), buffer).map_err(BackupError::Io)?;
    match Header::read_from_prefix(&bytes) {
        Ok((Header { magic: MAGIC, version, .. }, _)) if version.get() > VERSION => {
            Err(BackupError::NewerFormat { version: version.get() }.into())
        }
        Ok((Header { magic: MAGIC, .. }, _)) => Ok(()),
        _ => Err(BackupError::NotABackup.into()),
    }
}

/// Fills one chunk while the one before is written.
pub(super) struct ChunkWriter<'a> {
    queue: &'a mut Queue,
    pool: Pool,
    /// Every growth and write joins it.
    barrier: Barrier,
    chunk: Buffer,
    filled: usize,
    /// Where the chunk goes.
    address: Address,
    in_flight: Option<Ticket>,
    checksum: u32,
    version: u32,
    key: Option<DataKey>,
}

impl<'a> ChunkWriter<'a> {
    /// With a key, the stream is encrypted under a new data key.
    pub(super) fn new(
        queue: &'a mut Queue,
        is_incremental: bool,
        key: Option<&Key>,
    ) -> Result<Self> {
        let version = if is_incremental || key.is_some() { VERSION } else { 1 };
        // An earlier try may have a write in flight, which must not land on this one's.
        while queue.is_busy() {
            queue.wait(Duration::MAX);
            queue.discard_completions();
        }
        let (mut pool, barrier) = (queue.pool(3 * CHUNK), queue.barrier(Priority::Normal));
        let chunk = pool.take_past_limit(CHUNK).map_err(system)?;
        Ok(Self {
            queue,
            pool,
            barrier,
            chunk,
            filled: stream_start(version),
            address: Address(0),
            in_flight: None,
            checksum: 0,
            version,
            key: key.map(DataKey::generate).transpose()?,
        })
    }

    /// The bytes that have gone to the device.
    pub(super) fn written(&self) -> u64 {
        self.address.0
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(CHUNK - self.filled));
            self.chunk[self.filled..][..part.len()].copy_from_slice(part);
            self.filled += part.len();
            if self.filled == CHUNK {
                self.submit()?;
            }
        }
        Ok(())
    }

    /// Ends the stream, and proves all of its writes.
    pub(super) fn finish(mut self) -> Result<Proof> {
        self.submit()?;
        self.complete()?;
        let Geometry { growable, size, .. } = *self.queue.geometry();
        if growable && size > self.address.0 {
            // An earlier try has come further.
            self.queue
                .run(Command::shrink(Extent::between(self.address, Address(size))))
                .map_err(BackupError::Io)?;
        }
        Ok(self.queue.wait_for_proof(self.barrier).map_err(BackupError::Io)?)
    }

    fn complete(&mut self) -> Result<(), BackupError> {
        self.in_flight.take().map_or(Ok(()), |write| complete(self.queue, write).map(drop))
    }

    fn submit(&mut self) -> Result<()> {
        let next = self.pool.take_past_limit(CHUNK).map_err(system)?;
        let mut chunk = std::mem::replace(&mut self.chunk, next);
        let length = std::mem::replace(&mut self.filled, stream_start(self.version));
        let geometry = *self.queue.geometry();
        chunk.truncate(length.next_multiple_of(PADDING.max(geometry.sector_size as usize)));
        chunk[length..].fill(0);
        chunk[HEADER..stream_start(self.version)].fill(0);
        if let Some(key) = &self.key {
            chunk[WRAPPED_KEY].copy_from_slice(key.wrapped());
            key.encrypt_rest(self.address, &mut chunk[..length.next_multiple_of(PADDING)]);
        }
        let mut header = Header {
            magic: MAGIC,
            checksum: 0.into(),
            version: self.version.into(),
            length: (length as u32).into(),
        };
        chunk[..HEADER].copy_from_slice(header.as_bytes());
        self.checksum = checksum(self.checksum, &chunk, length);
        header.checksum = self.checksum.into();
        chunk[..HEADER].copy_from_slice(header.as_bytes());

        self.complete()?;
        let extent = Extent::new(self.address, chunk.len() as u64);
        if geometry.growable {
            self.queue.run(Command::grow(extent).under(&self.barrier)).map_err(BackupError::Io)?;
        }
        let write = Command::write(extent.start, chunk).under(&self.barrier);
        self.in_flight = Some(start(self.queue, write));
        self.address = extent.end();
        Ok(())
    }
}

/// Hands out one checked chunk while the next is read.
pub(super) struct ChunkReader<'a> {
    queue: &'a mut Queue,
    pool: Pool,
    /// Where the chunk at hand is, with its padding.
    extent: Extent,
    /// Without its padding.
    chunk: Option<Frozen>,
    position: usize,
    /// The read of the next, unless this is the last.
    ahead: Option<Ticket>,
    checksum: u32,
    user_key: Option<&'a Key>,
    /// From the first chunk on, if the backup is encrypted.
    key: Option<DataKey>,
}

impl<'a> ChunkReader<'a> {
    /// A backup that is not encrypted is read with any key.
    pub(super) fn new(queue: &'a mut Queue, user_key: Option<&'a Key>) -> Result<Self> {
        recognize(queue)?;
        let (pool, extent) = (queue.pool(3 * CHUNK), Extent::default());
        let mut reader = Self {
            queue,
            pool,
            extent,
            chunk: None,
            position: 0,
            ahead: None,
            checksum: 0,
            user_key,
            key: None,
        };
        reader.read_ahead()?;
        Ok(reader)
    }

    /// The bytes up to the end of the chunk at hand, and those of the device.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.extent.end().0, self.queue.geometry().size)
    }

    /// The error for a chunk at hand that makes no sense.
    pub(super) fn damage(&self) -> Error {
        BackupError::Damaged { bytes: self.extent.start.0..self.extent.end().0 }.into()
    }

    /// Replaces the contents of `target` with the next `length` bytes.
    pub(super) fn read(&mut self, target: &mut Vec<u8>, length: usize) -> Result<()> {
        target.clear();
        while target.len() < length {
            let rest = self.rest()?;
            let part = &rest[..rest.len().min(length - target.len())];
            if part.is_empty() {
                return Err(self.damage());
            }
            target.extend_from_slice(part);
            self.position += part.len();
        }
        Ok(())
    }

    /// Fails unless the stream ends here, and returns the checksum of it all.
    pub(super) fn finish(&mut self) -> Result<u32> {
        if self.rest()?.is_empty() { Ok(self.checksum) } else { Err(self.damage()) }
    }

    /// What is left of the chunk at hand, or else the next. It is empty at the end only.
    fn rest(&mut self) -> Result<&[u8]> {
        if let Some(read) = self.ahead.take_if(|_| self.chunk.is_none() || self.position == CHUNK) {
            self.chunk = Some(self.next_chunk(read)?);
        }
        Ok(self.chunk.as_ref().map_or(&[], |chunk| &chunk[self.position..]))
    }

    fn next_chunk(&mut self, read: Ticket) -> Result<Frozen> {
        let mut bytes =
            complete(self.queue, read)?.expect("a read that succeeds returns its buffer");
        self.extent = Extent::new(self.extent.end(), bytes.len() as u64);
        let (header, _) = Header::read_from_prefix(&bytes).map_err(|_| self.damage())?;
        let length = header.length.get() as usize;
        self.position = stream_start(header.version.get());
        if header.magic != MAGIC || !(self.position..=CHUNK).contains(&length) {
            return Err(self.damage());
        }
        if bytes.len() < length.next_multiple_of(PADDING) {
            return Err(BackupError::CutShort { found: self.extent.end().0 }.into());
        }
        self.extent.length = length.next_multiple_of(PADDING) as u64;
        if length == CHUNK {
            self.read_ahead()?;
        }
        self.checksum = checksum(self.checksum, &bytes, length);
        if self.checksum != header.checksum.get() {
            return Err(self.damage());
        }
        let wrapped: WrappedKey = bytes[WRAPPED_KEY].try_into().expect("the range has that length");
        if self.extent.start.0 == 0 && self.position == CLEAR_PREFIX && wrapped != [0; _] {
            self.key = Some(DataKey::unwrap(&wrapped, self.user_key).map_err(BackupError::Key)?);
        }
        if let Some(key) = &self.key {
            key.decrypt_rest(self.extent.start, &mut bytes[..self.extent.length as usize]);
        }
        Ok(bytes.freeze().slice(0..length))
    }

    fn read_ahead(&mut self) -> Result<()> {
        let (next, found) = (self.extent.end(), self.queue.geometry().size);
        if next.0 >= found {
            return Err(BackupError::CutShort { found }.into());
        }
        let length = (found - next.0).min(CHUNK as u64) as usize;
        let buffer = self.pool.take_past_limit(length).map_err(system)?;
        self.ahead = Some(start(self.queue, Command::read(next, buffer)));
        Ok(())
    }
}
