//! Doubles a WAL that is too small for its load, and takes one back to its smallest size.
//!
//! New parts come from the area, and are written through first, since a durable write to an
//! unwritten extent costs double. A checkpoint's superblock then puts them at the end of the lap
//! that it begins in. Until both copies have that, no group passes the end of that lap, so each
//! group lies at the same address under the old superblock and the new.

use std::mem;
use std::time::Duration;

use barelog_nvme::{Command, Extent, Extents, IoError, Pool};
use barelog_segments::Place;
use barelog_wal::Log;

use crate::format::superblock::{GrowingWal, Superblock};
use crate::storage::{Storage, Tag};
use crate::write::Writes;

/// The WAL grows if half of it fills in less time than this, since checkpoints then take a
/// noticeable part of the device's time.
const QUICK: Duration = Duration::from_millis(125);
/// It also grows once the store holds this many times its size. A larger WAL gives longer spans.
const RECORDS_PER_WAL: u64 = 8;
const ZEROS: u64 = 256 << 10;
/// The most parts that one doubling adds.
const MOST_NEW_PARTS: usize = 8;

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// It waits for the file to grow, which it may have asked to only for want of long free runs.
    Wanted { for_long_runs: bool },
    /// So many bytes of the place are written or with the device.
    Zeroing { place: Place, done: u64, in_flight: bool },
    /// The next checkpoint that can will add it.
    Ready(Place),
    /// The next checkpoint, if the WAL is empty then, drops all parts but the head.
    Shrinking,
    /// It could not grow, and a submission that waits for that has yet to hear of it.
    Failed(Option<IoError>),
}

#[derive(Default)]
pub(crate) struct WalSize(State);

impl WalSize {
    /// Asks for a doubling, unless the WAL is at its limit or is changing already.
    pub(super) fn want_more(&mut self, superblock: &Superblock) {
        if matches!(self.0, State::Idle | State::Failed(_) | State::Shrinking)
            && step_for(superblock) > 0
        {
            self.0 = State::Wanted { for_long_runs: false };
        }
    }

    /// Does the same for a WAL that has filled by half in this time, if that was too soon.
    pub(super) fn review(
        &mut self,
        superblock: &Superblock,
        storage: &Storage,
        filled_in: Duration,
    ) {
        if filled_in < QUICK || storage.used() >= RECORDS_PER_WAL * superblock.ring().length() {
            self.want_more(superblock);
        }
    }

    pub(super) fn want_smallest(&mut self) {
        if matches!(self.0, State::Idle | State::Failed(_)) {
            self.0 = State::Shrinking;
        }
    }

    /// Whether the last doubling has failed since the last call, and with which write's error.
    pub(super) fn take_failure(&mut self) -> Option<Option<IoError>> {
        let State::Failed(cause) = self.0 else { return None };
        self.0 = State::Idle;
        Some(cause)
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.0, State::Ready(_))
    }

    pub(super) fn is_growing(&self) -> bool {
        matches!(self.0, State::Wanted { .. } | State::Zeroing { .. })
    }

    /// Whether [`advance`](Self::advance) has something to do that no completion announces.
    pub(super) fn is_due(&self, storage: &Storage) -> bool {
        match self.0 {
            State::Wanted { .. } => !storage.wants_to_grow(),
            State::Zeroing { in_flight, .. } => !in_flight,
            _ => false,
        }
    }

    /// Finds the new parts, and writes them. Returns whether that has just ended, well or not.
    pub(super) fn advance(
        &mut self,
        superblock: &Superblock,
        storage: &mut Storage,
        writes: &Writes,
        pool: &mut Pool,
    ) -> bool {
        match &mut self.0 {
            State::Wanted { for_long_runs: true } if storage.wants_to_grow() => return false,
            &mut State::Wanted { for_long_runs } => {
                // Half as much again stays for the records.
                let step = step_for(superblock);
                let spare = writes.spare(storage).min(storage.space.free() as i64)
                    - (step + step / 2) as i64;
                if spare < 0 && storage.grow_ahead(spare) {
                    return false;
                }
                let place = (spare >= 0).then(|| storage.space.allocate(step as usize)).flatten();
                self.0 = match place {
                    Some(place) if place.extents().len() <= MOST_NEW_PARTS => {
                        storage.wal_parts += step;
                        State::Zeroing { place, done: 0, in_flight: false }
                    }
                    Some(place) => {
                        storage.space.release_place(&place);
                        let grows = !for_long_runs && storage.grow_ahead(-(step as i64));
                        if grows {
                            State::Wanted { for_long_runs: true }
                        } else {
                            State::Failed(None)
                        }
                    }
                    None => State::Failed(None),
                };
            }
            State::Zeroing { place, done, in_flight: in_flight @ false } => {
                let length = ZEROS.min(place.length() as u64 - *done);
                // Without memory for zeros the parts stay unwritten, which costs only speed.
                let Some(mut zeros) =
                    (length > 0).then(|| pool.take_past_limit(length as usize).ok()).flatten()
                else {
                    self.0 = State::Ready(place.clone());
                    return true;
                };
                zeros.fill(0);
                let extents =
                    Extents::from_iter(place.parts(*done as usize..(*done + length) as usize));
                storage.queue.submit(
                    Command::write_extents(extents, zeros.freeze()).tag(Tag::WalPart.into()),
                );
                (*done, *in_flight) = (*done + length, true);
                return false;
            }
            _ => return false,
        }
        matches!(self.0, State::Failed(_))
    }

    pub(super) fn finish_write(&mut self, result: Result<(), IoError>, storage: &mut Storage) {
        let State::Zeroing { place, in_flight, .. } = &mut self.0 else { return };
        *in_flight = false;
        if let Err(error) = result {
            tracing::warn!(%error, "the WAL keeps its size");
            storage.wal_parts -= place.length() as u64;
            storage.set_aside(place.clone());
            self.0 = State::Failed(Some(error));
        }
    }

    /// Gives a checkpoint's superblock the new size, if the log can wait for its publication.
    pub(super) fn apply(&self, next: &mut Superblock, log: &mut Log) {
        let (limit, position) = (next.wal_limit(), next.wal.position);
        match &self.0 {
            State::Ready(place) => {
                let (mut parts, base) = log.ring().parts_from(position);
                if log.stop_at(base + log.ring().length()) {
                    parts.extend(place.extents());
                    next.growing_wal = Some(GrowingWal::new(limit, base, &parts));
                }
            }
            State::Shrinking if next.wal_parts().next().is_some() && log.stop_at(position) => {
                next.growing_wal = Some(GrowingWal::smallest(limit, position));
            }
            _ => {}
        }
    }

    /// Has the log go on under a superblock that is published. Returns the parts that it dropped.
    pub(super) fn adopt(
        &mut self,
        published: &Superblock,
        log: &mut Log,
        storage: &mut Storage,
    ) -> Vec<Extent> {
        let (old, new) = (log.ring().clone(), published.ring());
        let mut dropped = Vec::new();
        if new.length() < old.length() {
            dropped.extend(old.parts_from(published.wal.position).0);
            dropped.retain(|part| *part != published.wal_head());
            storage.wal_parts -= old.length() - new.length();
        }
        if new.length() != old.length() {
            tracing::debug!(size = new.length(), "the WAL has a new size");
        }
        self.0 = match mem::take(&mut self.0) {
            State::Ready(_) if new.length() > old.length() => State::Idle,
            State::Shrinking if new.length() < old.length() => State::Idle,
            other => other,
        };
        log.set_ring(new);
        dropped
    }

    /// Gives up on the smallest size, if no checkpoint has brought it about.
    pub(super) fn stop_shrinking(&mut self) {
        if matches!(self.0, State::Shrinking) {
            self.0 = State::Idle;
        }
    }
}

/// What the next doubling adds.
fn step_for(superblock: &Superblock) -> u64 {
    let length = superblock.ring().length();
    let has_room = superblock.wal_parts().count() + MOST_NEW_PARTS < GrowingWal::MOST_PARTS;
    if has_room { length.min(superblock.wal_limit() - length) } else { 0 }
}
