//! Moves a core on: collects completions, acknowledges, and starts what is next.

use std::time::Duration;

use barelog_nvme::{IoError, Pool, Queue};
use barelog_wal::GroupSequence;

use super::{Core, State, Token};
use crate::event::{Event, Trigger};
use crate::read::Reader;
use crate::storage::Tag;
use crate::{Error, Result, checkpoint, scrub};

/// How often a store on a file checks that the file has not been deleted.
const LINK_CHECK_PERIOD: Duration = Duration::from_millis(500);

impl Core {
    /// Starts what was submitted, collects what the device has finished, and does a bounded
    /// amount of background work. It never waits.
    pub fn poll(&mut self) {
        self.wait(Duration::ZERO);
    }

    /// Like [`poll`](Self::poll), but if there is nothing to do it sleeps until there is, for at
    /// most `timeout`. It may return early.
    pub fn wait(&mut self, timeout: Duration) {
        if !self.process.is_current() {
            self.writes.abandon(&Error::Unknown(self.forked()));
            self.scrubs.abandon(&Error::Io(self.forked()));
            self.compactions.abandon(&Error::Io(self.forked()));
            return self.checkpoints.abandon(&Error::Io(self.forked()));
        }
        self.events.clear();
        if let Some(mut look) = self.begin_look() {
            look.run();
            self.end_look(look);
        }
        self.advance();
        let progressed = !self.events.is_empty();
        let due = [self.time_until_due(), self.time_until_upkeep()];
        let timeout = due.into_iter().flatten().fold(timeout, Duration::min);
        self.storage.queue.wait(if progressed { Duration::ZERO } else { timeout });
        self.advance();
    }

    /// Polls until a token of this core is resolved.
    pub fn wait_for(&mut self, token: &Token) -> Result<()> {
        loop {
            match token.outcome() {
                Some(outcome) => return outcome,
                None if self.is_idle() => return Err(Error::StaleHandle),
                None => self.wait(Duration::MAX),
            }
        }
    }

    /// Whether polling has nothing to do until the next call, not even at a later time; but for
    /// [retention](crate::Retention) and the start of a compaction, which need a poll about once a
    /// second, the start of a [periodic scrub](crate::Options::scrub_interval), and a read-only
    /// core's looks at what its store's owner has done.
    pub fn is_idle(&self) -> bool {
        let working = !self.writes.is_idle()
            || !self.checkpoints.is_idle()
            || self.storage.wants_to_grow()
            || self.checkpoints.wal_is_growing()
            || self.compactions.is_active()
            || self.is_sweeping();
        !self.storage.queue.is_busy()
            && self.time_until_due().is_none()
            && !(working && self.writes_on())
    }

    /// How soon polling has something to do that the device will not announce.
    pub(crate) fn time_until_due(&self) -> Option<Duration> {
        let starts = self.writes_on() && self.writes.can_start();
        starts.then_some(Duration::ZERO).or_else(|| self.time_until_background())
    }

    /// The same, but for starting what was submitted.
    pub(crate) fn time_until_background(&self) -> Option<Duration> {
        let scrub = self.scrubs.step_due();
        if !self.writes_on() {
            let due = self.wants_look().then_some(Duration::ZERO).or(scrub);
            return due.map(|due| due.saturating_sub(self.storage.clock.elapsed()));
        }
        let at_once = self.storage.is_about_to_grow()
            || self.checkpoints.wal_growth_is_due(&self.storage)
            || self.compactions.is_due();
        let at_once = at_once.then_some(Duration::ZERO);
        let seal = self.writes.seal_due().filter(|_| self.state == State::Open);
        let sweep = self.is_sweeping().then(|| self.sweep_due()).flatten();
        let due =
            [at_once, seal, sweep, scrub, self.checkpoints.due(&self.writes, &self.partitions)];
        due.into_iter().flatten().min().map(|due| due.saturating_sub(self.storage.clock.elapsed()))
    }

    /// How soon retention is to be applied, a periodic scrub is to begin, the file's name is to be
    /// checked, or another process's changes are to be looked for.
    pub(crate) fn time_until_upkeep(&self) -> Option<Duration> {
        let while_open =
            [self.sweep_due(), self.link_check_at, self.compactions.next_look(&self.partitions)]
                .into_iter()
                .flatten()
                .filter(|_| self.state == State::Open);
        let due = while_open.chain(self.scrubs.due()).chain(self.look_due()).min()?;
        Some(due.saturating_sub(self.storage.clock.elapsed()))
    }

    fn is_sweeping(&self) -> bool {
        self.state == State::Open && self.sweeps.is_active()
    }

    /// The pools that grow with use.
    pub(crate) fn pools(&mut self) -> [&mut Pool; 2] {
        [self.writes.pool(), self.reads.pool()]
    }

    /// Whether readers are short of the memory that the owner of the [pools](Self::pools) maps.
    pub(crate) fn reads_lack_memory(&self) -> bool {
        self.reads.lacks_memory()
    }

    /// Lets the readers that waited for memory go on.
    pub(crate) fn end_memory_shortage(&mut self) {
        self.events.extend(self.reads.end_shortage().then_some(Event::Read));
    }

    /// The queue, for an owner that waits for the device without holding the core.
    pub(crate) fn queue(&mut self) -> &mut Queue {
        &mut self.storage.queue
    }

    #[inline]
    pub(crate) fn has_events(&self) -> bool {
        !self.events.is_empty() || !self.partitions.moved.is_empty()
    }

    /// What has happened since the last call.
    pub(crate) fn take_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..).chain(self.partitions.moved.drain(..).map(Event::Moved))
    }

    /// The first group that is not acknowledged.
    pub(crate) fn next_group(&self) -> GroupSequence {
        self.writes.proven().sequence
    }

    /// The group that is next to be written, whether it has begun to form or not.
    #[inline]
    pub(crate) fn next_to_write(&self) -> GroupSequence {
        self.writes.next_to_write()
    }

    /// How long ago the last group was acknowledged.
    pub(crate) fn since_last_commit(&self) -> Duration {
        self.storage.clock.elapsed().saturating_sub(self.writes.last_proven_at())
    }

    /// The group that is next to be written, if nothing else is under way.
    pub(crate) fn lone_group(&self) -> Option<GroupSequence> {
        self.writes.lone_group()
    }

    /// What a waiter for this token must hear of next. A record in a run may miss the first group
    /// that it could be in.
    pub(crate) fn trigger_of(&self, token: &Token) -> Trigger {
        match (token.trigger, self.next_group()) {
            (Trigger::Group(own), next) if (own.wrapping_sub(next.0 as u32) as i32) < 0 => {
                Trigger::group(next)
            }
            (trigger, _) => trigger,
        }
    }

    /// The payload of the records that are staged in runs, if a group could take them now.
    pub(crate) fn gathering(&self) -> Option<usize> {
        Some(self.writes.staged_bytes())
            .filter(|&bytes| bytes > 0 && self.writes_on() && self.writes.can_start())
    }

    /// The shortest time that a commit has taken.
    pub(crate) fn quickest_commit(&self) -> Option<Duration> {
        self.writes.quickest_commit()
    }

    /// Whether a checkpoint or a growth of the file needs polls now.
    pub(crate) fn has_background_work(&self) -> bool {
        let due = self.checkpoints.due(&self.writes, &self.partitions);
        due.map_or(!self.checkpoints.is_idle(), |due| due.is_zero()) || self.storage.wants_to_grow()
    }

    /// Whether a submission or a read is waiting for somebody to start it.
    pub(crate) fn has_unstarted(&self) -> bool {
        self.storage.queue.has_staged() || (self.writes_on() && self.writes.can_start())
    }

    fn writes_on(&self) -> bool {
        matches!(self.state, State::Recovering | State::Open | State::Closing)
    }

    /// All of a poll but the exchange with the device.
    pub(crate) fn advance(&mut self) {
        self.catch_up();
        self.start();
    }

    /// All of that but starting what was submitted.
    pub(crate) fn catch_up(&mut self) {
        if self.state == State::Open
            && let Some(due) = self.link_check_at
        {
            let now = self.storage.clock.elapsed();
            if due <= now {
                self.link_check_at = Some(now + LINK_CHECK_PERIOD);
                self.halt_if_unlinked();
                self.storage.release_readers();
            }
        }
        self.collect();
        if self.state == State::Open {
            self.discard_left_staged();
            self.sweep();
        }
        self.step(Self::advance_background);
        if matches!(self.state, State::Open | State::Closing) {
            let (compactions, context, events) = self.compaction();
            compactions.step(context, events);
        }
        if self.scrubs.is_ready(&self.storage) {
            let Self { reads, partitions, writes, storage, checkpoints, open, state, .. } = self;
            let reader = Reader { reads, partitions, writes, storage, open: *open };
            let context = scrub::Context { reader, checkpoints, writable: *state == State::Open };
            self.scrubs.step(context, &mut self.events);
        }
    }

    /// Takes the completions in, and acknowledges what they prove.
    pub(crate) fn collect(&mut self) {
        while let Some(completion) = self.storage.queue.next_completion() {
            if let Some(error) =
                completion.result.err().filter(|error| error.status.is_device_wide())
            {
                self.halt(error);
            }
            match Tag::from(completion.tag) {
                Tag::Load(id) => {
                    self.storage.loads.finish(id, completion);
                    self.events.push(Event::Read);
                }
                _ if !self.writes_on() => {}
                Tag::Body(body_batch, index) => self.writes.finish_body(
                    body_batch,
                    index,
                    completion.result,
                    &mut self.partitions,
                ),
                Tag::Checkpoint => self.checkpoints.finish_write(&completion),
                Tag::Deallocation => {
                    self.storage.finish_deallocation();
                    self.events.push(Event::Room);
                }
                Tag::Truncation => {
                    self.storage.finish_truncation(completion.result);
                    self.events.push(Event::Room);
                }
                Tag::WalPart => {
                    self.checkpoints.finish_wal_part(completion.result, &mut self.storage);
                    self.events.extend(completion.result.is_err().then_some(Event::Room));
                }
                Tag::UnderBarrier => {}
            }
        }
        self.step(Self::acknowledge);
    }

    /// Submits the bodies and the groups for which there is room.
    pub(crate) fn start(&mut self) {
        self.step(|core| {
            // A body batch without bodies is ready as soon as it is started.
            if core.writes.write_bodies(&mut core.storage) {
                core.acknowledge()?;
            }
            core.writes.write_groups(&mut core.partitions, &mut core.storage);

            Ok(())
        });
    }

    /// Runs a step of writing, unless the store does not write, and halts it if that fails.
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<(), IoError>) {
        if self.writes_on()
            && let Err(error) = step(self)
        {
            self.halt(error);
        }
    }

    fn acknowledge(&mut self) -> Result<(), IoError> {
        let Self { writes, partitions, storage, checkpoints, events, .. } = self;
        writes.join_body_batches(partitions, storage, events);
        while writes.acknowledge(partitions, storage, events)? {
            checkpoints.reach(writes, partitions, storage);
        }
        Ok(())
    }

    fn advance_background(&mut self) -> Result<(), IoError> {
        let Self {
            writes,
            partitions,
            storage,
            checkpoints,
            compactions,
            reads,
            events,
            state,
            ..
        } = self;
        if storage.advance()? {
            events.push(Event::Room);
        }
        for id in reads.indexes().take_to_repair() {
            partitions.touch(id);
            // Nobody waits for this checkpoint, so nobody needs to hear that they fail.
            let _ = checkpoints.urge();
        }
        if *state == State::Open
            && writes.seal_due().is_some_and(|due| due <= storage.clock.elapsed())
        {
            writes.seal(partitions, storage);
        }
        let context = checkpoint::Context { storage, partitions, writes, indexes: reads.indexes() };
        checkpoints.advance(context, events)?;
        if *state == State::Open || compactions.is_active() {
            storage.deallocate(|storage| writes.spare(storage));
        }
        Ok(())
    }

    /// What is written to a deleted file vanishes when it is closed, so it must not be acknowledged.
    pub(super) fn halt_if_unlinked(&mut self) {
        if let Err(cause) = self.storage.queue.check_linked() {
            self.halt(cause);
        }
    }

    /// Stops writing for good. What was in flight is for the next open to decide.
    #[cold]
    fn halt(&mut self, cause: IoError) {
        if self.writes_on() {
            tracing::error!("the store halts: {}", Error::Halted(cause));
            self.state = State::Halted(cause);
            self.storage.queue.limit_reads(None);
            self.writes.abandon(&Error::Unknown(cause));
            self.checkpoints.abandon(&Error::Halted(cause));
            self.compactions.abandon(&Error::Halted(cause));
            self.events.push(Event::Halted);
        }
    }
}
