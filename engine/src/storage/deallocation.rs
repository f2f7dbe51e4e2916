//! Tells the device which space holds nothing, so that a drive need not move it and a file system
//! can have it back. It is only advice: what fails or does not fit is left out.

use std::collections::VecDeque;

use barelog_nvme::{Address, Command, Extent, Queue};
use barelog_segments::Space;

use super::Tag;

/// A shorter run is not worth a command.
const FEWEST_BLOCKS: u64 = 16;
/// A drive may hold writes up while it deallocates, so it gets no more than this at once.
const LONGEST: u64 = 64 << 20;
const MOST_WAITING: usize = 4096;

pub(super) struct Deallocation {
    enabled: bool,
    block: u64,
    /// Whole blocks that were freed. Some may be in use again by now.
    waiting: VecDeque<Extent>,
    /// It is claimed meanwhile, so that no write can meet it.
    in_flight: Option<Extent>,
}

impl Deallocation {
    pub(super) fn new(enabled: bool, block: u64) -> Self {
        Self { enabled, block, waiting: VecDeque::new(), in_flight: None }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn bytes_in_flight(&self) -> u64 {
        self.in_flight.map_or(0, |extent| extent.length)
    }

    pub(super) fn note(&mut self, freed: Extent) {
        let start = freed.start.0.next_multiple_of(self.block);
        let length = (freed.end().0 / self.block * self.block).saturating_sub(start);
        if self.enabled && length >= FEWEST_BLOCKS * self.block && self.waiting.len() < MOST_WAITING
        {
            self.waiting.push_back(Extent::new(Address(start), length));
        }
    }

    /// Starts the next, of at most `allowance` bytes.
    pub(super) fn start(&mut self, queue: &mut Queue, space: &mut Space, allowance: u64) {
        let most = allowance.min(LONGEST) / self.block * self.block;
        while self.in_flight.is_none()
            && most >= FEWEST_BLOCKS * self.block
            && let Some(whole) = self.waiting.pop_front()
        {
            let part = Extent::new(whole.start, whole.length.min(most));
            self.note(Extent::between(part.end(), whole.end()));
            if space.claim(part) {
                queue.submit(Command::deallocate(part).tag(Tag::Deallocation.into()));
                self.in_flight = Some(part);
            }
        }
    }

    /// The extent whose command has completed, which is still claimed.
    pub(super) fn finish(&mut self) -> Option<Extent> {
        self.in_flight.take()
    }
}
