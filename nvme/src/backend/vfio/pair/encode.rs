//! Turns transfers into commands, with their physical region pages (PRPs).

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::queue_config::QueueConfig;
use crate::backend::spec::entry::{Blocks, MAX_BLOCKS, Submission};
use crate::backend::vfio::dma::{Dma, Shared};
use crate::interface::Transfer;
use crate::{Action, Status};

/// Some controllers read a list in pieces of this size, whatever its length.
const SMALLEST_LIST: usize = 512;
/// The longest list of ranges. Some controllers read all of it, however few ranges a command has.
const RANGE_LIST: usize = 4096;
/// The queue splits commands so that this is never needed. Sending one would hit other blocks.
const TOO_LONG: Status = Status::Invalid("it does not fit one NVMe command");

pub(super) struct Encoder {
    namespace: u32,
    block_shift: u32,
    volatile_cache: bool,
    page_size: u64,
    /// For each transfer id, room for the longest PRP list, or for a list of ranges.
    lists: Shared,
    /// The bytes of one such room: whole pages, or a part of one that crosses no boundary.
    stride: usize,
}

impl Encoder {
    pub(super) fn new(dma: &Dma, config: &QueueConfig) -> io::Result<Self> {
        let QueueConfig { namespace, geometry, page_size, .. } = *config;
        // PRP1 has the first page, and memory that is not aligned touches one more.
        let entries = (geometry.max_transfer as usize).div_ceil(page_size);
        let least = if geometry.supports(Action::Deallocate) { RANGE_LIST } else { SMALLEST_LIST };
        let stride = match entries * 8 {
            bytes if bytes <= page_size => bytes.next_power_of_two().max(least),
            _ => entries.div_ceil(page_size / 8 - 1) * page_size,
        };
        Ok(Self {
            namespace,
            block_shift: geometry.sector_size.ilog2(),
            volatile_cache: geometry.volatile_cache,
            page_size: page_size as u64,
            // Some controllers read past the end of a full list, and do not survive an IOMMU fault.
            lists: dma.shared(stride * geometry.depth + SMALLEST_LIST)?,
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
            Action::Read | Action::Write | Action::DurableWrite | Action::WriteZeroes
                if !(1..=MAX_BLOCKS).contains(&count) =>
            {
                return Err(TOO_LONG);
            }
            Action::Read => Submission::read(namespace, blocks),
            Action::Write => Submission::write(namespace, blocks, false),
            Action::DurableWrite => Submission::write(namespace, blocks, self.volatile_cache),
            Action::Flush => return Ok(Submission::flush(namespace)),
            Action::WriteZeroes => return Ok(Submission::write_zeroes(namespace, blocks)),
            Action::Deallocate => {
                // An earlier command's PRPs must not pass for more ranges.
                (room..room + RANGE_LIST).step_by(8).for_each(|at| self.store(at, 0));
                let [length, start] = blocks.as_range();
                self.store(room, length);
                self.store(room + 8, start);
                return Ok(Submission::deallocate(namespace).with_data([self.address(room), 0]));
            }
            Action::Grow | Action::Shrink => {
                return Err(Status::Invalid("a namespace has a fixed size"));
            }
        };
        let (base, offset) =
            registered.ok_or(Status::Invalid("the drive cannot reach its buffer"))?;
        Ok(command
            .with_data(self.pages(room, base + offset as u64, extent.length).ok_or(TOO_LONG)?))
    }

    fn address(&self, at: usize) -> u64 {
        self.lists.address + at as u64
    }

    fn store(&self, at: usize, word: u64) {
        self.lists.words()[at / 8].store(word.to_le(), Relaxed);
    }

    /// PRP1 and PRP2 for `length` bytes at `start`, with a list at `room` if they need one.
    /// `None` if that list would run into the next transfer's.
    #[inline]
    fn pages(&self, room: usize, start: u64, length: u64) -> Option<[u64; 2]> {
        let (size, end) = (self.page_size, start + length);
        let second = (start | (size - 1)) + 1;
        if end <= second {
            return Some([start, 0]);
        }
        if end <= second + size {
            return Some([start, second]);
        }
        let list = &self.lists.words()[..(room + self.stride) / 8];
        let store =
            |at: usize, word: u64| list.get(at / 8).map(|slot| slot.store(word.to_le(), Relaxed));
        let mut at = room;
        for page in (second..end).step_by(size as usize) {
            // A page's last slot points to the next list, unless one entry is all that remains.
            if (at as u64 + 8) & (size - 1) == 0 && page + size < end {
                store(at, self.address(at + 8))?;
                at += 8;
            }
            store(at, page)?;
            at += 8;
        }
        Some([start, self.address(room)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Mapping;
    use crate::{Address, Extent};

    #[test]
    fn a_transfer_that_does_not_fit_a_command_is_refused_and_spares_the_next_list() {
        let lists = Shared::new(Mapping::anonymous(4096).unwrap(), 1 << 20);
        let (page_size, stride) = (4096, SMALLEST_LIST);
        let encoder = Encoder {
            namespace: 1,
            block_shift: 9,
            volatile_cache: true,
            page_size,
            lists,
            stride,
        };
        let refusal = |action, length| {
            let (extent, data) = (Extent::new(Address(0), length), std::ptr::null_mut());
            encoder
                .encode(&Transfer {
                    id: 0,
                    action,
                    extent,
                    data,
                    registered: Some((0, 0)),
                    in_clear: false,
                })
                .err()
        };
        let longest = (1 + stride as u64 / 8) * page_size;
        assert_eq!(refusal(Action::Write, longest), None);
        assert_eq!(refusal(Action::Write, longest + 512), Some(TOO_LONG));
        assert_eq!(encoder.lists.words()[stride / 8].load(Relaxed), 0);
        assert_eq!(refusal(Action::WriteZeroes, MAX_BLOCKS * 512), None);
        assert_eq!(refusal(Action::WriteZeroes, (MAX_BLOCKS + 1) * 512), Some(TOO_LONG));
        assert_eq!(refusal(Action::Read, 0), Some(TOO_LONG));
    }
}
