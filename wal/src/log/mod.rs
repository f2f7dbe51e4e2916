//! The pipeline of groups: join, write, prove, release.

mod join;
mod write;

use std::collections::VecDeque;
use std::ops::Range;

use barelog_nvme::{Barrier, Frozen, Proof};

pub use self::join::Memory;
use crate::group::{Forming, InFlight};
use crate::sizes::HEADER;
use crate::{BodyWork, Echo, Group, GroupLimits, GroupSequence, Mark, OpenId, Ring, WalExtent};

/// When the next group is written.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    /// The most groups in flight.
    pub depth: usize,
    /// While a group is in flight, one without bodies waits until it has this many bytes.
    pub overlap_from: usize,
}

/// The writing end of the ring.
pub struct Log {
    ring: Ring,
    open: OpenId,
    /// As they were asked for, and shrunk to fit the ring.
    asked_limits: GroupLimits,
    limits: GroupLimits,
    pipeline: Pipeline,
    /// No group may pass this position, while the ring is being replaced.
    fence: u64,
    /// The position before which the ring may be overwritten.
    released: u64,
    /// The end of the unbroken run of proven groups.
    proven: Mark,
    /// The end of the groups that were written.
    written: Mark,
    in_flight: VecDeque<InFlight>,
    forming: VecDeque<Forming>,
    /// The emptied lists of proven groups that had bodies, for the next such groups.
    spare_barriers: Vec<Vec<Barrier>>,
    spare_proofs: Vec<Vec<Proof>>,
    /// For the maps of the forming groups: where the first submission of each later block begins.
    starts: VecDeque<u32>,
    /// Those that no group has had room for yet.
    echoes: VecDeque<Echo<Frozen>>,
    /// Ring space that forming groups and waiting submissions will take.
    promised: WalExtent,
    /// Whether the last group has entries, which no watermark covers yet.
    needs_seal: bool,
    last_extent: usize,
    last_body_work: BodyWork,
}

/// The limits, with a group at most a quarter of the ring.
fn fit(limits: GroupLimits, ring: &Ring) -> GroupLimits {
    let quarter = ring.extent_of(ring.entries_in(ring.largest_submission() / 2));
    GroupLimits { wal_extent: limits.wal_extent.min(quarter), ..limits }
}

impl Log {
    /// A log that continues at `end`, and keeps what lies from `start` on.
    pub fn new(
        ring: Ring,
        open: OpenId,
        (start, end): (Mark, Mark),
        asked_limits: GroupLimits,
        pipeline: Pipeline,
    ) -> Self {
        let (limits, block) = (fit(asked_limits, &ring), u64::from(ring.block_size));
        Self {
            ring,
            open,
            asked_limits,
            limits,
            pipeline,
            fence: u64::MAX,
            released: start.position,
            proven: end,
            written: end,
            in_flight: VecDeque::with_capacity(pipeline.depth),
            forming: VecDeque::with_capacity(pipeline.depth),
            starts: VecDeque::with_capacity((limits.wal_extent.0 / block) as usize),
            echoes: VecDeque::new(),
            spare_barriers: Vec::new(),
            spare_proofs: Vec::new(),
            promised: WalExtent(0),
            needs_seal: false,
            last_extent: 0,
            last_body_work: BodyWork(0),
        }
    }

    /// The ring.
    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The limits of a group, shrunk to fit the ring.
    pub fn limits(&self) -> &GroupLimits {
        &self.limits
    }

    /// Ring space that is written or promised, and not released.
    #[inline]
    pub fn used(&self) -> WalExtent {
        WalExtent(self.written.position - self.released) + self.promised
    }

    /// Whether the ring has room for a submission, even as a group of its own.
    #[inline]
    pub fn has_room(&self, entry_bytes: usize) -> bool {
        let end = self.written.position + (self.promised + self.ring.extent_of(entry_bytes)).0;
        end <= self.fence.min(self.released + self.ring.length())
            && entry_bytes <= self.ring.largest_submission()
    }

    /// Keeps every group before `position` until [`set_ring`](Self::set_ring). Returns false, and
    /// does nothing, if room beyond it is written or promised already.
    #[must_use]
    pub fn stop_at(&mut self, position: u64) -> bool {
        let can = self.written.position + self.promised.0 <= position;
        self.fence = if can { position } else { self.fence };
        can
    }

    /// Goes on in another ring, in which every position that is in use lies where it did.
    pub fn set_ring(&mut self, ring: Ring) {
        (self.limits, self.fence) = (fit(self.asked_limits, &ring), u64::MAX);
        self.ring = ring;
    }

    /// Keeps room for a submission that will join later.
    pub fn promise(&mut self, entry_bytes: usize) {
        self.promised += self.ring.extent_of(entry_bytes);
    }

    /// Undoes [`promise`](Self::promise), just before the submission joins or is dropped.
    pub fn redeem(&mut self, entry_bytes: usize) {
        self.promised -= self.ring.extent_of(entry_bytes);
    }

    /// The end of the unbroken run of proven groups.
    #[inline]
    pub fn proven(&self) -> Mark {
        self.proven
    }

    /// The sequence after that of every group so far, forming ones included.
    #[inline]
    pub fn end(&self) -> GroupSequence {
        GroupSequence(self.written.sequence.0 + self.forming.len() as u64)
    }

    /// The entries so far of a group that is not proven yet.
    pub fn unproven_entries(&self, sequence: GroupSequence) -> Option<&[u8]> {
        let index = sequence.0.checked_sub(self.proven.sequence.0)? as usize;
        match index.checked_sub(self.in_flight.len()) {
            None => Some(&self.in_flight[index].group.entries),
            Some(index) => {
                let group = self.forming.get(index)?;
                Some(&group.buffer[HEADER..HEADER + group.cost.entry_bytes])
            }
        }
    }

    /// The bytes that the last group wrote, its bodies included.
    pub fn last_size(&self) -> u64 {
        self.last_extent as u64 + self.last_body_work.0
    }

    /// The group that is next to be written, whether it has begun to form or not.
    #[inline]
    pub fn next_to_write(&self) -> GroupSequence {
        self.written.sequence
    }

    /// Whether what joins now may join that group.
    pub fn next_is_open(&self) -> bool {
        self.forming.len() <= 1 && self.forming.front().is_none_or(|group| !group.closed)
    }

    /// Whether a group is written and not yet proven.
    pub fn has_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether every group is proven.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.forming.is_empty()
    }

    /// Has a later group repeat a short entry of a proven one, if its padding has the room.
    pub fn echo(&mut self, group: &Group, entry: Range<usize>) {
        let (position, entry) = (entry.start, group.entries.slice(entry));
        self.echoes.push_back(Echo { group: group.start.sequence, position, entry });
    }

    /// Lets nothing more join the groups so far.
    pub fn close(&mut self) {
        if let Some(group) = self.forming.back_mut() {
            group.closed = true;
        }
    }

    /// Whether the log is idle and its last entries are above the newest watermark. In a full ring
    /// the seal waits for a checkpoint, which may have begun before those entries.
    pub fn needs_seal(&self) -> bool {
        self.needs_seal && self.is_idle() && self.has_room(0)
    }

    /// Lets the ring be overwritten up to `mark`, which every superblock copy must have passed.
    /// Returns false, and releases nothing, unless the mark lies among the proven groups.
    #[must_use]
    pub fn release(&mut self, mark: Mark) -> bool {
        if !(self.released..=self.proven.position).contains(&mark.position) {
            return false;
        }
        self.released = mark.position;
        while self.echoes.pop_front_if(|echo| echo.group < mark.sequence).is_some() {}
        self.needs_seal &= mark != self.written;
        true
    }
}
