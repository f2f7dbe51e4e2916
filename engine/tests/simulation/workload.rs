//! One life of a store: random calls, each checked against the model as its outcome arrives.

use std::task::Poll;
use std::time::Duration;

use barelog::polled::{Core, Cursor, Partition, Token, Writer};
use barelog::{Batch, Error, Resource, Result};

use crate::model::{Change, Name, Payload, Submission, text_of};
use crate::tally::Event;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Poll,
    Drain,
    Sleep,
    Append,
    AppendMany,
    AppendLarge,
    Trim,
    Truncate,
    Delete,
    SetMetadata,
    Batch,
    Checkpoint,
    OpenCursor,
    Read,
}

pub const ACTS: [(Act, usize); 14] = {
    use Act::*;
    [
        (Poll, 30),
        (Drain, 4),
        (Sleep, 1),
        (Append, 20),
        (AppendMany, 6),
        (AppendLarge, 14),
        (Trim, 3),
        (Truncate, 3),
        (Delete, 1),
        (SetMetadata, 3),
        (Batch, 5),
        (Checkpoint, 3),
        (OpenCursor, 3),
        (Read, 8),
    ]
};
const CHANGES: [Act; 9] = {
    use Act::*;
    [Append, Append, AppendMany, AppendLarge, AppendLarge, Trim, Truncate, SetMetadata, Delete]
};

struct Reader {
    name: Name,
    cursor: Cursor,
    next: u64,
    /// Records that were dropped while it was open. It may have had them at hand.
    dropped: Vec<(u64, Payload)>,
    truncated: bool,
    deleted: bool,
}

pub struct Life<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub core: Core,
    writers: Vec<Option<(Partition, Writer)>>,
    readers: Vec<Reader>,
    checkpoints: Vec<Token>,
    pub halted: bool,
}

impl<'a, 'w> Life<'a, 'w> {
    pub fn new(world: &'a mut World<'w>, core: Core) -> Self {
        let writers = vec![None; world.model.stored.len()];
        Self { world, core, writers, readers: Vec::new(), checkpoints: Vec::new(), halted: false }
    }

    pub fn act(&mut self, act: Act) {
        let name = self.world.random.u8(..self.world.profile.partitions);
        self.world.trace(format_args!("{act:?}"));
        match act {
            Act::Poll => (0..self.world.random.u8(1..5)).for_each(|_| self.core.poll()),
            Act::Drain => self.drain(),
            Act::Sleep => self.core.wait(Duration::from_millis(self.world.random.u64(..200))),
            Act::Batch => self.submit_batch(),
            Act::Checkpoint => match self.core.checkpoint() {
                Ok(token) => self.checkpoints.push(token),
                Err(error) => self.refused(&error, &[]),
            },
            Act::OpenCursor => self.open_cursor(name),
            Act::Read => self.read(),
            _ => {
                if let Some((partition, writer)) = self.writer(name) {
                    let change = self.change(act, partition);
                    self.submit(name, writer, change);
                }
            }
        }
        self.settle();
    }

    /// Polls until every token is resolved.
    pub fn drain(&mut self) {
        for _ in 0..1_000_000 {
            let tokens = self
                .world
                .model
                .undecided
                .iter()
                .filter_map(|submission| submission.token.as_ref());
            if tokens.chain(&self.checkpoints).all(|token| token.outcome().is_some()) {
                return self.settle();
            }
            assert!(!self.core.is_idle(), "the core is idle, and a token is not resolved");
            self.core.wait(Duration::MAX);
        }
        panic!("a token never resolves");
    }

    /// Polls until the core has nothing left to do, not even a seal.
    pub fn rest(&mut self) {
        for _ in 0..1_000_000 {
            if self.core.is_idle() {
                return self.settle();
            }
            self.core.wait(Duration::MAX);
        }
        panic!("the core never comes to rest");
    }

    pub fn writer(&mut self, name: Name) -> Option<(Partition, Writer)> {
        if self.writers[usize::from(name)].is_none() {
            let existed = self.core.existing_partition(&text_of(name)).is_ok();
            let partition = self
                .core
                .partition(&text_of(name))
                .map_err(|error| self.refused(&error, &[]))
                .ok()?;
            if !existed {
                self.world
                    .model
                    .undecided
                    .push(Submission { token: None, changes: vec![(name, Change::Create)] });
            }
            self.writers[usize::from(name)] =
                Some((partition, self.core.writer(partition).unwrap()));
        }
        self.writers[usize::from(name)]
    }

    fn change(&mut self, act: Act, partition: Partition) -> Change {
        let World { random, profile, payloads, .. } = &mut *self.world;
        let first = self.core.offsets(partition).map_or(0, |offsets| offsets.start);
        let next = self.core.next_offset(partition).unwrap_or(0).max(first);
        let mut append = |count: usize, longest: usize, random: &mut fastrand::Rng| {
            let ids = *payloads..*payloads + count as u64;
            *payloads = ids.end;
            Change::Append(
                ids.map(|id| Payload { id, length: random.usize(..=longest) }).collect(),
                None,
            )
        };
        match act {
            Act::Append => append(1, profile.small, random),
            Act::AppendMany => append(random.usize(..12), profile.small / 3, random),
            Act::AppendLarge => {
                let count = random.usize(1..4);
                append(count, 2 * profile.large / count, random)
            }
            Act::Trim if random.bool() => Change::Trim(first + random.u64(..4)),
            Act::Trim => Change::Trim(random.u64(first.saturating_sub(1)..next + 3)),
            Act::Truncate if random.u8(..4) > 0 => {
                Change::Truncate(next.saturating_sub(random.u64(..5)))
            }
            Act::Truncate => Change::Truncate(random.u64(first.saturating_sub(1)..next + 2)),
            Act::Delete => Change::Delete,
            _ => {
                let value = Payload { id: random.u64(..), length: random.usize(..200) }.bytes();
                Change::SetMetadata(vec![random.u8(..4)], (random.u8(..4) > 0).then_some(value))
            }
        }
    }

    pub fn submit(&mut self, name: Name, writer: Writer, mut change: Change) -> bool {
        let core = &mut self.core;
        let admitted = match &change {
            Change::Append(payloads, _) if payloads.len() == 1 => {
                core.append(&writer, &payloads[0].bytes())
            }
            Change::Append(payloads, _) => core.append_many(
                &writer,
                &payloads.iter().map(|payload| payload.bytes()).collect::<Vec<_>>(),
            ),
            &Change::Trim(before) => core.trim(&writer, before),
            &Change::Truncate(from) => core.truncate(&writer, from),
            Change::SetMetadata(key, Some(value)) => core.set_metadata(&writer, key, value),
            Change::SetMetadata(key, None) => core.remove_metadata(&writer, key),
            Change::Delete | Change::Create => core.delete(&writer),
        };
        if let (Ok(token), Change::Append(_, given)) = (&admitted, &mut change) {
            *given = Some(token.offset());
        }
        self.admitted(admitted, vec![(name, change)])
    }

    fn submit_batch(&mut self) {
        let (mut batch, mut changes) = (Batch::new(), Vec::new());
        for _ in 0..self.world.random.usize(1..6) {
            let name = self.world.random.u8(..self.world.profile.partitions);
            let deleted = changes
                .iter()
                .any(|(other, change)| *other == name && matches!(change, Change::Delete));
            let Some((partition, writer)) = self.writer(name).filter(|_| !deleted) else {
                continue;
            };
            let act = CHANGES[self.world.random.usize(..CHANGES.len())];
            let change = self.change(
                if self.world.profile.acts.contains(&act) { act } else { Act::Append },
                partition,
            );
            match &change {
                Change::Append(payloads, _) if payloads.is_empty() => continue,
                Change::Append(payloads, _) => payloads
                    .iter()
                    .fold(&mut batch, |batch, payload| batch.append(writer, &payload.bytes())),
                &Change::Trim(before) => batch.trim(writer, before),
                &Change::Truncate(from) => batch.truncate(writer, from),
                Change::SetMetadata(key, Some(value)) => batch.set_metadata(writer, key, value),
                Change::SetMetadata(key, None) => batch.remove_metadata(writer, key),
                Change::Delete | Change::Create => batch.delete(writer),
            };
            changes.push((name, change));
        }
        let admitted = self.core.submit(&mut batch);
        self.admitted(admitted, changes);
    }

    fn admitted(&mut self, admitted: Result<Token>, changes: Vec<(Name, Change)>) -> bool {
        self.world.trace(format_args!("{changes:?}: {:?}", admitted.as_ref().map(Token::offsets)));
        let Ok(token) = admitted.map_err(|error| self.refused(&error, &changes)) else {
            return false;
        };
        for (name, _) in changes.iter().filter(|(_, change)| matches!(change, Change::Delete)) {
            self.writers[usize::from(*name)] = None;
        }
        self.world.model.undecided.push(Submission { token: Some(token), changes });
        true
    }

    /// Checks that a call had a reason to fail.
    fn refused(&mut self, error: &Error, changes: &[(Name, Change)]) {
        let takes_space = |(_, change): &(Name, Change)| {
            matches!(change, Change::Append(..) | Change::SetMetadata(_, Some(_)))
        };
        let event = match error {
            Error::Full | Error::TooLarge { .. } => {
                assert!(
                    changes.is_empty() || changes.iter().any(takes_space),
                    "a full store refuses {changes:?}"
                );
                Event::Full
            }
            Error::Busy(Resource::Wal) => Event::BusyForWal,
            Error::Busy(Resource::Memory) => Event::BusyForMemory,
            Error::Busy(Resource::Space) => Event::BusyForSpace,
            Error::Busy(Resource::RetainedCapacity) => Event::BusyForRetainedCapacity,
            Error::Busy(_) => return,
            Error::WriterStopped => {
                self.world.expect_fault(error);
                changes.iter().for_each(|(name, _)| self.writers[usize::from(*name)] = None);
                Event::WriterStopped
            }
            Error::Halted(_) | Error::CheckpointFailed(_) => {
                self.halted |= matches!(error, Error::Halted(_));
                return self.world.expect_fault(error);
            }
            _ => panic!("{changes:?} was refused: {error}"),
        };
        self.world.tally.count(event);
    }

    /// Takes the outcomes that have arrived into the model.
    pub fn settle(&mut self) {
        self.halted |= self.world.settle(|name, change, old| {
            let drops = matches!(change, Change::Trim(_) | Change::Truncate(_) | Change::Delete);
            for reader in self.readers.iter_mut().filter(|reader| drops && reader.name == name) {
                reader.dropped.extend(
                    old.iter().flat_map(|old| old.offsets().zip(old.records.iter().copied())),
                );
                reader.truncated |= matches!(change, Change::Truncate(_));
                reader.deleted |= matches!(change, Change::Delete);
            }
        });
        let outcomes = self.checkpoints.extract_if(.., |token| token.outcome().is_some());
        for error in outcomes.filter_map(|token| token.outcome()?.err()) {
            self.world.expect_fault(&error);
            self.world.tally.count(Event::CheckpointFailed);
        }
    }

    fn open_cursor(&mut self, name: Name) {
        let Ok(partition) = self.core.existing_partition(&text_of(name)) else { return };
        let offsets = self.world.model.stored[usize::from(name)]
            .as_ref()
            .map_or(0..0, |stored| stored.offsets());
        assert_eq!(
            self.core.offsets(partition).unwrap(),
            offsets,
            "readers and tokens disagree on what is durable"
        );
        let next = self.world.random.u64(offsets.start..=offsets.end);
        let cursor = Cursor::new(partition, next..);
        self.readers.truncate(3);
        self.readers.insert(
            0,
            Reader { name, cursor, next, dropped: Vec::new(), truncated: false, deleted: false },
        );
    }

    fn read(&mut self) {
        let Some(index) =
            (!self.readers.is_empty()).then(|| self.world.random.usize(..self.readers.len()))
        else {
            return;
        };
        let reader = &mut self.readers[index];
        let stored =
            self.world.model.stored[usize::from(reader.name)].as_ref().filter(|_| !reader.deleted);
        let offsets = stored.map_or(0..0, |stored| stored.offsets());
        for _ in 0..self.world.random.usize(1..30) {
            let event = match self.core.read(&mut reader.cursor) {
                Poll::Pending => return,
                Poll::Ready(None) => {
                    return assert!(reader.next >= offsets.end, "a read ends early");
                }
                Poll::Ready(Some(Ok(record))) => {
                    let dropped = reader
                        .dropped
                        .iter()
                        .filter(|(offset, _)| *offset == reader.next)
                        .map(|(_, payload)| *payload);
                    let mut candidates = stored
                        .and_then(|stored| stored.get(reader.next))
                        .into_iter()
                        .chain(dropped);
                    assert_eq!(record.offset(), reader.next);
                    assert!(
                        candidates.any(|payload| payload.matches(&record)),
                        "wrong bytes: {record:?}"
                    );
                    reader.next += 1;
                    self.world.tally.count(Event::RecordRead);
                    continue;
                }
                Poll::Ready(Some(Err(error))) => match error {
                    Error::Trimmed { .. } if reader.next < offsets.start => Event::ReadTrimmed,
                    Error::StaleHandle if reader.deleted => Event::ReadTrimmed,
                    Error::Truncated if reader.truncated => Event::ReadTruncated,
                    Error::Damaged(_) if self.world.profile.lies() => Event::ReadFoundDamage,
                    Error::Unreadable { .. } => {
                        self.world.expect_fault(&error);
                        Event::ReadFailed
                    }
                    _ => panic!("a read failed: {error}"),
                },
            };
            self.readers.remove(index);
            return self.world.tally.count(event);
        }
    }
}
