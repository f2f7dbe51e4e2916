//! The true age of records whose times are ahead of the clock.
//!
//! A partition's times never decrease, so one record from the future gives its time to all that
//! follow. Retention then notes, in the partition's metadata, where its end was at which time of
//! the clock. Such a *sample* says that all records before its offset are at least that old.

use std::time::Duration;

use barelog_segments::{Offset, Timestamp};

use crate::metadata::Kind;
use crate::partition::Partition;

/// Times that are ahead by less than this delay an expiry by too little to matter.
const TOLERANCE: Duration = Duration::from_secs(60);
/// How many samples cover `max_age`. A record outlives its age by at most the time between two.
const SAMPLES: u32 = 16;

/// A key of a sample with its offset, or with `None` if the sample is to go.
pub(super) type SampleEdit = (Box<[u8]>, Option<Offset>);

/// How far the partition's times are ahead of the clock, if that is enough to matter.
pub(crate) fn lead_over_clock(partition: &Partition, now: Timestamp) -> Option<Duration> {
    let lead = Duration::from_micros(partition.durable.timestamp.0.saturating_sub(now.0));
    (lead > TOLERANCE).then_some(lead)
}

fn key(time: Timestamp) -> Box<[u8]> {
    // Big-endian, so that the keys are in the order of their times.
    Kind::Age.key(&time.0.to_be_bytes())
}

/// The offset before which the samples show all records to be older than `max_age`, and the edits
/// that keep the samples current. The records before `end` are durable, and will not be truncated
/// by anything in flight.
pub(super) fn review(
    partition: &Partition,
    end: Offset,
    now: Timestamp,
    max_age: Duration,
) -> (Offset, Vec<SampleEdit>) {
    let age = |time: Timestamp| now.0.checked_sub(time.0).map(Duration::from_micros);
    let samples = partition.marks(Kind::Age).filter_map(|(name, offset)| {
        Some((Timestamp(u64::from_be_bytes(name.try_into().ok()?)), offset))
    });
    let (mut kept, mut edits) = (Vec::<(Timestamp, Offset)>::new(), Vec::new());
    for (time, offset) in samples {
        // One from the future was taken while the clock was wrong.
        if age(time).is_none() || offset <= partition.durable.first {
            edits.push((key(time), None));
            continue;
        }
        // Of those that have expired behind a hold, the newest says all.
        if age(time) > Some(max_age) {
            edits.extend(kept.drain(..).map(|(time, _)| (key(time), None)));
        }
        kept.push((time, offset));
    }

    let due = |&(time, offset): &(Timestamp, Offset)| {
        offset < end && age(time) >= Some(max_age / SAMPLES)
    };
    if lead_over_clock(partition, now).is_some()
        && end > partition.durable.first
        && kept.last().is_none_or(due)
    {
        edits.push((key(now), Some(end)));
    }
    let expired = kept.first().filter(|(time, _)| age(*time) > Some(max_age));
    (expired.map_or(Offset(0), |&(_, offset)| offset), edits)
}
