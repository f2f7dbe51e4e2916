//! Grows a file ahead of need, and cuts it short. New space is used only once its growth is proven.

use std::time::Duration;

use barelog_nvme::{
    Action, Address, Barrier, Clock, Command, Extent, Geometry, IoError, Priority, Queue, Verdict,
};
use barelog_segments::{Space, Usage};

use super::Tag;
use crate::format::superblock::Superblock;

const SMALLEST_STEP: u64 = 512 << 10;
const LARGEST_STEP: u64 = 256 << 20;
/// How long a file system that had not one block to give is taken to be full.
const FULL_FOR: Duration = Duration::from_millis(250);

/// How much a file with an area of this length grows at once. A small one doubles.
pub(crate) fn growth_step(area: u64) -> u64 {
    (area / 8).max(area.min(4 << 20)).clamp(SMALLEST_STEP, LARGEST_STEP)
}

fn cap_of(geometry: &Geometry, superblock: &Superblock) -> Address {
    let (most, block) = (
        if geometry.growable { i64::MAX as u64 / 2 } else { geometry.size },
        superblock.format().block(),
    );
    Address(most.min(superblock.max_size.unwrap_or(most)) / block * block)
}

enum State {
    Idle,
    /// By this many bytes.
    Wanted(u64),
    Growing(Barrier, Extent),
    Truncating,
    /// With the error of the last try.
    FullUntil(Duration, IoError),
}

pub(super) struct Growth {
    state: State,
    block: u64,
    /// The store never passes this.
    cap: Address,
    growable: bool,
    /// Space that was given back to the file system. It is taken again before the file grows.
    holes: Usage,
    in_holes: u64,
}

impl Growth {
    pub(super) fn new(geometry: &Geometry, superblock: &Superblock) -> Self {
        Self {
            state: State::Idle,
            block: superblock.format().block(),
            cap: cap_of(geometry, superblock),
            growable: geometry.growable,
            holes: Usage::default(),
            in_holes: 0,
        }
    }

    pub(super) fn cap(&self) -> Address {
        self.cap
    }

    /// Returns whether the cap has risen.
    pub(super) fn set_cap(&mut self, geometry: &Geometry, superblock: &Superblock) -> bool {
        let earlier = self.cap;
        self.cap = earlier.max(cap_of(geometry, superblock));
        self.cap > earlier
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Wanted(_) | State::Growing(..) | State::Truncating)
    }

    pub(super) fn is_wanted(&self) -> bool {
        matches!(self.state, State::Wanted(_))
    }

    /// Why the file could not grow, if that was no lack of space.
    pub(super) fn failure(&self) -> Option<IoError> {
        match self.state {
            State::FullUntil(_, error) if !error.status.is_out_of_space() => Some(error),
            _ => None,
        }
    }

    pub(super) fn add_hole(&mut self, extent: Extent) {
        self.holes.add(extent);
        self.in_holes += extent.length;
    }

    pub(super) fn in_holes(&self) -> u64 {
        self.in_holes
    }

    fn step(&self, space: &Space) -> u64 {
        growth_step(space.area().length - self.in_holes)
    }

    /// Cuts the file off at `end`, unless it is growing again.
    pub(super) fn truncate(&mut self, queue: &mut Queue, end: Address) {
        let size = Address(queue.geometry().size);
        if !self.is_active() && end < size {
            queue.submit(Command::shrink(Extent::between(end, size)).tag(Tag::Truncation.into()));
            self.state = State::Truncating;
        }
    }

    pub(super) fn finish_truncation(&mut self, result: Result<(), IoError>) {
        match result {
            Ok(()) => tracing::debug!("the file has shrunk"),
            Err(error) => tracing::warn!(%error, "the file keeps its length"),
        }
        self.state = State::Idle;
    }

    /// The spare space to keep at hand. For a file it is well above where it grows.
    pub(super) fn margin(&self, space: &Space) -> u64 {
        if self.growable { self.step(space) } else { space.area().length / 8 }
    }

    /// Where at most `bytes` more can be had.
    fn next_extent(&self, space: &Space, bytes: u64) -> Extent {
        let beyond = Extent::between(space.area().end(), self.cap.max(space.area().end()));
        let room = self.holes.extents().next().unwrap_or(beyond);
        Extent::new(room.start, room.length.min(bytes))
    }

    /// Returns whether more space may come.
    #[inline]
    pub(super) fn keep_ahead(&mut self, space: &Space, spare: i64, clock: &dyn Clock) -> bool {
        let step = self.step(space);
        let missing = (step as i64 / 2).saturating_sub(spare);
        match self.state {
            _ if space.area().end() >= self.cap && self.holes.is_empty() => return false,
            State::Wanted(_) | State::Growing(..) | State::Truncating => {}
            _ if missing <= 0 => {}
            State::FullUntil(then, _) if clock.elapsed() < then => return false,
            State::Idle | State::FullUntil(..) => {
                self.state = State::Wanted(step.max(missing as u64).next_multiple_of(self.block));
            }
        }
        true
    }

    /// Returns whether a growth has ended, well or not. An error is that of a flush.
    pub(super) fn advance(
        &mut self,
        queue: &mut Queue,
        space: &mut Space,
        clock: &dyn Clock,
    ) -> Result<bool, IoError> {
        while matches!(self.state, State::Wanted(_) | State::Growing(..)) {
            self.state = match std::mem::replace(&mut self.state, State::Idle) {
                // A store that was copied to a larger device has the room already.
                State::Wanted(_) if !self.growable => {
                    space.extend_to(self.cap);
                    return Ok(true);
                }
                State::Wanted(bytes) => {
                    let extent = self.next_extent(space, bytes);
                    let barrier = queue.barrier(Priority::Normal);
                    queue.submit(Command::grow(extent).under(&barrier));
                    State::Growing(barrier, extent)
                }
                State::Growing(barrier, extent) => match queue.prove(barrier) {
                    Verdict::Pending(barrier) => {
                        self.state = State::Growing(barrier, extent);
                        return Ok(false);
                    }
                    Verdict::Proven(_) if self.holes.overlaps(extent) => {
                        self.holes.remove(extent);
                        self.in_holes -= extent.length;
                        space.release(extent);
                        return Ok(true);
                    }
                    Verdict::Proven(_) => {
                        tracing::debug!(size = extent.end().0, "the file has grown");
                        space.extend_to(extent.end());
                        return Ok(true);
                    }
                    Verdict::Failed(error)
                        if error.action != Action::Grow || error.status.is_device_wide() =>
                    {
                        return Err(error);
                    }
                    // Steps shrink to fit what the file system has left.
                    Verdict::Failed(_) if extent.length > self.block => {
                        State::Wanted((extent.length / 2).next_multiple_of(self.block))
                    }
                    Verdict::Failed(error) => {
                        tracing::debug!(%error, "the file cannot grow");
                        self.state = State::FullUntil(clock.elapsed() + FULL_FOR, error);
                        return Ok(true);
                    }
                },
                other => other,
            };
        }
        Ok(false)
    }
}
