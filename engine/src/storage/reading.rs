//! Reads places on the device.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::{Address, Command, Extents, Frozen, IoError};
use barelog_segments::Place;

use super::{Load, Storage, Tag, read_now};
use crate::Result;
use crate::error::system;
use crate::format::superblock::LENGTH;

impl Storage {
    /// Starts to read a place.
    pub(crate) fn load(&mut self, place: &Place) -> Result<Arc<Load>> {
        let (blocks, skip) = place.blocks(self.format.block());
        self.load_blocks(blocks, skip..skip + place.length())
    }

    /// Starts to read whole blocks, for the `wanted` part of them.
    pub(crate) fn load_blocks(
        &mut self,
        blocks: Extents,
        wanted: Range<usize>,
    ) -> Result<Arc<Load>> {
        let length = self.format.padded(wanted.end);
        let buffer = self.loads.pool.take_past_limit(length).map_err(system)?;
        Ok(self.loads.start(&mut self.queue, blocks, buffer, wanted))
    }

    /// Starts to read a copy of the superblock.
    pub(crate) fn load_superblock(&mut self, address: Address) -> Result<Arc<Load>> {
        let buffer =
            self.loads.pool.take_past_limit(self.format.block() as usize).map_err(system)?;
        Ok(self.loads.submit(&mut self.queue, Command::read(address, buffer).in_clear(), 0..LENGTH))
    }

    /// Reads a place and waits for it, for an open or a verification.
    pub(crate) fn read(&mut self, place: &Place) -> Result<Result<Frozen, IoError>> {
        let (blocks, skip) = place.blocks(self.format.block());
        let length = blocks.iter().map(|extent| extent.length as usize).sum();
        let buffer = self.loads.pool.take_past_limit(length).map_err(system)?;
        let read = read_now(&mut self.queue, blocks, buffer);
        Ok(read.map(|buffer| buffer.freeze().slice(skip..skip + place.length())))
    }

    /// Waits for some load to end. It is for a store that only reads, and has no core to poll it.
    pub(crate) fn wait_for_loads(&mut self) {
        self.queue.wait(Duration::MAX);
        while let Some(completion) = self.queue.next_completion() {
            if let Tag::Load(id) = Tag::from(completion.tag) {
                self.loads.finish(id, completion);
            }
        }
    }
}
