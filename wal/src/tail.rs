//! Follows the chain of groups while another process writes it.
//!
//! A group that reads back may not be durable yet, and its writer may still fail it. So only those
//! below a watermark are handed out.

use std::collections::VecDeque;

use barelog_nvme::{Command, Frozen, Pool, Queue};

use crate::header::{Found, Header};
use crate::sizes::HEADER;
use crate::{Group, GroupSequence, Handover, Mark, OpenId, ReplayError, Ring};

/// No read is longer, unless one group is. The owner's writes may have to wait behind it.
const LONGEST_READ: u64 = 256 << 10;

/// The reading end of a ring that is in use.
#[derive(Debug)]
pub struct Tail {
    ring: Ring,
    open: OpenId,
    /// Until the chain has passed it.
    handover: Option<Handover>,
    /// No group passes this position without a new superblock.
    lap_end: u64,
    /// The end of the chain so far.
    next: Mark,
    watermark: GroupSequence,
    /// Those that were read and not taken.
    groups: VecDeque<Group>,
}

impl Tail {
    /// A tail from `start` on, of the groups that `open` writes or took over in a handover.
    pub fn new(ring: Ring, open: OpenId, start: Mark, handover: Option<Handover>) -> Self {
        let watermark = handover.as_ref().map_or(start.sequence, |handover| handover.watermark);
        let lap_end = start.position + ring.length();
        Self { ring, open, handover, lap_end, next: start, watermark, groups: VecDeque::new() }
    }

    /// The end of the groups that were read, confirmed or not.
    pub fn end(&self) -> Mark {
        self.next
    }

    /// The group after the last that has entries and is not confirmed, if there is such a one.
    pub fn unconfirmed_end(&self) -> Option<GroupSequence> {
        let last = self.groups.iter().rev().find(|group| !group.entries.is_empty())?;
        Some(last.end.sequence).filter(|&end| end > self.watermark)
    }

    /// Every group before this one is known to be durable.
    pub fn watermark(&self) -> GroupSequence {
        self.watermark
    }

    /// Takes the groups before `sequence` for durable, on other evidence.
    pub fn confirm(&mut self, sequence: GroupSequence) {
        self.watermark = self.watermark.max(sequence);
    }

    /// Confirms the groups up to a checkpoint's mark, if the chain leads to that very mark.
    pub fn confirm_up_to(&mut self, mark: Mark) {
        if self.groups.iter().any(|group| group.end == mark) {
            self.confirm(mark.sequence);
        }
    }

    /// The confirmed groups that were not taken yet, in order.
    pub fn take(&mut self) -> Vec<Group> {
        let count = self.groups.partition_point(|group| group.start.sequence < self.watermark);
        self.groups.drain(..count).collect()
    }

    /// Reads on to where the chain ends now. Nothing else may use `queue` meanwhile.
    pub fn read(&mut self, queue: &mut Queue, pool: &mut Pool) -> Result<(), ReplayError> {
        let mut length = u64::from(self.ring.block_size);
        loop {
            if let Some(passed) = self.handover.take_if(|it| it.skipped.start == self.next.position)
            {
                self.next.position = passed.skipped.end;
            }
            let end = self.handover.as_ref().map_or(self.lap_end, |it| it.skipped.start);
            let Some(left) = end.checked_sub(self.next.position).filter(|&left| left > 0) else {
                return Ok(());
            };
            let length_now = length.min(left);
            let buffer = pool.take_past_limit(length_now as usize).map_err(ReplayError::Memory)?;
            let read =
                Command::read_extents(self.ring.extents(self.next.position, length_now), buffer);
            let bytes =
                queue.run(read).map_err(ReplayError::Io)?.expect("a read returns its buffer");
            match self.chain(&bytes.freeze(), end) {
                Some(needed) => length = (8 * length).min(LONGEST_READ).max(needed),
                None => return Ok(()),
            }
        }
    }

    /// Takes the groups in `bytes`, which lie at the chain's end. Unless the chain ends among them,
    /// it returns how long the next read must be at least.
    fn chain(&mut self, bytes: &Frozen, limit: u64) -> Option<u64> {
        let open = self.handover.as_ref().map_or(self.open, |handover| handover.earlier);
        let mut at = 0;
        while at < bytes.len() {
            let Found::Header(header) =
                Header::find(&self.ring, open, self.next.position, &bytes[at..])
            else {
                return None;
            };
            let end = header.end(&self.ring);
            let extent = end.position - self.next.position;
            if !header.follows(self.next) || end.position > limit {
                return None;
            }
            self.confirm(header.watermark());
            if at + extent as usize > bytes.len() {
                return Some(extent);
            }
            let entries = bytes.slice(at + HEADER..at + HEADER + header.entry_bytes());
            if !header.matches(&entries) {
                return None;
            }
            self.groups.push_back(Group {
                start: self.next,
                end,
                watermark: header.watermark(),
                entries,
            });
            (self.next, at) = (end, at + extent as usize);
        }
        Some(0)
    }
}
