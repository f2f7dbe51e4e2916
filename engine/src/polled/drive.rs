//! Moves a core on: collects completions, acknowledges, and starts what is next.

use std::time::Duration;

use barelog_nvme::{IoError, Pool};

use super::{Core, State, Token};
use crate::checkpoint::Engine;
use crate::storage::Tag;
use crate::write::Bells;
use crate::{Error, Result};

impl Core {
    /// Starts what was submitted, collects what the device has finished, and does a bounded
    /// amount of background work. It never waits.
    pub fn poll(&mut self) {
        self.wait(Duration::ZERO);
    }

    /// Like [`poll`](Self::poll), but if there is nothing to do it sleeps until there is, for at
    /// most `timeout`. It may return early.
    pub fn wait(&mut self, timeout: Duration) {
        self.writes.rung = Bells::NONE;
        self.advance();
        let progressed = self.writes.rung != Bells::NONE;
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
    /// [retention](crate::Retention), which needs a poll about once a second, and the start of a
    /// [periodic scrub](crate::Options::scrub_interval).
    pub fn is_idle(&self) -> bool {
        let working = !self.writes.is_idle()
            || !self.checkpoints.is_idle()
            || self.storage.wants_to_grow()
            || self.is_tidying();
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
            return scrub.map(|due| due.saturating_sub(self.storage.clock.elapsed()));
        }
        let at_once = self.storage.is_about_to_grow().then_some(Duration::ZERO);
        let seal = self.writes.seal_due().filter(|_| self.state == State::Open);
        let sweep = self.is_tidying().then(|| self.sweep_due()).flatten();
        let due =
            [at_once, seal, sweep, scrub, self.checkpoints.due(&self.writes, &self.partitions)];
        due.into_iter().flatten().min().map(|due| due.saturating_sub(self.storage.clock.elapsed()))
    }

    /// How soon retention is to be applied, or a periodic scrub is to begin.
    pub(crate) fn time_until_upkeep(&self) -> Option<Duration> {
        let sweep = self.sweep_due().filter(|_| self.state == State::Open);
        let due = sweep.into_iter().chain(self.scrubs.due()).min()?;
        Some(due.saturating_sub(self.storage.clock.elapsed()))
    }

    fn is_tidying(&self) -> bool {
        self.state == State::Open && self.sweeps.is_active()
    }

    /// The pools that grow with use.
    pub(crate) fn pools(&mut self) -> [&mut Pool; 2] {
        [&mut self.writes.pool, &mut self.reads.windows.pool]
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
        self.collect();
        if self.state == State::Open {
            self.discard_left_staged();
            self.sweep();
        }
        self.step(Self::advance_background);
        self.advance_scrub();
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
                    self.writes.rung |= Bells::READ;
                }
                _ if !self.writes_on() => {}
                Tag::Body(body_batch, index) => self.writes.body_batches.finish_body(
                    body_batch,
                    index,
                    completion.result,
                    &mut self.partitions,
                ),
                Tag::Checkpoint => self.checkpoints.finish_write(&completion),
                Tag::Deallocation => {
                    self.storage.finish_deallocation();
                    self.writes.rung |= Bells::ROOM;
                }
                Tag::Proven => {}
            }
        }
        self.step(Self::acknowledge);
    }

    /// Hands the queue the bodies and the groups for which there is room.
    pub(crate) fn start(&mut self) {
        self.step(|core| {
            // A body batch without bodies is ready as soon as it is started.
            if core.writes.start_body_batches(&mut core.storage) {
                core.acknowledge()?;
            }
            core.writes.write_groups(&mut core.storage);
            core.writes.limit_reads(&mut core.storage.queue);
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
        let Self { writes, partitions, storage, checkpoints, .. } = self;
        writes.release_body_batches(partitions, storage);
        while writes.acknowledge(partitions, storage)? {
            checkpoints.reach(writes, partitions, storage);
        }
        Ok(())
    }

    fn advance_background(&mut self) -> Result<(), IoError> {
        let Self { writes, partitions, storage, checkpoints, reads, state, .. } = self;
        if storage.advance()? {
            writes.rung |= Bells::ROOM;
        }
        for id in reads.indexes.to_repair.drain(..) {
            partitions.touch(id);
            // Nobody waits for this checkpoint, so nobody needs to hear that they fail.
            let _ = checkpoints.urge();
        }
        if *state == State::Open
            && writes.seal_due().is_some_and(|due| due <= storage.clock.elapsed())
        {
            writes.seal();
        }
        checkpoints.advance(Engine { storage, partitions, writes, indexes: &mut reads.indexes })?;
        if *state == State::Open {
            storage.deallocate(|storage| writes.budget.spare(storage));
        }
        Ok(())
    }

    /// Stops writing for good. What was in flight is for the next open to decide.
    #[cold]
    fn halt(&mut self, cause: IoError) {
        if self.writes_on() {
            tracing::error!(%cause, "the store halts; reopen it");
            self.state = State::Halted(cause);
            self.storage.queue.limit_reads(None);
            self.writes.abandon(&Error::Unknown(cause));
            self.checkpoints.abandon(&Error::Halted(cause));
        }
    }
}
