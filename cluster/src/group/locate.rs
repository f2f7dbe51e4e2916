//! Finds the entry that holds an offset or a time.
//!
//! Entries carry their own offsets and times, so the log is its own index, and is searched.

use std::io;
use std::sync::{Mutex, PoisonError};

use openraft::LogIdOptionExt;

use super::entry::{Command, Entry};
use super::replica::Replica;
use crate::names::Time;

/// The boundary before an entry, and the offset that the next record had there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Landmark {
    index: u64,
    offset: u64,
}

/// Boundaries that were seen lately, in order. When there are too many every other one goes, so
/// they are dense where entries are applied or read, and sparse elsewhere.
#[derive(Default)]
pub(super) struct Landmarks(Mutex<Vec<Landmark>>);

impl Landmarks {
    const MOST: usize = 512;

    pub(super) fn note(&self, index: u64, offset: u64) {
        let mut marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if marks.len() == Self::MOST {
            *marks = marks.iter().copied().skip(1).step_by(2).collect();
        }
        if let Err(place) = marks.binary_search(&Landmark { index, offset }) {
            marks.insert(place, Landmark { index, offset });
        }
    }

    /// Moves the bounds as close to `offset` as is known.
    fn narrow(&self, offset: u64, low: Landmark, high: Landmark) -> (Landmark, Landmark) {
        let marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, after) = marks.split_at(marks.partition_point(|mark| mark.offset <= offset));
        (
            before.last().map_or(low, |&mark| mark.max(low)),
            after.first().map_or(high, |&mark| mark.min(high)),
        )
    }
}

impl Replica {
    /// The applied entry with the record at `offset`, or `None` if the log has lost it to a trim.
    pub(super) async fn locate(&self, offset: u64) -> io::Result<Option<Entry>> {
        let (low, high) = self.bounds();
        let (mut low, mut high) = self.landmarks.narrow(offset, low, high);
        // Interpolation hits an even log at once. Taking turns with halving bounds an uneven one.
        let mut interpolates = true;
        while low.index < high.index && (low.offset..high.offset).contains(&offset) {
            let (entries, records) = (high.index - low.index, high.offset - low.offset);
            let share = u128::from(entries) * u128::from(offset - low.offset) / u128::from(records);
            let probe = low.index + if interpolates { share as u64 } else { entries / 2 };
            interpolates = !interpolates;
            let Some(entry) = self.command_from(probe, high.index).await? else {
                high.index = probe;
                continue;
            };
            let offsets = Command::of(&entry).map(Command::offsets).unwrap_or_default();
            self.landmarks.note(probe, offsets.start);
            if offset < offsets.start {
                high = Landmark { index: probe, offset: offsets.start };
            } else if offset >= offsets.end {
                low = Landmark { index: entry.log_id.index + 1, offset: offsets.end };
            } else {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The offset of the first record in the log of `time` or later, or the end.
    pub(super) async fn offset_at(&self, time: Time) -> io::Result<u64> {
        let (Landmark { index: mut low, .. }, mut high) = self.bounds();
        while low < high.index {
            let probe = low.midpoint(high.index);
            match self.command_from(probe, high.index).await?.as_ref().and_then(Command::of) {
                Some(command) if command.time() < time => low = probe + 1,
                Some(command) => high = Landmark { index: probe, offset: command.offsets().start },
                None => high.index = probe,
            }
        }
        Ok(high.offset)
    }

    /// The two ends of what is kept and applied.
    fn bounds(&self) -> (Landmark, Landmark) {
        let low =
            self.base.borrow().as_ref().map_or(Landmark { index: 0, offset: 0 }, |base| Landmark {
                index: base.log_id.index + 1,
                offset: Command::of(base).map_or(0, |image| image.offsets().end),
            });
        let applied = self.applied.borrow();
        (low, Landmark { index: applied.last.next_index(), offset: applied.state.offsets().end })
    }

    /// The first of these entries that is ours, and not one of Raft's own.
    async fn command_from(&self, start: u64, end: u64) -> io::Result<Option<Entry>> {
        for index in start..end {
            match self.log.entry(index).await? {
                Some(entry) if Command::of(&entry).is_none() => {}
                Some(entry) => return Ok(Some(entry)),
                None => return Err(io::ErrorKind::NotFound.into()),
            }
        }
        Ok(None)
    }
}
