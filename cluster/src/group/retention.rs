//! The primary's part in a partition's limits of age and size. It logs what it finds, so every replica
//! drops the same records.

use std::io;
use std::sync::Mutex;

use super::replica::Replica;
use super::search;
use super::storage::{CHUNK_BYTES, Chunk};
use crate::command::Command;
use crate::entry::Payload;
use crate::state::{Partition, Sizes};
use crate::sync::lock;
use crate::time::Time;

/// A record may outlive its age by this share of it, so that a trim drops many at once.
const SLACK: u64 = 32;

#[derive(Default)]
pub(super) struct Retention {
    /// No record that is kept is older.
    oldest: Mutex<Time>,
}

impl Retention {
    pub(super) fn is_due(&self, replica: &Replica) -> bool {
        let applied = replica.applied();
        let Some(partition) = applied.state.partition().filter(|found| found.first < found.next)
        else {
            return false;
        };
        let has_expired = |age: u64| {
            lock(&self.oldest).0.saturating_add(age).saturating_add(age / SLACK) < Time::now().0
        };
        partition.unmeasured().is_some() || max_age(partition).is_some_and(has_expired)
    }

    /// The command that a limit calls for, if any.
    pub(super) async fn command(&self, replica: &Replica) -> io::Result<Option<Command>> {
        let Some((policy, age, unmeasured)) = replica
            .applied()
            .state
            .partition()
            .map(|found| (found.policy, max_age(found), found.unmeasured()))
        else {
            return Ok(None);
        };
        if let Some((offsets, limit)) = unmeasured.zip(policy.max_bytes) {
            return measure(replica, offsets, limit.get()).await.map(Some);
        }
        let Some(age) = age else { return Ok(None) };
        let cutoff = Time(Time::now().0.saturating_sub(age));
        let young = search::offset_at_time(replica, cutoff).await?;
        if young > replica.applied().state.offsets().start {
            return Ok(Some(Command::Expire(young, policy)));
        }
        let entry = search::entry_with_offset(replica, young).await?.ok();
        let Some(Payload::Round(round)) = entry.as_ref().and_then(Payload::of) else {
            return Ok(None);
        };
        *lock(&self.oldest) = round
            .each()
            .nth((young - round.first_offset) as usize)
            .map_or(cutoff, |(time, _)| time);
        Ok(None)
    }
}

/// In microseconds.
fn max_age(partition: &Partition) -> Option<u64> {
    partition.policy.max_age_ms.map(|age| age.get().saturating_mul(1000))
}

/// Reads the sizes of records that were appended before the limit was set.
async fn measure(
    replica: &Replica,
    offsets: std::ops::Range<u64>,
    limit: u64,
) -> io::Result<Command> {
    let (mut sizes, (low, high)) = (Sizes::from_offset(offsets.start), replica.bounds());
    let mut index = search::entry_with_offset(replica, offsets.start)
        .await?
        .map_or(low.index, |entry| entry.log_id.index);
    'log: loop {
        let entries = match replica.log().read(index..high.index, CHUNK_BYTES).await? {
            Chunk::Entries(entries) if entries.is_empty() => break,
            Chunk::Entries(entries) => entries,
            Chunk::Gap(last) => {
                index = last.index + 1;
                continue;
            }
        };
        index += entries.len() as u64;
        for entry in &entries {
            let Some(Payload::Round(round)) = Payload::of(entry) else { continue };
            let mut end = round.first_offset;
            for records in round.records() {
                end += records.count();
                if end > offsets.end {
                    break 'log;
                } else if end > offsets.start {
                    sizes.add(end, records.size().max(1) as u64, limit);
                    sizes.enforce(limit);
                }
            }
        }
    }
    sizes.add(offsets.end, 0, limit);
    let (from, runs) = sizes.into_runs();
    Ok(Command::Measured(from, runs))
}
