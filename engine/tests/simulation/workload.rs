//! One life of a store: random calls, each checked against the model as its outcome arrives.

use std::time::Duration;

use barelog::polled::{Core, Install, Partition, Token, Writer};
use barelog::{Batch, Error, Reservation, Resource, Result};

use crate::backups::Held;
use crate::changes;
use crate::contents::{self, BODY_FRAMING, Change, Payload};
use crate::model::{Name, Submission, text_of};
use crate::observe::first_in_flight;
use crate::readers::Reader;
use crate::tally::Event;
use crate::world::World;

macro_rules! acts {
    ($($name:ident: $weight:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Act { $($name,)* }

        /// Each act, with its usual weight.
        pub const ACTS: &[(Act, usize)] = &[$((Act::$name, $weight),)*];
    };
}

acts! {
    Poll: 36,
    Drain: 5,
    Sleep: 1,
    AwaitRetention: 1,
    Create: 1,
    Append: 20,
    AppendMany: 6,
    Burst: 3,
    AppendLarge: 14,
    AppendAt: 3,
    AppendDated: 3,
    Reserve: 4,
    Trim: 3,
    Purge: 1,
    Truncate: 3,
    Delete: 1,
    SetMetadata: 3,
    SetPosition: 2,
    SetHold: 2,
    SetRetention: 2,
    SetCompression: 1,
    Batch: 5,
    Install: 6,
    Checkpoint: 4,
    Compact: 2,
    Backup: 1,
    Scrub: 2,
    OpenCursor: 3,
    OpenInFlight: 3,
    OpenSince: 2,
    Read: 12,
    ReadBeside: 2,
    WriteOtherSlice: 3,
}

/// What a batch or an install is made of.
const CHANGES: [Act; 16] = {
    use Act::*;
    [
        Delete,
        Append,
        Append,
        AppendMany,
        AppendLarge,
        AppendLarge,
        AppendAt,
        AppendDated,
        Trim,
        Purge,
        Truncate,
        SetMetadata,
        SetPosition,
        SetHold,
        SetRetention,
        SetCompression,
    ]
};

/// An install that is being filled. If its commit is stored, so is all that it was given.
struct Staging {
    name: Name,
    old: Partition,
    install: Install,
    writer: Writer,
    contents: Option<contents::Partition>,
}

pub struct Life<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub core: Core,
    pub readers: Vec<Reader>,
    pub snapshot: Option<Held>,
    scrub: Option<Token>,
    writers: Vec<Option<(Partition, Writer)>>,
    reserved: Vec<(Reservation, Payload)>,
    staging: Option<Staging>,
    /// And compactions.
    checkpoints: Vec<Token>,
    pub halted: bool,
}

impl<'a, 'w> Life<'a, 'w> {
    pub fn new(world: &'a mut World<'w>, core: Core) -> Self {
        let writers = vec![None; world.model.stored.len()];
        let (readers, snapshot, scrub, reserved, staging, checkpoints, halted) = Default::default();
        let mut life = Self {
            world,
            core,
            readers,
            snapshot,
            scrub,
            writers,
            reserved,
            staging,
            checkpoints,
            halted,
        };
        life.settle();
        life
    }

    /// Gives up the core, and leaves an install that is under way for the next open to discard.
    pub fn end(self) -> Core {
        self.world.tally.add(Event::InstallLeftStaged, self.staging.is_some().into());
        self.core
    }

    pub fn act(&mut self, act: Act) {
        let name = self.world.random.u8(..self.world.profile.partitions);
        self.world.trace(format_args!("{act:?}"));
        match act {
            Act::Poll => (0..self.world.random.u8(1..5)).for_each(|_| self.core.poll()),
            Act::Drain => self.drain(),
            Act::Sleep => self.core.wait(Duration::from_millis(self.world.random.u64(..200))),
            Act::AwaitRetention => self.await_retention(),
            Act::Create => self.create(name),
            Act::Reserve => self.reserve_or_commit(name),
            Act::Batch => self.submit_batch(),
            Act::Install => self.go_on_with_install(name),
            Act::Checkpoint => match self.core.checkpoint() {
                Ok(token) => self.checkpoints.push(token),
                Err(error) => self.refused(&error, &[]),
            },
            Act::Compact => match self.core.compact() {
                Ok(token) => self.checkpoints.push(token),
                Err(error) => self.refused(&error, &[]),
            },
            Act::Burst => self.burst(name),
            Act::OpenCursor | Act::OpenInFlight | Act::OpenSince => self.open_cursor(act, name),
            Act::Read => self.read(),
            Act::ReadBeside => self.read_beside(),
            Act::WriteOtherSlice => self.write_other_slice(),
            Act::Backup => self.go_on_with_backup(),
            Act::Scrub => self.go_on_with_scrub(),
            _ => {
                if let Some((partition, writer)) = self.writer(name) {
                    let changes = self.changes(act, partition);
                    self.submit(name, writer, changes);
                }
            }
        }
        self.settle();
        if matches!(act, Act::AppendLarge | Act::Drain) {
            self.follow();
        }
    }

    /// Small appends with no poll between them, which gather in runs and are packed.
    fn burst(&mut self, first: Name) {
        let names = [first, self.world.random.u8(..self.world.profile.partitions)];
        for _ in 0..self.world.random.u8(2..24) {
            let name = names[self.world.random.usize(..2)];
            if let Some((partition, writer)) = self.writer(name) {
                let changes = self.changes(Act::Append, partition);
                self.submit(name, writer, changes);
            }
        }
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

    /// A scrub runs beside all the other acts, and must take none of them for damage.
    fn go_on_with_scrub(&mut self) {
        match self.scrub.as_ref().map(Token::outcome) {
            Some(None) => return,
            Some(Some(Err(error))) => self.world.expect_fault(&error),
            Some(Some(Ok(()))) if !self.world.has_faulted() && !self.world.profile.lies() => {
                assert_eq!(self.core.last_scrub().unwrap().damage, []);
                self.world.tally.count(Event::ScrubbedClean);
            }
            Some(Some(Ok(()))) | None => {}
        }
        self.scrub = Some(self.core.scrub());
    }

    /// Leaves the store alone for two sweeps, since the trims of one may find it busy. Then what
    /// the policies let go must be gone.
    fn await_retention(&mut self) {
        if self.world.retained.is_empty() || self.world.has_faulted() || self.world.profile.lies() {
            return;
        }
        self.rest();
        let then = self.world.now();
        for _ in 0..2 {
            let until = self.world.now() + 1_100_000;
            while self.world.now() < until {
                self.core.wait(Duration::from_millis(100));
            }
            self.rest();
        }
        if !self.world.has_faulted() {
            // A batch joins at most five appends.
            let longest = 5 * (2 * self.world.profile.large).max(4 * self.world.profile.small);
            for stored in self.world.model.stored.iter().flatten() {
                let overdue = stored.is_overdue(then, longest as u64);
                assert!(!overdue, "{:?} outlive {:?}", stored.offsets(), stored.entries);
            }
            self.world.tally.count(Event::RetentionCaughtUp);
        }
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
                    .push(Submission { token: None, changes: vec![(name, Change::Create(0))] });
            }
            self.writers[usize::from(name)] =
                Some((partition, self.core.writer(partition).unwrap()));
        }
        self.writers[usize::from(name)]
    }

    fn create(&mut self, name: Name) {
        let first = self.world.random.u64(..1 << 62) >> self.world.random.u32(..63);
        let existed = self.core.existing_partition(&text_of(name)).is_ok();
        match self.core.create_partition(&text_of(name), first) {
            Err(Error::PartitionExists(_)) if existed => {}
            made => drop(
                self.admitted(made.map(|(_, token)| token), vec![(name, Change::Create(first))]),
            ),
        }
    }

    /// Retention's trims have no tokens. This finds those that are ahead of the next submission.
    fn expiry(&mut self, name: Name) -> Option<(Name, Change)> {
        let partition = self.core.existing_partition(&text_of(name)).ok();
        let partition = partition.filter(|_| self.world.retained.contains(&name))?;
        Some((name, Change::Expire(first_in_flight(&mut self.core, partition))))
    }

    pub fn submit(&mut self, name: Name, writer: Writer, mut changes: Vec<Change>) -> bool {
        let expiry = self.expiry(name);
        let admitted = changes::submit(&mut self.core, writer, &mut changes);
        let changes = changes.into_iter().map(|change| (name, change));
        self.admitted(admitted, expiry.into_iter().chain(changes).collect())
    }

    /// One of `acts` that this run has, or else an append.
    fn pick(&mut self, acts: &[Act]) -> Act {
        let act = acts[self.world.random.usize(..acts.len())];
        if self.world.profile.acts.contains(&act) { act } else { Act::Append }
    }

    fn submit_batch(&mut self) {
        let (mut batch, mut changes, mut date) = (Batch::new(), Vec::new(), None);
        for _ in 0..self.world.random.usize(1..6) {
            let name = self.world.random.u8(..self.world.profile.partitions);
            let earlier = changes.iter().rfind(|(other, _)| *other == name);
            let (is_new, deleted) =
                (earlier.is_none(), matches!(earlier, Some((_, Change::Delete))));
            let Some((partition, writer)) = self.writer(name).filter(|_| !deleted) else {
                continue;
            };
            let act = self.pick(&CHANGES);
            let more = self.changes(act, partition);
            if matches!(&more[..], [Change::Append(append)] if append.payloads.is_empty()) {
                continue;
            }
            changes.extend(is_new.then(|| self.expiry(name)).flatten());
            for mut change in more {
                if let Change::Append(append) = &mut change {
                    date = if append.dated { Some(append.time) } else { date };
                    // Appends in a row become one share, which may be a body.
                    (append.time, append.framing) = (date.unwrap_or(append.time), BODY_FRAMING);
                }
                changes::add(&mut batch, writer, &change);
                changes.push((name, change));
            }
        }
        let admitted = self.core.submit(&mut batch);
        self.admitted(admitted, changes);
    }

    /// A reservation stays open across other acts, and after a refusal.
    fn reserve_or_commit(&mut self, name: Name) {
        let Some((_, writer)) = self.writer(name) else { return };
        if self.reserved.len() <= self.world.random.usize(..2) {
            let longest = [self.world.profile.small, 2 * self.world.profile.large];
            let longest = longest[self.world.random.usize(..2)];
            let payload = self.world.new_payloads(1, longest)[0];
            match self.core.reserve(&writer, self.world.random.usize(payload.length..=longest)) {
                Ok(mut reservation) => {
                    reservation.truncate(payload.length);
                    reservation.copy_from_slice(&payload.bytes());
                    self.reserved.push((reservation, payload));
                }
                Err(error) => {
                    self.writers[usize::from(name)] = None;
                    self.refused(&error, &[]);
                }
            }
            return;
        }
        let ((mut reservation, payload), expiry) = (self.reserved.remove(0), self.expiry(name));
        let admitted = self.core.commit(&writer, &mut reservation);
        let mut append = self.world.append(vec![payload]);
        append.given = admitted.as_ref().ok().map(Token::offset);
        if self.admitted(
            admitted,
            expiry.into_iter().chain([(name, Change::Append(append))]).collect(),
        ) {
            self.world.tally.count(Event::ReservationCommitted);
        } else {
            assert!(payload.matches(&reservation), "a refusal has changed a reservation");
            self.reserved.push((reservation, payload));
            self.world.tally.count(Event::ReservationRefused);
        }
    }

    /// Begins an install, adds to it, commits it or discards it.
    fn go_on_with_install(&mut self, name: Name) {
        let Some(mut staging) = self.staging.take() else { return self.begin_install(name) };
        match self.world.random.u8(..8) {
            0 => self.discard(staging),
            1..=3 => self.commit_install(staging),
            _ => {
                self.fill(&mut staging);
                self.staging = Some(staging);
            }
        }
    }

    fn begin_install(&mut self, name: Name) {
        let Some((old, _)) = self.writer(name) else { return };
        let first = self.world.random.u64(..1000) >> self.world.random.u32(..12);
        match self.core.begin_install(old, first) {
            Ok(install) => {
                let (writer, mut contents) = (self.core.writer(install.partition()).unwrap(), None);
                Change::Create(first).apply(&mut contents, self.world.now());
                let mut staging = Staging { name, old, install, writer, contents };
                (0..self.world.random.u8(..6)).for_each(|_| self.fill(&mut staging));
                if self.world.random.bool() {
                    self.commit_install(staging)
                } else {
                    self.staging = Some(staging)
                }
            }
            Err(error) => self.refused(&error, &[]),
        }
    }

    fn fill(&mut self, staging: &mut Staging) {
        let act = self.pick(&CHANGES[1..]);
        let mut changes = self.changes(act, staging.install.partition());
        let admitted = changes::submit(&mut self.core, staging.writer, &mut changes);
        self.world.trace(format_args!("staged {changes:?}: {:?}", admitted.as_ref().err()));
        if let Err(error) = admitted {
            let changes: Vec<_> =
                changes.into_iter().map(|change| (staging.name, change)).collect();
            return self.refused(&error, &changes);
        }
        changes.iter().for_each(|change| change.apply(&mut staging.contents, self.world.now()));
    }

    fn commit_install(&mut self, staging: Staging) {
        let name = staging.name;
        let deleting = self.world.model.pending(name).any(Change::ends_partition);
        let replaced = self.core.offsets(staging.old).is_err();
        let expiry = self.expiry(name);
        let admitted = self.core.commit_install(&staging.install, &staging.writer);
        let stopped = matches!(admitted, Err(Error::WriterStopped));
        if matches!(admitted, Err(Error::StaleHandle)) && (deleting || replaced) {
            return self.discard(staging);
        }
        let install = Change::Install(Box::new(staging.contents.clone().unwrap()));
        match self.admitted(admitted, expiry.into_iter().chain([(name, install)]).collect()) {
            true => {}
            false if stopped => self.discard(staging),
            false => self.staging = Some(staging),
        }
    }

    fn discard(&mut self, staging: Staging) {
        self.core.discard_install(staging.install);
        self.world.tally.count(Event::InstallDiscarded);
    }

    pub fn discard_install(&mut self) {
        self.staging.take().into_iter().for_each(|staging| self.discard(staging));
    }

    fn admitted(&mut self, admitted: Result<Token>, changes: Vec<(Name, Change)>) -> bool {
        self.world.trace(format_args!("{changes:?}: {:?}", admitted.as_ref().map(Token::offsets)));
        let Ok(token) = admitted.map_err(|error| self.refused(&error, &changes)) else {
            return false;
        };
        for (name, change) in &changes {
            self.writers[usize::from(*name)].take_if(|_| change.ends_partition());
            let retention = match change {
                Change::SetRetention(retention) => *retention,
                Change::Install(contents) => contents.entries.retention,
                _ => Default::default(),
            };
            self.world.retained.extend((retention != Default::default()).then_some(*name));
            let readers = self.readers.iter_mut().filter(|reader| reader.name == *name);
            readers.for_each(|reader| reader.after_admitted(change));
        }
        self.world.model.undecided.push(Submission { token: Some(token), changes });
        true
    }

    /// Checks that a call had a reason to fail.
    fn refused(&mut self, error: &Error, changes: &[(Name, Change)]) {
        let any =
            |wanted: &dyn Fn(&Change) -> bool| changes.iter().any(|(_, change)| wanted(change));
        let needs_space = changes.is_empty() || any(&Change::takes_space);
        let event = match *error {
            Error::Full | Error::TooLarge { .. } => {
                assert!(needs_space, "a full store refuses {changes:?}");
                Event::Full
            }
            Error::CannotGrow(_) if needs_space => {
                self.world.expect_fault(error);
                Event::CannotGrow
            }
            Error::WrongOffset { expected, next, .. }
                if expected != next
                    && any(&|change| matches!(*change, Change::Expect(at) if at == expected)) =>
            {
                Event::WrongOffset
            }
            Error::OutOfRange { offset, end, .. }
                if offset > end
                    && any(
                        &|change| matches!(*change, Change::SetPosition(_, at) if at == Some(offset)),
                    ) =>
            {
                Event::PositionOutOfRange
            }
            Error::Trimmed { offset, first, .. }
                if offset < first
                    && any(
                        &|change| matches!(*change, Change::SetHold(_, at) if at == Some(offset)),
                    ) =>
            {
                Event::HoldRefused
            }
            Error::Unsuitable(_)
                if self.core.info().can_upgrade
                    && any(&|change| matches!(change, Change::SetCompression(_))) =>
            {
                Event::RefusedByFormat1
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

    /// Takes the outcomes that have arrived into the model, and then what retention has dropped.
    pub fn settle(&mut self) {
        let tell = |readers: &mut [Reader], name, change: &Change, old: &contents::Partition| {
            let readers = readers.iter_mut().filter(|reader| reader.name == name);
            readers.for_each(|reader| reader.before_stored(change, old));
        };
        self.halted |=
            self.world.settle(|name, change, old| tell(&mut self.readers, name, change, old));
        for name in self.world.retained.clone() {
            // While its deletion is in flight, only its readers still have its handle.
            let reader = self.readers.iter().find(|reader| reader.name == name && !reader.stale);
            let found = self.core.existing_partition(&text_of(name)).ok();
            if let Some(partition) = found.or(reader.map(|reader| reader.partition)) {
                let first = self.core.offsets(partition).unwrap().start;
                self.world
                    .expire(name, first, |change, old| tell(&mut self.readers, name, change, old));
            }
        }
        let outcomes = self.checkpoints.extract_if(.., |token| token.outcome().is_some());
        for error in outcomes.filter_map(|token| token.outcome()?.err()) {
            self.world.expect_fault(&error);
            self.world.tally.count(Event::CheckpointFailed);
        }
    }
}
