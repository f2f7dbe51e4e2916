//! Finds the entry that holds an offset or a time.
//!
//! Entries carry their own offsets and times, so the log is its own index, and is searched.

use std::io;

use super::index::Boundary;
use super::replica::Replica;
use super::storage::Chunk;
use crate::entry::{Entry, Payload};
use crate::time::Time;

/// The applied entry with the record at `offset`. If that is purged or lost, the next offset that is not.
pub(super) async fn entry_with_offset(
    replica: &Replica,
    offset: u64,
) -> io::Result<Result<Entry, u64>> {
    let (low, high) = replica.bounds();
    let (mut low, mut high) = replica.index().narrow(offset, low, high);
    // Interpolation hits an even log at once. Bisecting every other time bounds an uneven one.
    let mut interpolates = true;
    while low.index < high.index && (low.offset..high.offset).contains(&offset) {
        let (entries, records) = (high.index - low.index, high.offset - low.offset);
        let share = u128::from(entries) * u128::from(offset - low.offset) / u128::from(records);
        let probe = low.index + if interpolates { share as u64 } else { entries / 2 };
        interpolates = !interpolates;
        let Some(entry) = first_with_payload(replica, probe, high.index).await? else {
            high.index = probe;
            continue;
        };
        let offsets = Payload::of(&entry).map(Payload::offsets).unwrap_or_default();
        replica.index().note(probe, offsets.start);
        if offset < offsets.start {
            high = Boundary { index: probe, offset: offsets.start };
        } else if offset >= offsets.end {
            low = Boundary { index: entry.log_id.index + 1, offset: offsets.end };
        } else {
            return Ok(Ok(entry));
        }
    }
    Ok(Err(if offset < low.offset { low.offset } else { high.offset }))
}

/// The offset of the first record in the log of `time` or later, or the end.
pub(super) async fn offset_at_time(replica: &Replica, time: Time) -> io::Result<u64> {
    let (Boundary { index: mut low, .. }, mut high) = replica.bounds();
    while low < high.index {
        let probe = low.midpoint(high.index);
        match first_with_payload(replica, probe, high.index).await?.as_ref().and_then(Payload::of) {
            Some(payload) if payload.time() < time => low = probe + 1,
            // Imported records have times of their own.
            Some(Payload::Round(round))
                if round.each().next().is_some_and(|(first, _)| first < time) =>
            {
                return Ok(round.first_offset
                    + round.each().take_while(|(own, _)| *own < time).count() as u64);
            }
            Some(payload) => high = Boundary { index: probe, offset: payload.offsets().start },
            None => high.index = probe,
        }
    }
    Ok(high.offset)
}

/// The first of these entries that is ours, and not one of Raft's own.
async fn first_with_payload(
    replica: &Replica,
    mut index: u64,
    end: u64,
) -> io::Result<Option<Entry>> {
    while index < end {
        index = 1 + match replica.log().read(index..end, 1).await? {
            Chunk::Gap(last) => last.index,
            Chunk::Entries(entries) => {
                match entries.into_iter().next().ok_or(io::ErrorKind::NotFound)? {
                    entry if Payload::of(&entry).is_some() => return Ok(Some(entry)),
                    _ => index,
                }
            }
        };
    }
    Ok(None)
}
