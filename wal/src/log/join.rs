//! How submissions come together in groups.

use std::io;

use barelog_nvme::{Barrier, Buffer, Command, Pool, prefetch};

use super::Log;
use crate::group::Forming;
use crate::sizes::HEADER;
use crate::{BodyWork, Cost, WalExtent};

/// The most that a new group's buffer begins with. It doubles as the group grows.
const LARGEST_FIRST_BUFFER: usize = 1 << 20;

/// A group's buffer was last used half a ring ago, so it is fetched this far ahead of its entries.
const LOOK_AHEAD: usize = 1024;

/// Whether joining may pass the limit of the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// No: the submission can still be refused.
    WithinLimit,
    /// Yes: the submission was admitted earlier, and its memory counted then.
    Counted,
}

impl Log {
    /// If the log [needs a seal](Self::needs_seal), adds an empty group, which carries the watermark to
    /// the end.
    pub fn seal(&mut self, pool: &mut Pool) {
        if self.needs_seal() {
            self.needs_seal = false;
            // Without memory there is no seal, which is no worse than a crash a moment sooner.
            let _ = self.join(pool, Cost::default(), Memory::Counted);
        }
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
        let Some(group) = self.forming.back_mut() else { return Ok(None) };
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
            rest.get(LOOK_AHEAD..LOOK_AHEAD + cost.entry_bytes.min(LOOK_AHEAD)).unwrap_or_default(),
        );
        Ok(Some(target))
    }

    /// Gives the last group a larger buffer, or begins a new one. Returns false without memory.
    fn make_room(&mut self, pool: &mut Pool, cost: Cost, memory: Memory) -> io::Result<bool> {
        let (ring, limits) = (&self.ring, self.limits);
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
                if let Some(last) = self.forming.back_mut() {
                    last.closed = true;
                }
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
                    pack: None,
                });
            }
        }
        Ok(true)
    }

    /// Gives the next group to be written other entries, which refer to a pack that holds most of
    /// its records. It makes that group if there is none. `buffer` has the
    /// [extent](crate::Ring::extent_of) of the entries, and `ends` says where each entry ends.
    pub fn replace_next(
        &mut self,
        mut buffer: Buffer,
        (entries, ends): (&[u8], &[u32]),
        pack: Command,
        pack_length: usize,
    ) {
        buffer[HEADER..][..entries.len()].copy_from_slice(entries);
        let mut cost = Cost { entry_bytes: entries.len(), body_work: BodyWork(pack_length as u64) };
        let (closed, bodies) = self.forming.pop_front().map_or_else(Default::default, |old| {
            self.promised -= self.ring.extent_of(old.cost.entry_bytes);
            self.starts.drain(..old.starts);
            cost.body_work += old.cost.body_work;
            (old.closed, old.bodies)
        });
        self.promised += self.ring.extent_of(entries.len());

        let (block, later) = (self.ring.block_size as usize, self.starts.len());
        let mut next_block = block;
        for start in ends
            .iter()
            .map(|&end| HEADER + end as usize)
            .filter(|&start| start < HEADER + entries.len())
        {
            if start >= next_block {
                self.starts.push_back(start as u32);
                next_block = (start | (block - 1)) + 1;
            }
        }
        self.starts.rotate_left(later);
        let (starts, pack) = (self.starts.len() - later, Some(pack));
        self.forming.push_front(Forming { buffer, cost, closed, starts, next_block, bodies, pack });
    }

    /// Makes the last group's acknowledgement wait for a barrier of bodies, whose writes have
    /// all completed.
    pub fn depend_on(&mut self, bodies: Barrier) {
        let group = self.forming.back_mut().expect("the references have joined");
        if group.bodies.is_empty() {
            group.bodies = self.spare_barriers.pop().unwrap_or_default();
        }
        group.bodies.push(bodies);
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
