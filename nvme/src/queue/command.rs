//! What goes into a queue, and what comes out.

use smallvec::smallvec;

use super::Barrier;
use super::barrier_table::BarrierId;
use crate::interface::Transfer;
use crate::memory::Mapping;
use crate::{Action, Address, Buffer, Extent, Extents, Frozen, IoError, Priority};

/// Names one submitted command. No two of a queue are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

#[derive(Debug)]
pub(super) enum Data {
    None,
    Owned(Buffer),
    Shared(Frozen),
}

impl Data {
    /// Lets go of the bytes, and returns them if they are a buffer.
    #[inline(always)]
    pub(super) fn take_buffer(&mut self) -> Option<Buffer> {
        match std::mem::replace(self, Self::None) {
            Self::Owned(buffer) => Some(buffer),
            _ => None,
        }
    }

    /// The mapping, where in it the bytes begin, and how many they are.
    #[inline]
    pub(super) fn position(&self) -> Option<(&Mapping, usize, usize)> {
        let ((mapping, offset), length) = match self {
            Self::None => return None,
            Self::Owned(buffer) => (buffer.position(), buffer.len()),
            Self::Shared(frozen) => (frozen.position(), frozen.len()),
        };
        Some((mapping, offset, length))
    }
}

/// Something for a device to do, of any length.
#[derive(Debug)]
#[must_use = "a command does nothing until it is submitted"]
pub struct Command {
    pub(super) action: Action,
    pub(super) extents: Extents,
    pub(super) data: Data,
    pub(super) priority: Priority,
    pub(super) barrier_id: Option<BarrierId>,
    pub(super) tag: u64,
    in_clear: bool,
}

impl Command {
    #[inline]
    fn new(action: Action, extents: Extents, data: Data) -> Self {
        Self {
            action,
            extents,
            data,
            priority: Priority::Normal,
            barrier_id: None,
            tag: 0,
            in_clear: false,
        }
    }

    /// The part that covers `extent`, and begins `position` bytes into the data.
    #[inline]
    pub(super) fn transfer(
        &self,
        id: usize,
        extent: Extent,
        position: usize,
        owner: u64,
    ) -> Transfer {
        let (data, registered) = match self.data.position() {
            Some((mapping, offset, _)) => mapping.for_transfer(offset + position, owner),
            None => (std::ptr::null_mut(), None),
        };
        let Self { action, in_clear, .. } = *self;
        Transfer { id: id as u16, action, extent, data, registered, in_clear }
    }

    /// Fills `buffer` from `address`.
    #[inline]
    pub fn read(address: Address, buffer: Buffer) -> Self {
        Self::read_extents(Extents::from_buf([Extent::new(address, buffer.len() as u64)]), buffer)
    }

    /// Fills `buffer` from `extents`, one after the other.
    #[inline]
    pub fn read_extents(extents: Extents, buffer: Buffer) -> Self {
        Self::new(Action::Read, extents, Data::Owned(buffer))
    }

    /// Writes `buffer` at `address`.
    #[inline]
    pub fn write(address: Address, buffer: Buffer) -> Self {
        let extents = Extents::from_buf([Extent::new(address, buffer.len() as u64)]);
        Self::new(Action::Write, extents, Data::Owned(buffer))
    }

    /// Writes `bytes` over `extents`, one after the other. Others may read the bytes meanwhile.
    #[inline]
    pub fn write_extents(extents: Extents, bytes: Frozen) -> Self {
        Self::new(Action::Write, extents, Data::Shared(bytes))
    }

    /// Flushes the device's cache. A barrier does this by itself when it has to.
    pub fn flush() -> Self {
        Self::new(Action::Flush, smallvec![Extent::default()], Data::None)
    }

    /// Makes a file reach the end of `extent`, and has its file system reserve those bytes.
    pub fn grow(extent: Extent) -> Self {
        Self::new(Action::Grow, smallvec![extent], Data::None)
    }

    /// Cuts `extent`, which is the end of a file, off it. No other command may reach that far, or
    /// grow the file, until this one completes. A power cut may undo it.
    pub fn shrink(extent: Extent) -> Self {
        Self::new(Action::Shrink, smallvec![extent], Data::None)
    }

    /// Writes zeros over `extent`, where [`Geometry::supports`](crate::Geometry::supports) says so.
    /// A barrier proves it like a plain write.
    pub fn write_zeroes(extent: Extent) -> Self {
        Self::new(Action::WriteZeroes, smallvec![extent], Data::None)
    }

    /// Lets the device discard `extent`, where [`Geometry::supports`](crate::Geometry::supports)
    /// says so. Each of its sectors then holds anything until it is written, and a write to it
    /// must wait for this command's completion.
    pub fn deallocate(extent: Extent) -> Self {
        Self::new(Action::Deallocate, smallvec![extent], Data::None)
    }

    /// Makes a write pass the cache, so that its proof needs no flush.
    pub fn durable(mut self) -> Self {
        if self.action == Action::Write {
            self.action = Action::DurableWrite;
        }
        self
    }

    /// Adds a write or a growth to what `barrier` must prove, and gives it the barrier's priority.
    pub fn under(mut self, barrier: &Barrier) -> Self {
        self.barrier_id = Some(barrier.id);
        self.priority(barrier.priority)
    }

    /// Has a read or a write pass the queue's cipher by, if it has one.
    #[doc(hidden)]
    pub fn in_clear(mut self) -> Self {
        self.in_clear = true;
        self
    }

    /// Sets the priority.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Sets a number that comes back with the completion.
    pub fn tag(mut self, tag: u64) -> Self {
        self.tag = tag;
        self
    }
}

/// The one outcome of a command.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// What [`Queue::submit`](crate::Queue::submit) returned.
    pub ticket: Ticket,
    /// What [`Command::tag`] set, or 0.
    pub tag: u64,
    /// The first failure among the command's transfers, if any.
    pub result: Result<(), IoError>,
    /// The command's [`Buffer`]. After a timeout the queue keeps it, since the device may yet
    /// touch it.
    pub buffer: Option<Buffer>,
}

/// How much a queue has sent to its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Transfers that read.
    pub reads: u64,
    /// Their bytes.
    pub bytes_read: u64,
    /// Transfers that wrote, durably or not.
    pub writes: u64,
    /// Their bytes.
    pub bytes_written: u64,
    /// Those of the writes that were durable by themselves.
    pub durable_writes: u64,
    /// Flushes.
    pub flushes: u64,
    /// Bytes zeroed without a buffer.
    pub bytes_zeroed: u64,
    /// Bytes deallocated.
    pub bytes_deallocated: u64,
}

impl Counters {
    pub(super) fn count(&mut self, action: Action, bytes: u64) {
        match action {
            Action::Read => {
                self.reads += 1;
                self.bytes_read += bytes;
            }
            Action::Write | Action::DurableWrite => {
                self.writes += 1;
                self.bytes_written += bytes;
                self.durable_writes += u64::from(action == Action::DurableWrite);
            }
            Action::Flush => self.flushes += 1,
            Action::WriteZeroes => self.bytes_zeroed += bytes,
            Action::Deallocate => self.bytes_deallocated += bytes,
            Action::Grow | Action::Shrink => {}
        }
    }
}
