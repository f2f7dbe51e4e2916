//! Turns transfers into commands, with their physical region pages (PRPs).

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::vfio::dma::{Dma, Shared};
use crate::backend::vfio::queue_config::QueueConfig;
use crate::backend::vfio::spec::entry::{Blocks, Submission};
use crate::interface::Transfer;
use crate::{Action, Status};

/// Some controllers read a list in pieces of this size, whatever its length.
const SMALLEST_LIST: usize = 512;

pub(super) struct Encoder {
    namespace: u32,
    block_shift: u32,
    volatile_cache: bool,
    page_size: u64,
    /// For each transfer id, room for the longest PRP list, or for a range to deallocate.
    lists: Shared,
    /// The bytes of one such room: whole pages, or a part of one that crosses no boundary.
    stride: usize,
}

impl Encoder {
    pub(super) fn new(dma: &Dma, config: &QueueConfig) -> io::Result<Self> {
        let QueueConfig { namespace, geometry, page_size, .. } = *config;
        // PRP1 has the first page, and memory that is not aligned touches one more.
        let entries = (geometry.max_transfer as usize).div_ceil(page_size);
        let stride = match entries * 8 {
            bytes if bytes <= page_size => bytes.next_power_of_two().max(SMALLEST_LIST),
            _ => entries.div_ceil(page_size / 8 - 1) * page_size,
        };
        Ok(Self {
            namespace,
            block_shift: geometry.sector_size.ilog2(),
            volatile_cache: geometry.volatile_cache,
            page_size: page_size as u64,
            lists: dma.shared(stride * geometry.depth)?,
            stride,
        })
    }

    /// The command stays valid, also for a retry, until the transfer's id is used again.
    #[inline]
    pub(super) fn encode(&self, transfer: &Transfer) -> Result<Submission, Status> {
        let Transfer { id, action, extent, registered, .. } = *transfer;
        let (first, count) =
            (extent.start.0 >> self.block_shift, extent.length >> self.block_shift);
        let (namespace, blocks) = (self.namespace, Blocks { first, count: count as u32 });
        let room = usize::from(id) * self.stride;
        let command = match action {
            Action::Read => Submission::read(namespace, blocks),
            Action::Write => Submission::write(namespace, blocks, false),
            Action::DurableWrite => Submission::write(namespace, blocks, self.volatile_cache),
            Action::Flush => return Ok(Submission::flush(namespace)),
            Action::WriteZeroes => return Ok(Submission::write_zeroes(namespace, blocks)),
            Action::Deallocate => {
                let [length, start] = blocks.as_range();
                self.store(room, length);
                self.store(room + 8, start);
                return Ok(Submission::deallocate(namespace).with_data([self.address(room), 0]));
            }
            Action::Grow => return Err(Status::Invalid("a namespace cannot grow")),
        };
        let (base, offset) =
            registered.ok_or(Status::Invalid("the drive cannot reach its buffer"))?;
        Ok(command.with_data(self.pages(room, base + offset as u64, extent.length)))
    }

    fn address(&self, at: usize) -> u64 {
        self.lists.address + at as u64
    }

    fn store(&self, at: usize, word: u64) {
        self.lists.words()[at / 8].store(word.to_le(), Relaxed);
    }

    /// PRP1 and PRP2 for `length` bytes at `start`, with a list at `room` if they need one.
    #[inline]
    fn pages(&self, room: usize, start: u64, length: u64) -> [u64; 2] {
        let (size, end) = (self.page_size, start + length);
        let second = (start | (size - 1)) + 1;
        if end <= second {
            return [start, 0];
        }
        if end <= second + size {
            return [start, second];
        }
        let mut at = room;
        for page in (second..end).step_by(size as usize) {
            // A page's last slot points to the next list, unless one entry is all that remains.
            if (at as u64 + 8) & (size - 1) == 0 && page + size < end {
                self.store(at, self.address(at + 8));
                at += 8;
            }
            self.store(at, page);
            at += 8;
        }
        debug_assert!(at <= room + self.stride);
        [start, self.address(room)]
    }
}
