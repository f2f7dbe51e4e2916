//! The pipeline of groups: join, write, prove, release.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use barelog_nvme::{
    Barrier, Buffer, Command, Frozen, IoError, Pool, Priority, Proof, Queue, prefetch,
};
use zerocopy::IntoBytes;

use crate::group::{Forming, InFlight};
use crate::header::{HEADER, Header};
use crate::{
    BodyWork, Cost, Echo, Group, GroupLimits, GroupSequence, Mark, OpenId, Ring, WalExtent, echo,
    map,
};

/// The most that a new group's buffer begins with. It doubles as the group grows.
const LARGEST_FIRST_BUFFER: usize = 1 << 20;

/// A group's buffer was last used half a ring ago, so it is fetched this far ahead of its entries.
const LOOK_AHEAD: usize = 1024;

/// When the next group is written.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    /// The most groups in flight.
    pub depth: usize,
    /// While a group is in flight, one without bodies waits until it has this many bytes.
    pub overlap_from: usize,
}

/// Whether joining may pass the limit of the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// No: the submission can still be refused.
    WithinLimit,
    /// Yes: the submission was admitted earlier, and its memory counted then.
    Counted,
}

/// The writing end of the ring.
pub struct Log {
    ring: Ring,
    open: OpenId,
    limits: GroupLimits,
    pipeline: Pipeline,
    /// The position before which the ring may be overwritten.
    released: u64,
    /// The end of the unbroken run of proven groups.
    proven: Mark,
    /// The end of the groups that were written.
    written: Mark,
    in_flight: VecDeque<InFlight>,
    forming: VecDeque<Forming>,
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

impl Log {
    /// A log that continues at `end`, and keeps what lies from `start` on.
    pub fn new(
        ring: Ring,
        open: OpenId,
        (start, end): (Mark, Mark),
        mut limits: GroupLimits,
        pipeline: Pipeline,
    ) -> Self {
        let quarter = ring.largest_submission() as u64 / 2;
        limits.wal_extent =
            limits.wal_extent.min(ring.extent_of(ring.entries_in(quarter as usize)));
        Self {
            ring,
            open,
            limits,
            pipeline,
            released: start.position,
            proven: end,
            written: end,
            in_flight: VecDeque::with_capacity(pipeline.depth),
            forming: VecDeque::with_capacity(pipeline.depth),
            starts: VecDeque::with_capacity(
                (limits.wal_extent.0 / u64::from(ring.block_size)) as usize,
            ),
            echoes: VecDeque::new(),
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
        (self.used() + self.ring.extent_of(entry_bytes)).0 <= self.ring.extent.length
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

    /// The group that is next to be written, if none is in flight.
    pub fn lone_group(&self) -> Option<GroupSequence> {
        (self.in_flight.is_empty() && self.forming.len() == 1).then_some(self.written.sequence)
    }

    /// Whether every group is proven.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.forming.is_empty()
    }

    /// Adds a submission to the last group, or to a new one, and returns the bytes that its
    /// entries must fill. Returns `None` if the pool has no memory now. The ring must have room.
    #[inline(always)]
    pub fn join(
        &mut self,
        pool: &mut Pool,
        cost: Cost,
        memory: Memory,
    ) -> io::Result<Option<&mut [u8]>> {
        let ring = &self.ring;
        let has_room = |group: &Forming| {
            !group.closed
                && ring.may_join(&self.limits, group.cost, cost)
                && ring.extent_of(group.cost.entry_bytes + cost.entry_bytes).0 as usize
                    <= group.buffer.len()
        };
        if !self.forming.back().is_some_and(has_room) && !self.make_room(pool, cost, memory)? {
            return Ok(None);
        }
        Ok(self.forming.back_mut().map(|group| {
            let before = group.cost.entry_bytes;
            if HEADER + before >= group.next_block && cost.entry_bytes > 0 {
                self.starts.push_back((HEADER + before) as u32);
                group.starts += 1;
                group.next_block = ((HEADER + before) | (self.ring.block_size as usize - 1)) + 1;
            }
            group.cost = group.cost + cost;
            self.promised += WalExtent(
                self.ring.extent_of(group.cost.entry_bytes).0 - self.ring.extent_of(before).0,
            );
            let (target, rest) = group.buffer[HEADER + before..].split_at_mut(cost.entry_bytes);
            prefetch(
                rest.get(LOOK_AHEAD..LOOK_AHEAD + cost.entry_bytes.min(LOOK_AHEAD))
                    .unwrap_or_default(),
            );
            target
        }))
    }

    /// Gives the last group a larger buffer, or begins a new one. Returns false without memory.
    fn make_room(&mut self, pool: &mut Pool, cost: Cost, memory: Memory) -> io::Result<bool> {
        let (ring, limits) = (self.ring, self.limits);
        // What fills the pool of an empty log is records that readers keep, and may keep for ever.
        let memory = if self.used().0 == 0 { Memory::Counted } else { memory };
        let joins =
            |group: &&mut Forming| !group.closed && ring.may_join(&limits, group.cost, cost);
        match self.forming.back_mut().filter(joins) {
            Some(group) => {
                let after = ring.extent_of(group.cost.entry_bytes + cost.entry_bytes);
                let ample = (group.buffer.len() * 2).min(limits.wal_extent.0 as usize);
                let Some(mut larger) = take(pool, after, ample, memory)? else { return Ok(false) };
                let filled = HEADER + group.cost.entry_bytes;
                larger[..filled].copy_from_slice(&group.buffer[..filled]);
                group.buffer = larger;
            }
            None => {
                let extent = ring.extent_of(cost.entry_bytes);
                let ample = (self.last_extent * 2).min(LARGEST_FIRST_BUFFER);
                let ample = if self.last_extent > ring.block_size as usize { ample } else { 0 };
                let Some(buffer) = take(pool, extent, ample, memory)? else { return Ok(false) };
                self.close();
                self.promised += ring.extent_of(0);
                let (cost, closed, starts, bodies) = Default::default();
                let next_block = ring.block_size as usize;
                self.forming.push_back(Forming {
                    buffer,
                    cost,
                    closed,
                    starts,
                    next_block,
                    bodies,
                });
            }
        }
        Ok(true)
    }

    /// Makes the last group's acknowledgement wait for a barrier of bodies, whose writes have
    /// all completed.
    pub fn depend_on(&mut self, bodies: Barrier) {
        self.forming.back_mut().expect("the references have joined").bodies.push(bodies);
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

    /// Whether the log is idle and its last entries are above the newest watermark.
    pub fn needs_seal(&self) -> bool {
        self.needs_seal && self.is_idle()
    }

    /// Adds an empty group, which carries the watermark to the end. If there is no room for it,
    /// a checkpoint is under way, and that does as much.
    pub fn seal(&mut self, pool: &mut Pool) {
        self.needs_seal = false;
        if self.has_room(0) {
            // Without memory there is no seal, which is no worse than a crash a moment sooner.
            let _ = self.join(pool, Cost::default(), Memory::Counted);
        }
    }

    /// Whether [`write`](Self::write) would submit anything.
    pub fn can_write(&self) -> bool {
        let Some(group) = self.forming.front() else { return false };
        let ripe = group.closed
            || !group.bodies.is_empty()
            || group.cost.entry_bytes >= self.pipeline.overlap_from;
        self.in_flight.is_empty()
            || (ripe
                && self.in_flight.len() < self.pipeline.depth
                && self.in_flight.iter().all(|earlier| earlier.failure.is_none()))
    }

    /// Submits the groups for which the pipeline has room. Their completions carry `tag`, and
    /// need no attention.
    pub fn write(&mut self, queue: &mut Queue, tag: u64) {
        while self.can_write() {
            let Some(Forming { mut buffer, cost, starts, mut bodies, .. }) =
                self.forming.pop_front()
            else {
                return;
            };
            let (extent, filled) =
                (self.ring.extent_of(cost.entry_bytes), HEADER + cost.entry_bytes);
            buffer.truncate(extent.0 as usize);
            buffer[filled..].fill(0);
            let (start, watermark) = (self.written, self.proven.sequence);
            let (entries, rest) = buffer[HEADER..].split_at_mut(cost.entry_bytes);
            let (padding, map) = rest.split_at_mut(rest.len() - map::length(&self.ring, filled));
            let starts = self.starts.drain(..starts);
            let checksums = map::write(&self.ring, (self.open, start), entries, starts, map);
            let (entries, echoed) =
                ((entries.len(), checksums), echo::write(&mut self.echoes, padding));
            let header = Header::new(&self.ring, self.open, start, watermark, entries, echoed);
            buffer[..HEADER].copy_from_slice(header.as_bytes());
            self.written = header.end(&self.ring);
            self.promised -= extent;
            (self.last_extent, self.last_body_work) = (buffer.len(), cost.body_work);
            self.needs_seal = cost.entry_bytes > 0 || watermark < start.sequence;

            let bytes = buffer.freeze();
            let entries = bytes.slice(HEADER..filled);
            let barrier = queue.barrier(Priority::Urgent);
            let write = Command::write_extents(self.ring.extents(start.position, extent.0), bytes);
            // Bodies need a flush in any case, and that covers a plain write too.
            let has_bodies = !bodies.is_empty();
            let write = if has_bodies { write } else { write.durable() };
            queue.submit(write.under(&barrier).tag(tag));
            bodies.push(barrier);
            self.in_flight.push_back(InFlight {
                group: Group { start, end: self.written, watermark, entries },
                barriers: bodies,
                has_bodies,
                proofs: Default::default(),
                failure: None,
            });
        }
    }

    /// The next group, once it and all before it are durable. The proofs of its bodies are added
    /// to `proofs`. After an error the log is of no more use.
    pub fn prove(
        &mut self,
        queue: &mut Queue,
        proofs: &mut Vec<Proof>,
    ) -> Result<Option<Group>, IoError> {
        self.in_flight.iter_mut().for_each(|group| group.prove(queue));
        if let Some(error) = self.in_flight.front().and_then(|first| first.failure) {
            return Err(error);
        }
        let Some(first) = self.in_flight.pop_front_if(|first| first.barriers.is_empty()) else {
            return Ok(None);
        };
        proofs.extend(first.proofs);
        self.proven = first.group.end;
        Ok(Some(first.group))
    }

    /// Lets the ring be overwritten up to `mark`, which every superblock copy must have passed.
    pub fn release(&mut self, mark: Mark) {
        debug_assert!((self.released..=self.proven.position).contains(&mark.position));
        self.released = mark.position;
        while self.echoes.pop_front_if(|echo| echo.group < mark.sequence).is_some() {}
        self.needs_seal &= mark != self.written;
    }
}

/// A buffer of `ample` bytes if there is one, and of `needed` bytes otherwise.
fn take(
    pool: &mut Pool,
    needed: WalExtent,
    ample: usize,
    memory: Memory,
) -> io::Result<Option<Buffer>> {
    let needed = needed.0 as usize;
    if ample > needed
        && let Some(buffer) = pool.take(ample)?
    {
        return Ok(Some(buffer));
    }
    match memory {
        Memory::WithinLimit => pool.take(needed),
        Memory::Counted => pool.take_past_limit(needed).map(Some),
    }
}
